// The positions of a row of outputs, laid out so that loops over them become vector code.
//
// A *position* is in input voxels, as an integer with 32 bits of fraction, so that stepping along a
// row is exact. Its two halves are kept apart, as a vector holds twice as many of those.
#pragma once

#include "points.h"

constexpr int kPositionBits = 32;
constexpr Index kVoxel = Index(1) << kPositionBits, kHalfVoxel = kVoxel / 2;
// A point's voxel is held within this reach, and that of a NaN lies beyond it.
constexpr std::int32_t kFarthest = 1 << 29, kNowhere = -2 * kFarthest;

// The positions along one axis.
struct AxisPositions {
    alignas(kCacheLine) std::int32_t voxels[kLongestRun];  // Each is a position's floor.
    alignas(kCacheLine) std::uint32_t fractions[kLongestRun];

    Index operator[](Index i) const { return Index(voxels[i]) * kVoxel + fractions[i]; }

    void take_steps(Index first, Index step, Index count) {
        for (Index i = 0; i < count; ++i, first += step) {
            voxels[i] = std::int32_t(std::uint64_t(first) >> kPositionBits);
            fractions[i] = std::uint32_t(first);
        }
    }

    // Takes positions that are in the same units, but are doubles, and rounds them to the nearest.
    void take_doubles(const double* __restrict given, Index count) {
        // Adding this leaves a whole number in the low bits of a double.
        constexpr double kRounder = 0x1.8p52, kLimit = double(kFarthest) * kVoxel;
        const auto low_bits = [](double sum) { return std::uint32_t(read<std::uint64_t>(&sum)); };
        for (Index i = 0; i < count; ++i) {
            const double p = given[i], above = p > -kLimit ? p : -kLimit;
            const double held = p == p ? (above < kLimit ? above : kLimit) : -2 * kLimit;
            const double nearest = held * (1.0 / kVoxel) + kRounder;
            const double rest = (held - (nearest - kRounder) * kVoxel) + kRounder;
            fractions[i] = low_bits(rest);
            // Bit 32 of the rest is set if it is below zero.
            voxels[i] = low_bits(nearest) - (read<std::uint64_t>(&rest) >> kPositionBits & 1);
        }
    }

    // Takes some of another's, each shifted and then moved onto any whole or half voxel that is
    // within `snap` of it.
    void take_snapped(const AxisPositions& from, Span span, Index shift, std::uint32_t snap) {
        const auto low = std::uint32_t(shift + snap), half = std::uint32_t(kHalfVoxel);
        const auto high = std::int32_t((shift + snap) >> kPositionBits);
        const std::int32_t* __restrict their_voxels = from.voxels + span.begin;
        const std::uint32_t* __restrict their_fractions = from.fractions + span.begin;
        for (Index i = 0, count = span.size(); i < count; ++i) {
            const std::uint32_t ahead = their_fractions[i] + low;
            voxels[i] = their_voxels[i] + high + (ahead < low);
            fractions[i] = ahead % half <= 2 * snap ? ahead & half : ahead - snap;
        }
    }

    // Holds the positions between the first voxel's centre and the last one's.
    void clamp(Index length, Index count) {
        const auto last = std::int32_t(length - 1);
        for (Index i = 0; i < count; ++i) {
            fractions[i] = std::uint32_t(voxels[i]) < std::uint32_t(last) ? fractions[i] : 0;
            voxels[i] = std::min(std::max(voxels[i], 0), last);
        }
    }

    Span voxel_span(Index count) const {
        std::int32_t low = voxels[0], high = low;
        for (Index i = 1; i < count; ++i) {
            low = std::min(low, voxels[i]);
            high = std::max(high, voxels[i]);
        }
        return {low, high + 1};
    }
};

using Positions = std::array<AxisPositions, 3>;

// Turns a position's fraction into a number from 0 to 1. Its two halves are converted apart, since
// AVX2 has no instruction that converts unsigned integers of 32 bits.
template <class Sum>
ALWAYS_INLINE Sum share_of_voxel(std::uint32_t fraction) {
    return Sum(std::int32_t(fraction >> 16)) * Sum(0x1p-16) +
           Sum(std::int32_t(fraction & 0xFFFF)) * Sum(0x1p-32);
}
