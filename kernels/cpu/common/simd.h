// Vectors of 64 bytes (AVX-512), 32 (AVX2) or 16 (SSE4.2, NEON), and the steps that need
// intrinsics.
//
// A *lane* is one element of a vector. A *window* is the bytes of a row that one shuffle reaches:
// a whole vector, or half of one on AVX2. The build turns FMA contraction off, so a product is
// fused only in multiply_add, and lanes and scalars round alike.
#pragma once

#include <cmath>
#include <cstring>
#include <type_traits>

#include "kernel.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#else
#error "The CPU kernels need x86-64 or arm64."
#endif

#define ALWAYS_INLINE inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

#if defined(__AVX512VBMI2__)
#define VECTOR_BITS 512
#define X86(name) _mm512_##name
using Packed = __m512i;
#elif defined(__AVX2__)
#define VECTOR_BITS 256
#define X86(name) _mm256_##name
using Packed = __m256i;
#elif defined(__x86_64__)
#define VECTOR_BITS 128
#define X86(name) _mm_##name
using Packed = __m128i;
#else
#define VECTOR_BITS 128
#endif

constexpr Index kVectorBytes = VECTOR_BITS / 8;
constexpr Index kWindowBytes = VECTOR_BITS == 256 ? 16 : kVectorBytes;
constexpr Index kWindows = kVectorBytes / kWindowBytes;
constexpr Byte kPickZero = 0x80;  // makes a shuffle give zero

template <class T, Index Count>
struct LanesOf {
    typedef T type __attribute__((vector_size(Count * sizeof(T))));
};
template <class T>
constexpr Index kLanes = kVectorBytes / sizeof(T);
template <class T, Index Count = kLanes<T>>
using Vector = typename LanesOf<T, Count>::type;
using Bytes = Vector<Byte>;

// Choices that could change a rounding go by AVX2's sizes, so that AVX-512 gives the same bytes.
template <class T>
constexpr Index kModelLanes = 32 / sizeof(T);
constexpr Index kModelWindowBytes = 16;

// Arrays may sit at any address, so all access goes through memcpy.
template <class T>
ALWAYS_INLINE T read(const void* from) {
    T value;
    std::memcpy(&value, from, sizeof value);
    return value;
}

template <class T>
ALWAYS_INLINE void write(void* to, T value) {
    std::memcpy(to, &value, sizeof value);
}

// Writes past the cache, to an aligned address. Other threads see it after finish_streams.
ALWAYS_INLINE void stream(Byte* to, Bytes bytes) {
#if VECTOR_BITS == 512
    _mm512_stream_si512(reinterpret_cast<Packed*>(to), Packed(bytes));
#elif VECTOR_BITS == 256
    _mm256_stream_si256(reinterpret_cast<Packed*>(to), Packed(bytes));
#elif defined(__x86_64__)
    _mm_stream_si128(reinterpret_cast<Packed*>(to), Packed(bytes));
#else
    write(to, bytes);
#endif
}

inline void finish_streams() {
#if defined(__x86_64__)
    _mm_sfence();
#endif
}

// Asks for the bytes that lie `ahead` of these, and perhaps outside the array, which does no harm.
// AMD's CPUs bring them into the first-level cache, where a line evicts those that lie a multiple
// of 4 KiB away, as the same column of other rows often does.
template <Index Count>
ALWAYS_INLINE void prefetch(const Byte* bytes, Index ahead) {
    UNROLLED for (Index line = 0; line < Count; line += kCacheLine) {
        __builtin_prefetch(reinterpret_cast<const void*>(std::uintptr_t(bytes) + ahead + line), 0,
                           2);
    }
}

// Only whole cache lines are streamed, as one that also had a usual write would be very slow.
constexpr Index kLeastStreamedBytes = 16 * kCacheLine;

// Whether rows that lie `stride` apart all reach a cache line's start after the same elements.
inline bool can_stream(const Byte* row, Index stride, Index length, Index element_bytes) {
    return length * element_bytes >= kLeastStreamedBytes &&
           std::uintptr_t(row) % element_bytes == 0 && stride % kCacheLine == 0;
}

// Copies a row, and streams its whole cache lines. `ahead` is as in Rows.
inline void stream_row(Byte* to, const Byte* from, Index bytes, Index ahead) {
    const Index head = std::min<Index>(-std::uintptr_t(to) % kCacheLine, bytes);
    const Index stop = bytes - (bytes - head) % kCacheLine;
    if (head > 0) prefetch<1>(to, ahead);
    if (stop < bytes) prefetch<1>(to + stop, ahead);
    std::memcpy(to, from, head);
    for (Index i = head; i < stop; i += kVectorBytes) stream(to + i, read<Bytes>(from + i));
    std::memcpy(to + stop, from + stop, bytes - stop);
}

template <class T>
ALWAYS_INLINE Vector<T> splat(T value) {
    return value - Vector<T>{};
}

// Fills a vector with the two elements by turns.
template <class T>
ALWAYS_INLINE Vector<T> splat_pair(const T* pair) {
    if constexpr (sizeof(T) == 4) return Vector<T>(splat(read<std::uint64_t>(pair)));
#if VECTOR_BITS == 512
    return Vector<T>(_mm512_broadcast_i32x4(read<__m128i>(pair)));
#elif VECTOR_BITS == 256
    return Vector<T>(_mm256_broadcastsi128_si256(read<__m128i>(pair)));
#else
    return read<Vector<T>>(pair);
#endif
}

template <class T>
ALWAYS_INLINE T multiply_add(T a, T b, T sum) {
#if defined(__FMA__) || defined(__aarch64__)
    if constexpr (std::is_floating_point_v<T>) return std::fma(a, b, sum);
#if defined(__FMA__)
    else if constexpr (sizeof(a[0]) == 4)
        return X86(fmadd_ps)(a, b, sum);
    else
        return X86(fmadd_pd)(a, b, sum);
#else
    else if constexpr (sizeof(a[0]) == 4)
        return vfmaq_f32(sum, a, b);
    else
        return vfmaq_f64(sum, a, b);
#endif
#else
    return a * b + sum;
#endif
}

// A weight of plus zero means that its input is left out, so that a NaN there stays out of the sum.
// Testing the bits leaves the floating-point units to the sums.
template <class Sum>
ALWAYS_INLINE bool is_term(const Sum* weight) {
    return read<std::conditional_t<sizeof(Sum) == 4, std::uint32_t, std::uint64_t>>(weight) != 0;
}

// Hides where a pointer came from, so that the compiler loads through it and does nothing cleverer.
template <class T>
ALWAYS_INLINE T* opaque(T* pointer) {
    asm("" : "+r"(pointer));
    return pointer;
}

// Stops the compiler from loading a value again for each of its uses.
template <class T>
ALWAYS_INLINE void keep_in_register([[maybe_unused]] T& vector) {
#if defined(__x86_64__)
    asm("" : "+v"(vector));
#endif
}

// Where each window of a vector starts, in bytes from the start of a row.
using WindowStarts = std::array<std::uint32_t, kWindows>;

// With `Shared`, all windows are the first one, which saves a load.
template <bool Shared = false>
ALWAYS_INLINE Bytes read_windows(const Byte* row, WindowStarts starts) {
#if VECTOR_BITS == 256
    const auto low = read<__m128i>(row + starts[0]);
    if constexpr (Shared) return Bytes(_mm256_broadcastsi128_si256(low));
    return Bytes(_mm256_set_m128i(read<__m128i>(row + starts[1]), low));
#else
    return read<Bytes>(row + starts[0]);
#endif
}

// Later windows overwrite earlier ones.
ALWAYS_INLINE void write_windows(Byte* row, WindowStarts starts, Bytes windows) {
#if VECTOR_BITS == 256
    write(row + starts[0], _mm256_castsi256_si128(Packed(windows)));
    write(row + starts[1], _mm256_extracti128_si256(Packed(windows), 1));
#else
    write(row + starts[0], windows);
#endif
}

// Byte i of the result is byte picks[i] of its own window.
ALWAYS_INLINE Bytes shuffle(Bytes windows, Bytes picks) {
#if VECTOR_BITS == 512
    const __mmask64 is_picked = _mm512_testn_epi8_mask(Packed(picks), Packed(splat(kPickZero)));
    return Bytes(_mm512_maskz_permutexvar_epi8(is_picked, Packed(picks), Packed(windows)));
#elif defined(__x86_64__)
    return Bytes(X86(shuffle_epi8)(Packed(windows), Packed(picks)));
#else
    return vqtbl1q_u8(windows, picks);
#endif
}

// The even and the odd lanes of two vectors. Past 16 bytes they are in the order of x86's pack
// instructions, which in_order undoes.
template <class V>
ALWAYS_INLINE std::array<V, 2> unzip(V a, V b) {
#if defined(__x86_64__)
    if constexpr (sizeof(a[0]) == 4)
        return {X86(shuffle_ps)(a, b, 0x88), X86(shuffle_ps)(a, b, 0xDD)};
    else
        return {X86(unpacklo_pd)(a, b), X86(unpackhi_pd)(a, b)};
#else
    if constexpr (sizeof(a[0]) == 4)
        return {vuzp1q_f32(a, b), vuzp2q_f32(a, b)};
    else
        return {vuzp1q_f64(a, b), vuzp2q_f64(a, b)};
#endif
}

ALWAYS_INLINE Bytes in_order(Bytes packed) {
#if VECTOR_BITS == 512
    return Bytes(_mm512_permutexvar_epi64(Packed{0, 2, 4, 6, 1, 3, 5, 7}, Packed(packed)));
#elif VECTOR_BITS == 256
    return Bytes(_mm256_permute4x64_epi64(Packed(packed), 0xD8));
#else
    return packed;
#endif
}

// Bit i says whether byte i is zero.
ALWAYS_INLINE std::uint64_t zero_bytes(Bytes bytes) {
#if VECTOR_BITS == 512
    return _mm512_testn_epi8_mask(Packed(bytes), Packed(bytes));
#elif defined(__x86_64__)
    return std::uint32_t(X86(movemask_epi8)(Packed(bytes == 0)));
#else
    const Bytes bits = Bytes(bytes == 0) & Bytes{1, 2, 4, 8, 16, 32, 64, 128,  //
                                                 1, 2, 4, 8, 16, 32, 64, 128};
    return vaddv_u8(vget_low_u8(bits)) | vaddv_u8(vget_high_u8(bits)) << 8;
#endif
}

#if defined(__x86_64__)
// Reads `Count` bytes into the low end of the smallest register that holds them.
template <Index Count>
ALWAYS_INLINE auto read_packed(const Byte* from) {
    if constexpr (Count == 4)
        return _mm_cvtsi32_si128(read<int>(from));
    else if constexpr (Count == 8)
        return _mm_cvtsi64_si128(read<Index>(from));
    else
        return read<Vector<long long, Count / 8>>(from);
}
#endif

// Reads as many 8- or 16-bit integers as a vector holds int32s.
template <class T>
ALWAYS_INLINE Vector<std::int32_t> read_widened(const Byte* from) {
    using Wide = Vector<std::int32_t>;
#if defined(__x86_64__)
    const auto narrow = read_packed<kLanes<float> * sizeof(T)>(from);
    if constexpr (std::is_same_v<T, std::uint8_t>)
        return Wide(X86(cvtepu8_epi32)(narrow));
    else if constexpr (std::is_same_v<T, std::int8_t>)
        return Wide(X86(cvtepi8_epi32)(narrow));
    else if constexpr (std::is_same_v<T, std::uint16_t>)
        return Wide(X86(cvtepu16_epi32)(narrow));
    else
        return Wide(X86(cvtepi16_epi32)(narrow));
#else
    if constexpr (std::is_same_v<T, std::uint16_t>)
        return Wide(vmovl_u16(read<uint16x4_t>(from)));
    else if constexpr (std::is_same_v<T, std::int16_t>)
        return vmovl_s16(read<int16x4_t>(from));
    else if constexpr (std::is_same_v<T, std::uint8_t>)
        return Wide(vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(read<std::uint32_t>(from))))));
    else
        return vmovl_s16(vget_low_s16(vmovl_s8(vcreate_s8(read<std::uint32_t>(from)))));
#endif
}

// A vote seldom has more than four columns, so wider vectors would be wasted on it.
using Counts = Vector<Index, std::min<Index>(kLanes<Index>, 4)>;

// Reads as many unsigned integers of type T as Counts has lanes.
template <class T>
ALWAYS_INLINE Counts read_as_64_bits(const Byte* from) {
#if defined(__AVX2__)
    if constexpr (sizeof(T) == 1) return Counts(_mm256_cvtepu8_epi64(read_packed<4>(from)));
    if constexpr (sizeof(T) == 2) return Counts(_mm256_cvtepu16_epi64(read_packed<8>(from)));
    if constexpr (sizeof(T) == 4) return Counts(_mm256_cvtepu32_epi64(read_packed<16>(from)));
    return read<Counts>(from);
#else
    return Counts{Index(read<T>(from)), Index(read<T>(from + sizeof(T)))};
#endif
}

// Rounds two vectors into one of 16-bit integers: half to even, saturating, NaN as 0.
// Past 16 bytes the result is in the order of the pack instructions, which the writers undo.
template <bool Signed, bool KeepsNegatives = Signed>
ALWAYS_INLINE Bytes round_to_16_bits(Vector<float> a, Vector<float> b) {
#if defined(__x86_64__)
    // NaN and overflow convert to the least int32, which is right only for what saturates low.
    const auto round = [](Vector<float> v) {
        if constexpr (KeepsNegatives) v = v == v ? v : 0;
        return X86(cvtps_epi32)(X86(min_ps)(splat(65535.0f), v));
    };
    if constexpr (Signed)
        return Bytes(X86(packs_epi32)(round(a), round(b)));
    else
        return Bytes(X86(packus_epi32)(round(a), round(b)));
#else
    const int32x4_t low = vcvtnq_s32_f32(a), high = vcvtnq_s32_f32(b);
    if constexpr (Signed)
        return Bytes(vqmovn_high_s32(vqmovn_s32(low), high));
    else
        return Bytes(vqmovun_high_s32(vqmovun_s32(low), high));
#endif
}

// Rounds the first 4 / sizeof(T) of these vectors into one vector of 8- or 16-bit integers.
template <class T>
ALWAYS_INLINE Bytes round_and_narrow(Vector<float> a, Vector<float> b, Vector<float> c,
                                     Vector<float> d) {
    constexpr bool is_signed = std::is_signed_v<T>;
    if constexpr (sizeof(T) == 2) {
        return in_order(round_to_16_bits<is_signed>(a, b));
    } else {
        const Bytes low = round_to_16_bits<true, is_signed>(a, b);
        const Bytes high = round_to_16_bits<true, is_signed>(c, d);
#if defined(__x86_64__)
        Packed packed = is_signed ? X86(packs_epi16)(Packed(low), Packed(high))
                                  : X86(packus_epi16)(Packed(low), Packed(high));
#if VECTOR_BITS == 512
        const Vector<std::int32_t> order{0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
        packed = _mm512_permutexvar_epi32(Packed(order), packed);
#elif VECTOR_BITS == 256
        packed = _mm256_permutevar8x32_epi32(packed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
#endif
        return Bytes(packed);
#else
        if (is_signed) return Bytes(vqmovn_high_s16(vqmovn_s16(int16x8_t(low)), int16x8_t(high)));
        return vqmovun_high_s16(vqmovun_s16(int16x8_t(low)), int16x8_t(high));
#endif
    }
}
