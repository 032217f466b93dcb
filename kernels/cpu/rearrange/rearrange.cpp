// A *unit* is the bytes that lie together in both arrays: a sample, a voxel, or a whole row.
//
// Two axes matter to the cache: the *writing* one, along which the target is contiguous, and the
// *reading* one, along which the source is. They are copied in square patches, so that each cache
// line on both sides is used whole. The other axes are looped over.
#include "rearrange.h"

#include "common/fixed_size.h"
#include "common/simd.h"
#include "common/threads.h"

namespace {

constexpr Index kPatchRowBytes = 256;
constexpr Index kTaskBytes = 256 << 10;
constexpr Index kSquareBytes = 16;

using SquareRow = Vector<Byte, kSquareBytes>;

// The units of the two rows by turns: those of their first halves, or of their second.
template <Index Size, bool Second>
ALWAYS_INLINE SquareRow zip(SquareRow a, SquareRow b) {
#if defined(__x86_64__)
#define ZIP(bits)                                                     \
    SquareRow(Second ? _mm_unpackhi_epi##bits(__m128i(a), __m128i(b)) \
                     : _mm_unpacklo_epi##bits(__m128i(a), __m128i(b)))
#else
#define ZIP(bits)                                         \
    SquareRow((Second ? vzip2q_u##bits : vzip1q_u##bits)( \
        Vector<std::uint##bits##_t, 128 / bits>(a), Vector<std::uint##bits##_t, 128 / bits>(b)))
#endif
    return Size == 1 ? ZIP(8) : Size == 2 ? ZIP(16) : Size == 4 ? ZIP(32) : ZIP(64);
}

// Zipping the upper half of the rows with the lower, once for each bit of the side, transposes.
template <Index Size>
ALWAYS_INLINE void transpose_square(const Byte* from, Index from_stride, Byte* to,
                                    Index to_stride) {
    constexpr Index side = kSquareBytes / Size;
    SquareRow rows[side], zipped[side];
    UNROLLED for (Index r = 0; r < side; ++r) rows[r] = read<SquareRow>(from + r * from_stride);
    UNROLLED for (Index round = 1; round < side; round *= 2) {
        UNROLLED for (Index r = 0; r < side / 2; ++r) {
            zipped[2 * r] = zip<Size, false>(rows[r], rows[r + side / 2]);
            zipped[2 * r + 1] = zip<Size, true>(rows[r], rows[r + side / 2]);
        }
        UNROLLED for (Index r = 0; r < side; ++r) rows[r] = zipped[r];
    }
    UNROLLED for (Index r = 0; r < side; ++r) write(to + r * to_stride, rows[r]);
}

template <Index Size>
void copy_units(const Byte* from, Byte* to, Index size, CopiedAxis reading, CopiedAxis writing) {
    for (Index r = 0; r < reading.length;
         ++r, from += reading.source_stride, to += reading.target_stride) {
        // With strides that it knows, the compiler reverses a row by the vector.
        if (Size && writing.source_stride == -Size && writing.target_stride == Size) {
            for (Index w = 0; w < writing.length; ++w)
                std::memcpy(to + w * Size, from - w * Size, Size);
            continue;
        }
        for (Index w = 0; w < writing.length; ++w) {
            std::memcpy(to + w * writing.target_stride, from + w * writing.source_stride,
                        Size ? Size : size);
        }
    }
}

template <Index Size>
void copy_patch(const Byte* from, Byte* to, Index size, CopiedAxis reading, CopiedAxis writing) {
    if constexpr (Size > 0 && kSquareBytes % Size == 0) {
        if (reading.source_stride == Size && writing.target_stride == Size) {
            constexpr Index side = kSquareBytes / Size;
            const Index rs = reading.length / side * side, ws = writing.length / side * side;
            for (Index r = 0; r < rs; r += side) {
                for (Index w = 0; w < ws; w += side) {
                    transpose_square<Size>(
                        from + r * Size + w * writing.source_stride, writing.source_stride,
                        to + r * reading.target_stride + w * Size, reading.target_stride);
                }
            }
            copy_units<Size>(from + ws * writing.source_stride, to + ws * Size, size,
                             {rs, Size, reading.target_stride},
                             {writing.length - ws, writing.source_stride, Size});
            from += rs * Size, to += rs * reading.target_stride, reading.length -= rs;
        }
    }
    copy_units<Size>(from, to, size, reading, writing);
}

CopiedAxis take_last(std::vector<CopiedAxis>& axes) {
    if (axes.empty()) return {1, 0, 0};
    const CopiedAxis last = axes.back();
    axes.pop_back();
    return last;
}

}  // namespace

void rearrange(const Byte* source, Byte* target, Index unit, std::vector<CopiedAxis> axes,
               int threads) {
    axes.erase(std::remove_if(axes.begin(), axes.end(), [](CopiedAxis a) { return a.length == 1; }),
               axes.end());
    while (!axes.empty() && axes.back().source_stride == unit &&
           axes.back().target_stride == unit) {
        unit *= take_last(axes).length;
    }
    const CopiedAxis writing = take_last(axes);
    std::stable_sort(axes.begin(), axes.end(), [](CopiedAxis a, CopiedAxis b) {
        return std::abs(a.source_stride) > std::abs(b.source_stride);
    });
    CopiedAxis reading = take_last(axes);
    if (reading.source_stride < 0) {
        // Walking the axis from its other end copies the same units, and reads them in order.
        source += (reading.length - 1) * reading.source_stride;
        target += (reading.length - 1) * reading.target_stride;
        reading = {reading.length, -reading.source_stride, -reading.target_stride};
    }

    const bool transposes = reading.source_stride < std::abs(writing.source_stride);
    const Index side = std::max<Index>(kPatchRowBytes / unit, 1);
    const Index width = transposes ? side : writing.length;
    const Index band = round_up(ceil_div(kTaskBytes, writing.length * unit), transposes ? side : 1);
    const Index bands = ceil_div(reading.length, band);
    Index tasks = bands;
    for (CopiedAxis axis : axes) tasks *= axis.length;
    const auto copy =
        with_fixed_size<1, 2, 3, 4, 8>(unit, [](auto size) { return &copy_patch<size()>; });
    for_each_in_parallel(tasks, threads, [&](Index number) {
        const Span rs =
            Span{number % bands * band, (number % bands + 1) * band} & Span{0, reading.length};
        const Byte* from = source;
        Byte* to = target;
        number /= bands;
        for (auto axis = axes.rbegin(); axis != axes.rend(); number /= axis++->length) {
            from += number % axis->length * axis->source_stride;
            to += number % axis->length * axis->target_stride;
        }
        for (Index r = rs.begin; r < rs.end; r += side) {
            for (Index w = 0; w < writing.length; w += width) {
                copy(from + r * reading.source_stride + w * writing.source_stride,
                     to + r * reading.target_stride + w * writing.target_stride, unit,
                     {std::min(side, rs.end - r), reading.source_stride, reading.target_stride},
                     {std::min(width, writing.length - w), writing.source_stride,
                      writing.target_stride});
            }
        }
    });
}
