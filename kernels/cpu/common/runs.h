// A *run* is bytes that each equal the one a fixed distance before.
// A *glance* is 64 bytes, and in its masks bit i stands for byte i.
#pragma once

#include "simd.h"

using Mask = std::uint64_t;
constexpr Index kGlance = 64;

ALWAYS_INLINE Mask equal_bytes(const Byte* here, Index distance) {
    Mask mask = 0;
    UNROLLED for (Index i = 0; i < kGlance; i += kVectorBytes) {
        mask |= zero_bytes(read<Bytes>(here + i) ^ read<Bytes>(here + i - distance)) << i;
    }
    return mask;
}

ALWAYS_INLINE Index run_length(const Byte* here, Index distance, Index most) {
    Index length = 0;
    for (; length + kGlance <= most; length += kGlance) {
        if (const Mask other = ~equal_bytes(here + length, distance)) {
            return length + __builtin_ctzll(other);
        }
    }
    while (length < most && here[length] == here[length - distance]) ++length;
    return length;
}
