// Warp: the walk over a block, and the two methods that copy values. warp.h defines the terms.
// Blocks are near cubes, so that the input they cross stays in cache however the grid is turned.
#include "warp.h"

#include "common/tally.h"

// Snapping moves both edges down by its reach.
ALWAYS_INLINE bool WarpWorker::is_inside(Index position, Axis axis) const {
    const Index margin = warp_.margin[axis];
    const Index from_edge = position + kHalfVoxel + warp_.snap - margin * kVoxel;
    return std::uint64_t(from_edge) < std::uint64_t(warp_.source_shape[axis] - 2 * margin) * kVoxel;
}

void WarpWorker::move_onto_edges(Triple& centre) const {
    for (Axis axis : {Z, Y, X}) {
        if (is_inside(centre[axis], axis) || centre[axis] == kNowhere) continue;
        const Index first = warp_.margin[axis], last = warp_.source_shape[axis] - 1 - first;
        centre[axis] = std::clamp(centre[axis], first * kVoxel, last * kVoxel);
    }
}

void WarpWorker::fill_row(const Volume& volume, Index length, Byte* to) {
    const Index voxel_bytes = format_.samples * format_.target.bytes;
    for (Index x = 0; warp_.holds_edges && x < length; ++x) move_onto_edges(centres_[x]);
    for (Index first = 0, x = 0; x < length; first = x) {
        const bool are_inside = is_inside(centres_[x]);
        while (x < length && is_inside(centres_[x]) == are_inside) ++x;
        const Run run{centres_ + first, x - first};
        if (are_inside && held_) check_held(run);
        if (are_inside)
            sample(volume, run, to + first * voxel_bytes);
        else
            write_fill(to + first * voxel_bytes, run.length);
    }
}

void WarpWorker::write_fill(Byte* to, Index voxels) const {
    const Index elements = voxels * format_.samples;
    with_label_type(format_.target, [&](auto bits) {
        bits = read<decltype(bits)>(warp_.fill.data());
        for (Index i = 0; i < elements; ++i) write(to + i * sizeof bits, bits);
    });
}

void WarpWorker::check_held(const Run& run) const {
    Triple low = run.centres[0], high = low;
    for (Index i = 1; i < run.length; ++i) {
        UNROLLED for (Axis axis : {Z, Y, X}) {
            low[axis] = std::min(low[axis], run.centres[i][axis]);
            high[axis] = std::max(high[axis], run.centres[i][axis]);
        }
    }
    const Index radius = std::max<Index>(warp_.curve.taps / 2, 1);
    for (Axis axis : {Z, Y, X}) {
        Index spread = 0;
        for (Axis along : {Z, Y, X}) {
            spread += std::abs((*frame_)[axis].half_steps[along]) * (warp_.subsamples[along] - 1);
        }
        const Span taps{((low[axis] - spread) >> kPositionBits) + 1 - radius,
                        ((high[axis] + spread) >> kPositionBits) + 1 + radius};
        if (!(*held_)[axis].holds(taps & Span{0, warp_.source_shape[axis]})) throw_missing_inputs();
    }
}

void WarpWorker::list_indices(Index z, Index y, Span xs) {
    Triple centre, step;
    for (Axis axis : {Z, Y, X}) {
        const Index* row = (*frame_)[axis].matrix;
        centre[axis] = dot(row, {z, y, xs.begin}) + row[3];
        step[axis] = row[X];
    }
    for (Index x = 0; x < xs.size(); ++x, centre = centre + step) centres_[x] = centre;
}

void WarpWorker::list_points(const Tile& target, Index z, Index y, Span xs) {
    rows_[0].take(target, z, y, xs);
    for (Axis axis : {Z, Y, X}) {
        const Index* row = (*frame_)[axis].matrix;
        double* positions = rows_[1].along[axis];
        rows_[0].times({double(row[Z]), double(row[Y]), double(row[X]), double(row[3])}, xs.size(),
                       positions);
        for (Index x = 0; x < xs.size(); ++x) {
            const double p = positions[x];
            const Index far = p > 0 ? kFarthest : p < 0 ? -kFarthest : kNowhere;
            centres_[x][axis] = __builtin_expect(std::fabs(p) < kFarthest, true) ? Index(p) : far;
        }
    }
}

void WarpWorker::fill(const Tile& source, const Tile& target, const Block& block) {
    Volume volume{source.data + block.batch * source.batch_stride,
                  0,
                  source.strides,
                  warp_.source_shape,
                  warp_.margin,
                  warp_.snap};
    for (Axis axis : {Z, Y, X}) volume.corner += source.box[axis].begin * source.strides[axis];
    const bool has_points = target.given.points;
    const Triple held_shape{source.box[Z].size(), source.box[Y].size(), source.box[X].size()};
    held_ = has_points && held_shape != warp_.source_shape ? &source.box : nullptr;
    frame_ = &warp_.frames[target.given.item(block.batch)];
    for (Index z = block.z.begin; z < block.z.end; ++z) {
        for (Index y = block.y.begin; y < block.y.end; ++y) {
            has_points ? list_points(target, z, y, block.x) : list_indices(z, y, block.x);
            fill_row(volume, block.x.size(), target.at(block.batch, z, y, block.x.begin));
        }
    }
}

namespace {

class NearestWorker : public WarpWorker {
    using WarpWorker::WarpWorker;

    // A Size of 0 stands for any.
    template <Index Size>
    static void copy(const Volume volume, const Run run, Byte* to) {
        const Index size = Size ? Size : volume.strides[X];
        for (Index i = 0; i < run.length; ++i) {
            std::memcpy(to + i * size, volume.nearest(run.centres[i]), size);
        }
    }

    void sample(const Volume& volume, const Run& run, Byte* to) override {
        switch (volume.strides[X]) {
            case 1:
                return copy<1>(volume, run, to);
            case 2:
                return copy<2>(volume, run, to);
            case 4:
                return copy<4>(volume, run, to);
            case 8:
                return copy<8>(volume, run, to);
            default:
                return copy<0>(volume, run, to);
        }
    }
};

template <class Label>
class LabelWorker : public WarpWorker {
  public:
    LabelWorker(const Format& format, const Warp& warp, Scratch& scratch)
        : WarpWorker(format, warp, scratch),
          tally_(format.source, 8 * subsample_count(), scratch) {}

  private:
    // Where a tap has no weight, its neighbour is visited in its place, with a weight of zero.
    template <class Visit>
    ALWAYS_INLINE void for_each_corner(const Volume& volume, Triple position, Visit visit) const {
        const int bits = warp_.label_bits;
        const Index whole = 1 << bits, unit = kVoxel >> bits;
        Index lower[3], strides[3], weights[3][2];
        UNROLLED for (Axis axis : {Z, Y, X}) {
            const Index rounded =
                (volume.clamped(position, axis) + unit / 2) >> (kPositionBits - bits);
            lower[axis] = rounded >> bits;
            weights[axis][1] = rounded & (whole - 1);
            weights[axis][0] = whole - weights[axis][1];
            strides[axis] = weights[axis][1] ? volume.strides[axis] : 0;
        }
        const Byte* corner = volume.at(lower[Z], lower[Y], lower[X]);
        UNROLLED for (int i = 0; i < 8; ++i) {
            const int z = i >> 2, y = i >> 1 & 1, x = i & 1;
            visit(read<Label>(corner + z * strides[Z] + y * strides[Y] + x * strides[X]),
                  weights[Z][z] * weights[Y][y] * weights[X][x]);
        }
    }

    void sample(const Volume& volume, const Run& run, Byte* to) override {
        for (Index i = 0; i < run.length; ++i) {
            const Triple centre = run.centres[i];
            const auto for_each_tap = [&](auto visit) {
                for_each_subsample(centre, [&](Triple p) { for_each_corner(volume, p, visit); });
            };
            Label label = read<Label>(volume.nearest(centre)), differences = 0;
            for_each_tap([&](Label other, Index) { differences |= other ^ label; });
            if (differences) label = Label(tally_.winner(label, for_each_tap));
            write(to + i * sizeof(Label), label);
        }
    }

    Tally tally_;
};

class WarpKernel : public Kernel {
  public:
    WarpKernel(const Format& format, const Warp& warp) : format_(format), warp_(warp) {
        block_shape = {16, 32, strip_width(warp.shape[X], kLongestRun, 8)};
        cycles_per_voxel = 4;
        if (!warp.curve.taps && !warp.label_bits) return;
        const Index taps = std::max<Index>(warp.curve.taps, 2);
        cycles_per_voxel = 5.0 * taps * taps * format.samples;
        for (Index count : warp.subsamples) cycles_per_voxel *= count;
    }

    std::unique_ptr<Worker> make_worker(Scratch& scratch) const override {
        if (warp_.curve.taps) return make_interpolator(format_, warp_, scratch);
        if (!warp_.label_bits) return std::make_unique<NearestWorker>(format_, warp_, scratch);
        return with_label_type(format_.source, [&](auto label) -> std::unique_ptr<Worker> {
            return std::make_unique<LabelWorker<decltype(label)>>(format_, warp_, scratch);
        });
    }

  private:
    Format format_;
    Warp warp_;
};

}  // namespace

std::unique_ptr<Kernel> make_warp(const Format& format, const Warp& warp) {
    return std::make_unique<WarpKernel>(format, warp);
}
