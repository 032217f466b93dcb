// Warp by the two methods that copy values: nearest and label. warp.h defines the terms.
#include "common/fixed_size.h"
#include "common/tally.h"
#include "warp.h"

namespace {

ALWAYS_INLINE const Byte* nearest_voxel(const Volume& volume, const Positions& at, Index i) {
    const auto index = [&](Axis axis) {
        return at[axis].voxels[i] + std::int32_t(at[axis].fractions[i] >> (kPositionBits - 1));
    };
    return volume.at(index(Z), index(Y), index(X));
}

class NearestWorker : public WarpWorker {
    using WarpWorker::WarpWorker;

    template <Index Size>
    static void copy(const Volume volume, const Positions& at, Index count, Byte* __restrict to) {
        const Index size = Size ? Size : volume.strides[X];
        for (Index i = 0; i < count; ++i) {
            std::memcpy(to + i * size, nearest_voxel(volume, at, i), size);
        }
    }

    void sample(const Volume& volume, Span run, Byte* to) override {
        const auto loop =
            with_fixed_size<1, 2, 4, 8>(volume.strides[X], [](auto size) { return &copy<size()>; });
        loop(volume, positions_of(run), run.size(), to);
    }
};

// Most outputs draw on one label alone, so a first pass finds the others, and only those vote.
template <class Label>
class LabelWorker : public WarpWorker {
  public:
    LabelWorker(const Format& format, const Warp& warp, Scratch& scratch)
        : WarpWorker(format, warp, scratch),
          tally_(format.source, 8 * subsample_count(), scratch),
          corners_(scratch.take<Corners<Label>>(1)),
          // Ending a contest by majority gains 34%.
          tries_majority_(subsample_count() == 1 && takes(FastPath::majority_points)) {}

  private:
    void sample(const Volume& volume, Span run, Byte* to) override {
        const Index count = run.size();
        Label nearest[kLongestRun], differences[kLongestRun];
        const Positions& middles = positions_of(run);
        for (Index i = 0; i < count; ++i) {
            nearest[i] = read<Label>(nearest_voxel(volume, middles, i));
        }
        std::fill_n(differences, count, 0);
        Positions* last = nullptr;
        for_each_subsample([&](Triple shift) {
            last = &read_corners(volume, run, shift);
            for (const auto& labels : corners_->values) {
                for (Index i = 0; i < count; ++i) differences[i] |= labels[i] ^ nearest[i];
            }
        });
        const bool has_subsamples = subsample_count() > 1;
        for (Index i = 0; i < count; ++i) {
            if (!differences[i]) continue;
            if (tries_majority_ && has_majority(*last, i, nearest[i])) continue;
            const Span alone{run.begin + i, run.begin + i + 1};
            nearest[i] = Label(tally_.winner(nearest[i], [&](auto add) {
                if (!has_subsamples) return for_each_corner(*last, i, add);
                for_each_subsample([&](Triple shift) {
                    for_each_corner(read_corners(volume, alone, shift), 0, add);
                });
            }));
        }
        std::memcpy(to, nearest, count * sizeof(Label));
    }

    Positions& read_corners(const Volume& volume, Span run, Triple shift) {
        Positions& at = positions_of(run, shift);
        for (Axis axis : {Z, Y, X}) at[axis].clamp(volume.shape[axis], run.size());
        corners_->read_around(volume, at, run.size(), 0);
        return at;
    }

    // Calls visit(label, weight).
    template <class Visit>
    ALWAYS_INLINE void for_each_corner(const Positions& at, Index i, Visit visit) const {
        const int bits = warp_.label_bits;
        Index weights[3][2];
        UNROLLED for (Axis axis : {Z, Y, X}) {
            weights[axis][1] = ((at[axis].fractions[i] >> (kPositionBits - 1 - bits)) + 1) / 2;
            weights[axis][0] = (1 << bits) - weights[axis][1];
        }
        UNROLLED for (int n = 0; n < 8; ++n) {
            visit(corners_->values[n][i],
                  weights[Z][n >> 2] * weights[Y][n >> 1 & 1] * weights[X][n & 1]);
        }
    }

    // The nearest label wins ties, so half of the weight is enough for it.
    ALWAYS_INLINE bool has_majority(const Positions& at, Index i, Label nearest) const {
        Index own = 0;
        for_each_corner(
            at, i, [&](Label label, Index weight) { own += -Index(label == nearest) & weight; });
        return 2 * own >= Index(1) << 3 * warp_.label_bits;
    }

    Tally tally_;
    Corners<Label>* corners_;
    const bool tries_majority_;
};

}  // namespace

std::unique_ptr<Worker> make_picker(const Format& format, const Warp& warp, Scratch& scratch) {
    if (!warp.label_bits) return std::make_unique<NearestWorker>(format, warp, scratch);
    return with_unsigned_type(format.source, [&](auto label) -> std::unique_ptr<Worker> {
        return std::make_unique<LabelWorker<decltype(label)>>(format, warp, scratch);
    });
}
