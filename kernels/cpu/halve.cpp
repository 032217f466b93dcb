// Halving by the mean, as in a pyramid: the Separable whose outputs each average 2 x 2 inputs, or
// 2 x 2 x 2. Integers stay integers, and get the bytes that the general kernel would give them.
//
// *Partners* are the two elements of a row that go to one output element. Grey voxels lie beside
// their partners; other rows are first shuffled so. The last input of an odd axis is its own
// partner.
#include "elements.h"
#include "taps.h"

namespace {

constexpr Index kStripBytes = 16 << 10;
constexpr Index kLongRowBytes = 4 << 10;  // the next pair of these is far enough ahead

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
ALWAYS_INLINE void average_some(std::array<const Byte*, 4> rows, Byte* __restrict to, Index first,
                                Index count) {
    constexpr Index terms = 2 * RowCount, size = sizeof(T);
    for (Index done = 0; done < count; ++done) {
        const Index i = first + done;
        if constexpr (std::is_floating_point_v<T>) {
            const auto column = [&](Index side) {
                const Index at = (2 * i + side) * size;
                return sum_of<RowCount>([&](Index row) { return read<T>(rows[row] + at) / terms; });
            };
            write(to + i * size, column(0) + column(1));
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
            write(to + i * size, T(half_to_even / terms ^ bias));
        }
    }
}

template <class T, Index RowCount>
void average_partners(std::array<const Byte*, 4> rows, Byte* __restrict to, Index length,
                      Index ahead, Index to_ahead) {
    constexpr Index step = kCacheLine / sizeof(T);
    Index i = 0;
    for (; i + step <= length; i += step) {
        for (Index r = 0; r < RowCount; ++r) {
            prefetch<2 * kCacheLine>(rows[r] + 2 * i * sizeof(T), ahead);
        }
        prefetch<kCacheLine>(to + i * sizeof(T), to_ahead);
        average_some<T, RowCount>(rows, to, i, step);
    }
    average_some<T, RowCount>(rows, to, i, length - i);
}

// Copies a row so that partners lie side by side.
class Matcher {
  public:
    Matcher(Index element_bytes, Index samples)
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
          match_(format.source.bytes, samples_),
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
    using Average = void (*)(std::array<const Byte*, 4> rows, Byte* to, Index length, Index ahead,
                             Index to_ahead);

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
        const Index ahead =
            (source.strides[Y] < kLongRowBytes ? kRowsAhead : 2) * source.strides[Y];
        const Rows to = target.rows(block.batch, block.z.begin, block.x.begin);
        for (Index y = block.y.begin; y < block.y.end; ++y) {
            std::array<const Byte*, 4> rows{};
            for (Index r = 0; r < 2 * planes_; ++r) {
                const Index plane = std::min(planes_ * block.z.begin + r / 2, source_shape_[Z] - 1);
                const Index row = std::min(2 * y + r % 2, source_shape_[Y] - 1);
                rows[r] = source.at(block.batch, plane, row, 2 * block.x.begin);
                if (in_place) continue;
                match_(rows[r], inputs, ahead, shuffled[r]);
                rows[r] = shuffled[r];
            }
            average_(rows, to[y], block.x.size() * samples_, in_place ? ahead : 0, to.ahead);
        }
    }

    Index samples_, planes_;  // input planes for each output plane
    Triple source_shape_;
    Matcher match_;
    Index voxel_bytes_;
    Average average_;
};

}  // namespace

std::unique_ptr<Kernel> make_halve(const Format& format, const Tables<double>& tables) {
    const bool has_loop = format.source == format.target && format.sum.bytes == 4 &&
                          !(format.source == Type{'f', 2}) &&
                          2 * format.samples * format.source.bytes <= kModelWindowBytes;
    if (!has_loop || !halves(tables[Y]) || !halves(tables[X])) return nullptr;
    if (Taps<double>(tables[Z]).is_identity()) return std::make_unique<Halve>(format, tables, 1);
    return halves(tables[Z]) ? std::make_unique<Halve>(format, tables, 2) : nullptr;
}
