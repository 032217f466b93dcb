// Elements of any stored type, to and from the type of the sums: one at a time or by the vector.
// The scalar functions are the definition, and the vector ones give the same bits.
#pragma once

#include <limits>
#include <stdexcept>

#include "simd.h"

struct Half {
    std::uint16_t bits;
};

inline float half_to_float(Half half) {
#if defined(__F16C__)
    return _cvtsh_ss(half.bits);
#else
    const std::uint32_t sign = std::uint32_t(half.bits & 0x8000) << 16;
    std::uint32_t bits = std::uint32_t(half.bits & 0x7FFF) << 13;
    if (bits >= 0x7C00 << 13) {
        bits |= 0x7F800000;
    } else {
        const float rebiased = read<float>(&bits) * 0x1p112f;
        bits = read<std::uint32_t>(&rebiased);
    }
    bits |= sign;
    return read<float>(&bits);
#endif
}

// Straight from a double, since going by way of a float would round twice.
inline Half round_to_half(double value) {
    const auto bits = read<std::uint64_t>(&value);
    const int sign = (bits >> 48) & 0x8000;
    const double size = std::fabs(value);
    if (size != size) return {std::uint16_t(sign | 0x7E00 | ((bits >> 42) & 0x1FF))};
    if (size >= 65520) return {std::uint16_t(sign | 0x7C00)};
    const int exponent = std::max(int((bits >> 52) & 0x7FF) - 1023, -14);
    const std::uint64_t scale_bits = std::uint64_t(1023 + 10 - exponent) << 52;
    const int mantissa = int(std::rint(size * read<double>(&scale_bits)));
    return {std::uint16_t(sign | (((exponent + 14) << 10) + mantissa))};
}

template <class T, class Sum>
ALWAYS_INLINE Sum read_element(const Byte* from) {
    if constexpr (std::is_same_v<T, Half>)
        return half_to_float(read<Half>(from));
    else
        return Sum(read<T>(from));
}

template <class T, class Sum>
ALWAYS_INLINE void write_element(Byte* to, Sum sum) {
    if constexpr (std::is_same_v<T, Half>) {
        write(to, round_to_half(sum));
    } else if constexpr (std::is_floating_point_v<T>) {
        write(to, T(sum));
    } else {
        // The greatest 64-bit integers round up as doubles, so they too are caught before the cast.
        constexpr T least = std::numeric_limits<T>::min(), most = std::numeric_limits<T>::max();
        const Sum whole = sum == sum ? std::rint(sum) : 0;
        write(to, whole >= Sum(most) ? most : T(std::max(whole, Sum(least))));
    }
}

template <class T, class Sum>
constexpr bool kIsNarrowInteger = std::is_integral_v<T> && std::is_same_v<Sum, float>;

template <class T, class Sum>
ALWAYS_INLINE Vector<Sum> read_vector(const Byte* from) {
    if constexpr (std::is_same_v<T, Sum>) {
        return read<Vector<Sum>>(from);
    } else if constexpr (kIsNarrowInteger<T, Sum>) {
        return __builtin_convertvector(read_widened<T>(from), Vector<float>);
#if defined(__F16C__)
    } else if constexpr (std::is_same_v<Sum, float>) {
        return X86(cvtph_ps)(read_packed<kVectorBytes / 2>(from));
    } else if constexpr (std::is_same_v<T, std::int32_t>) {
        return X86(cvtepi32_pd)(read_packed<kVectorBytes / 2>(from));
#endif
    } else {
        Vector<Sum> sums{};
        UNROLLED for (Index i = 0; i < kLanes<Sum>; ++i) {
            sums[i] = read_element<T, Sum>(from + i * sizeof(T));
        }
        return sums;
    }
}

template <class T, class Sum, Index Count>
ALWAYS_INLINE void write_vectors(Byte* to, const Vector<Sum>* sums) {
    constexpr Index step = kLanes<Sum> * sizeof(T);
    if constexpr (std::is_same_v<T, Sum>) {
        UNROLLED for (Index i = 0; i < Count; ++i) write(to + i * step, sums[i]);
    } else if constexpr (kIsNarrowInteger<T, Sum>) {
        constexpr Index group = 4 / sizeof(T);
        UNROLLED for (Index i = 0; i < Count; i += group) {
            const Index count = std::min(group, Count - i);
            const auto at = [&](Index v) { return sums[i + v % count]; };
            const Bytes narrow = round_and_narrow<T>(at(0), at(1), at(2), at(3));
            if (count == group)
                write(to + i * step, narrow);
            else
                std::memcpy(to + i * step, &narrow, Count % group * step);
        }
#if defined(__F16C__)
    } else if constexpr (std::is_same_v<Sum, float>) {
        UNROLLED for (Index i = 0; i < Count; ++i) {
            write(to + i * step, X86(cvtps_ph)(sums[i], _MM_FROUND_TO_NEAREST_INT));
        }
    } else if constexpr (std::is_same_v<T, std::int32_t>) {
        UNROLLED for (Index i = 0; i < Count; ++i) {
            const Vector<Sum> number = sums[i] == sums[i] ? sums[i] : 0;
            write(to + i * step, X86(cvtpd_epi32)(X86(min_pd)(number, splat(2147483647.0))));
        }
#endif
    } else {
        Sum lanes[Count * kLanes<Sum>];
        UNROLLED for (Index i = 0; i < Count; ++i) write(lanes + i * kLanes<Sum>, sums[i]);
        _Pragma("GCC unroll 1") for (Index i = 0; i < Count * kLanes<Sum>; ++i) {
            write_element<T>(to + i * sizeof(T), lanes[i]);
        }
    }
}

// Calls visit(T{}) for the T that `type` names, which must be one that Sum can hold.
template <class Sum, class Visit>
auto with_element_type(Type type, Visit visit) {
    if (type == Type{'u', 1}) return visit(std::uint8_t{});
    if (type == Type{'i', 1}) return visit(std::int8_t{});
    if (type == Type{'u', 2}) return visit(std::uint16_t{});
    if (type == Type{'i', 2}) return visit(std::int16_t{});
    if (type == Type{'f', 2}) return visit(Half{});
    if (type == Type{'f', 4}) return visit(float{});
    if constexpr (std::is_same_v<Sum, double>) {
        if (type == Type{'u', 4}) return visit(std::uint32_t{});
        if (type == Type{'i', 4}) return visit(std::int32_t{});
        if (type == Type{'u', 8}) return visit(std::uint64_t{});
        if (type == Type{'i', 8}) return visit(std::int64_t{});
        if (type == Type{'f', 8}) return visit(double{});
    }
    throw std::invalid_argument("only integers of 8 to 64 bits and floats of 16 to 64 are summed");
}

// Calls visit(T{}) for the unsigned T of this size.
template <class Visit>
auto with_unsigned_type(Type type, Visit visit) {
    if (type.bytes == 1) return visit(std::uint8_t{});
    if (type.bytes == 2) return visit(std::uint16_t{});
    if (type.bytes == 4) return visit(std::uint32_t{});
    if (type.bytes == 8) return visit(std::uint64_t{});
    throw std::invalid_argument("labels are integers of 8 to 64 bits");
}
