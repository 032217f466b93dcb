// Halving by the mean, as in a pyramid: the Separable whose outputs each average 2 x 2 inputs, or
// 2 x 2 x 2. Integers stay integers, and get the bytes that the general kernel would give them.
//
// *Partners* are the two elements of a row that go to one output element. Grey voxels lie beside
// their partners; other rows are first shuffled so. The last input of an odd axis is its own
// partner.
#include "halve.h"

#include "common/elements.h"
#include "common/taps.h"

namespace {

constexpr Index kStripBytes = 16 << 10;
// With rows this long, the next two are far enough ahead to prefetch.
constexpr Index kLongRowBytes = 4 << 10;
// Prefetches are offset by this much, so as not to evict the lines in use. `prefetch` says why.
constexpr Index kClearOfCacheSets = 1 << 10;

using RowList = std::array<const Byte*, 4>;

bool halves(const Table<double>& table) {
    for (Index o = 0; o < table.length; ++o) {
        const Index count = std::min<Index>(2, table.source_length - 2 * o);
        const double* weights = table.weights + o * table.width;
        if (count < 1 || table.first[o] != 2 * o || table.count[o] != count) return false;
        if (weights[0] != 1.0 / count || weights[count - 1] != 1.0 / count) return false;
    }
    return true;
}

// Adds in a balanced tree, which keeps a constant exact.
template <Index Count, class Term>
ALWAYS_INLINE auto sum_of(Term term, Index first = 0) {
    if constexpr (Count == 1)
        return term(first);
    else
        return sum_of<Count / 2>(term, first) + sum_of<Count / 2>(term, first + Count / 2);
}

// Plain loops, which the compiler vectorises.
template <class T, Index RowCount>
ALWAYS_INLINE void average_some(const Byte* const* rows, Byte* __restrict to, Index first,
                                Index count) {
    constexpr Index terms = 2 * RowCount, size = sizeof(T);
    for (Index done = 0; done < count; ++done) {
        const Index i = first + done;
        if constexpr (std::is_floating_point_v<T>) {
            const auto column = [&](Index side) {
                const Index at = (2 * i + side) * size;
                return sum_of<RowCount>([&](Index row) { return read<T>(rows[row] + at) / terms; });
            };
            write(to + done * size, column(0) + column(1));
        } else {
            // Both partners are read as one number. An even bias makes them unsigned.
            using Both = std::conditional_t<size == 1, std::uint16_t, std::uint32_t>;
            constexpr Both bits = 8 * size, low = (1 << bits) - 1;
            constexpr Both bias = std::is_signed_v<T> ? 1 << (bits - 1) : 0;
            const Both sum = sum_of<RowCount>([&](Index row) -> Both {
                const Both both = read<Both>(rows[row] + 2 * i * size) ^ (bias << bits | bias);
                return (both & low) + (both >> bits);
            });
            const Both half_to_even = sum + (terms / 2 - 1) + (sum / terms & 1);
            write(to + done * size, T(half_to_even / terms ^ bias));
        }
    }
}

// `ahead` is for the inputs, as in Rows.
template <class T, Index RowCount>
void average_partners(const RowList& inputs, Index ahead, const Rows& to, Index y, Index length) {
    constexpr Index size = sizeof(T), step = kCacheLine / size;
    // Stores cannot change these local copies, so the compiler keeps them in registers.
    const Byte* rows[RowCount];
    UNROLLED for (Index r = 0; r < RowCount; ++r) rows[r] = inputs[r];
    Byte* const row = to[y];
    const Index row_ahead = to.ahead;
    Index i = 0;
    for (; i + step <= length; i += step) {
        UNROLLED for (const Byte* input : rows)
            prefetch<2 * kCacheLine>(input + 2 * i * size, ahead);
        prefetch<kCacheLine>(row + i * size, row_ahead);
        average_some<T, RowCount>(rows, row + i * size, i, step);
    }
    average_some<T, RowCount>(rows, row + i * size, i, length - i);
}

// Copies a row so that partners lie side by side.
class Pairer {
  public:
    Pairer(Index element_bytes, Index samples)
        : element_bytes_(element_bytes),
          voxel_bytes_(element_bytes * samples),
          step_(kWindowBytes / (2 * voxel_bytes_) * 2 * voxel_bytes_) {
        for (Index i = 0; i < kVectorBytes; ++i) {
            const Index place = i % kWindowBytes, element = place / element_bytes;
            const Index voxel = element / (2 * samples) * 2 + element % 2;
            picks_[i] = voxel * voxel_bytes_ + element / 2 % samples * element_bytes +
                        place % element_bytes;
        }
    }

    // May write a window past the end.
    void operator()(const Byte* from, Index voxels, Index ahead, Byte* to) const {
        const Index bytes = voxels * voxel_bytes_, step = step_;
        const auto picks = read<Bytes>(picks_);
        WindowStarts starts;
        for (Index w = 0; w < kWindows; ++w) starts[w] = std::uint32_t(w * step);
        Index at = 0;
        for (; at + starts.back() + kWindowBytes <= bytes; at += kWindows * step) {
            prefetch<1>(from + at, ahead);
            write_windows(to + at, starts, shuffle(read_windows(from + at, starts), picks));
        }
        for (Byte* next = to + at; at < bytes; at += 2 * voxel_bytes_) {
            const Index apart = at + voxel_bytes_ < bytes ? voxel_bytes_ : 0;
            for (Index sample = at; sample < at + voxel_bytes_; sample += element_bytes_) {
                for (Index partner : {sample, sample + apart}) {
                    next = std::copy_n(from + partner, element_bytes_, next);
                }
            }
        }
    }

  private:
    Index element_bytes_, voxel_bytes_;
    Index step_;  // the bytes of whole pairs of voxels in a window
    Byte picks_[kVectorBytes];
};

class Halve : public Kernel {
  public:
    Halve(const Format& format, const Tables<double>& tables, Index planes)
        : samples_(format.samples),
          planes_(planes),
          source_shape_{tables[Z].source_length, tables[Y].source_length, tables[X].source_length},
          pair_up_(format.source.bytes, samples_),
          voxel_bytes_(format.source.bytes * samples_) {
        average_ = with_element_type<float>(format.source, [&](auto element) -> Average {
            using T = decltype(element);
            if constexpr (std::is_same_v<T, Half>)
                return nullptr;
            else
                return planes == 1 ? average_partners<T, 2> : average_partners<T, 4>;
        });
        block_shape = {1, 256, strip_width(tables[X].length, kStripBytes / voxel_bytes_, 32)};
        cycles_per_voxel = 0.4 * planes * voxel_bytes_;
    }

    std::unique_ptr<Worker> make_worker(Scratch& scratch) const override {
        return std::make_unique<Halver>(*this,
                                        scratch.take_rows(4, 2 * block_shape[X] * voxel_bytes_));
    }

  private:
    using Average = void (*)(const RowList& inputs, Index ahead, const Rows& to, Index y,
                             Index length);

    struct Halver : Worker {
        Halver(const Halve& kernel, Rows shuffled) : kernel(kernel), shuffled(shuffled) {}

        void fill(const Tile& source, const Tile& target, const Block& block) override {
            kernel.fill(source, target, block, shuffled);
        }

        const Halve& kernel;
        Rows shuffled;
    };

    void fill(const Tile& source, const Tile& target, const Block& block, Rows shuffled) const {
        const Index inputs = std::min(2 * block.x.end, source_shape_[X]) - 2 * block.x.begin;
        const bool in_place = samples_ == 1 && inputs % 2 == 0;
        const Index stride = source.strides[Y], terms = 2 * planes_;
        const Index ahead = (stride < kLongRowBytes ? kRowsAhead : 2) * stride + kClearOfCacheSets;
        const Rows to = target.rows(block.batch, block.z.begin, block.x.begin);
        for (Index y = block.y.begin; y < block.y.end; ++y) {
            RowList rows;
            for (Index term = 0; term < terms; ++term) {
                const Index z = std::min(planes_ * block.z.begin + term / 2, source_shape_[Z] - 1);
                const Index row = std::min(2 * y + term % 2, source_shape_[Y] - 1);
                rows[term] = source.at(block.batch, z, row, 2 * block.x.begin);
                if (in_place) continue;
                pair_up_(rows[term], inputs, ahead, shuffled[term]);
                rows[term] = shuffled[term];
            }
            average_(rows, in_place ? ahead : 0, to, y, block.x.size() * samples_);
        }
    }

    Index samples_, planes_;  // input planes for each output plane
    Triple source_shape_;
    Pairer pair_up_;
    Index voxel_bytes_;
    Average average_;
};

}  // namespace

std::unique_ptr<Kernel> make_halve(const Format& format, const Tables<double>& tables) {
    const bool has_loop = format.source == format.target && format.sum.bytes == 4 &&
                          format.source != Type{'f', 2} &&
                          2 * format.samples * format.source.bytes <= kModelWindowBytes;
    if (!has_loop || !halves(tables[Y]) || !halves(tables[X])) return nullptr;
    const Index planes = Taps<double>(tables[Z]).is_identity() ? 1 : 2;
    // This kernel gains 125% and 80% over the general one.
    if ((planes == 2 && !halves(tables[Z])) || !takes(FastPath::halving)) return nullptr;
    return std::make_unique<Halve>(format, tables, planes);
}
