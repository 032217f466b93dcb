// Reading the voxels around the positions of a run.
#pragma once

#include "centres.h"

// One batch of the source tile, addressed by indices in the whole image.
struct Volume {
    const Byte* data;
    Index corner;
    Triple strides, shape, margin;
    std::array<Span, 3> held;

    const Byte* at(Index z, Index y, Index x) const {
        return data + (z * strides[Z] + y * strides[Y] + x * strides[X] - corner);
    }
};

// The eight voxels around each position of a run, with the upper Z, Y and X as bits 4, 2 and 1 of
// their number. An upper one that has no weight may be any voxel.
template <class T>
class Corners {
  public:
    alignas(kCacheLine) T values[8][kLongestRun];

    // The positions are clamped. `skip` is the bytes from a voxel's start to the sample.
    __attribute__((noinline)) void read_around(const Volume volume, const Positions& __restrict at,
                                               Index count, Index skip) __restrict {
        find_inner_offsets(volume, at, count);
        const Index z = volume.held[Z].size() > 1 ? volume.strides[Z] : 0, y = volume.strides[Y];
        for (Index i = 0; i < count; ++i) {
            if (__builtin_expect(offsets_[i] < 0, false)) {
                read_one_by_one(volume, at, i, skip);
                continue;
            }
            UNROLLED for (int n = 0; n < 4; ++n) {
                const Byte* pair = volume.data + offsets_[i] + (n >> 1) * z + (n & 1) * y;
                std::memcpy(pairs_[n] + 2 * i, pair, 2 * sizeof(T));
            }
        }
        for (int n = 0; n < 4; ++n) {
            for (Index i = 0; i < count; ++i) {
                values[2 * n][i] = pairs_[n][2 * i];
                values[2 * n + 1][i] = pairs_[n][2 * i + 1];
            }
        }
    }

  private:
    // Where all corners lie in a tile of grey voxels, those along x are read as one. The other
    // positions get an offset of -1.
    ALWAYS_INLINE void find_inner_offsets(const Volume& volume, const Positions& at, Index count) {
        Index reach = 0;
        for (Axis axis : {Z, Y, X})
            reach += volume.held[axis].size() * std::abs(volume.strides[axis]);
        const bool has_pairs = volume.strides[X] == sizeof(T) && reach < Index(1) << 31;
        std::uint32_t starts[3], rooms[3], strides[3];
        for (Axis axis : {Z, Y, X}) {
            starts[axis] = volume.held[axis].begin;
            rooms[axis] = has_pairs ? std::max<Index>(volume.held[axis].size() - 1, axis == Z) : 0;
            strides[axis] = volume.strides[axis];
        }
        for (Index i = 0; i < count; ++i) {
            std::uint32_t offset = 0, outside = 0;
            UNROLLED for (Axis axis : {Z, Y, X}) {
                const std::uint32_t index = at[axis].voxels[i] - starts[axis];
                offset += index * strides[axis];
                outside |= -std::uint32_t(index >= rooms[axis]);
            }
            offsets_[i] = std::int32_t(offset | outside);
        }
    }

    ALWAYS_INLINE void read_one_by_one(const Volume& volume, const Positions& at, Index i,
                                       Index skip) {
        const auto step = [&](Axis axis) {
            return -Index(at[axis].fractions[i] != 0) & volume.strides[axis];
        };
        const Index z = step(Z), y = step(Y), x = step(X);
        const Byte* lowest = volume.at(at[Z].voxels[i], at[Y].voxels[i], at[X].voxels[i]) + skip;
        UNROLLED for (int n = 0; n < 8; ++n) {
            pairs_[n / 2][2 * i + n % 2] =
                read<T>(lowest + (n >> 2) * z + (n >> 1 & 1) * y + (n & 1) * x);
        }
    }

    alignas(kCacheLine) T pairs_[4][2 * kLongestRun];
    alignas(kCacheLine) std::int32_t offsets_[kLongestRun];
};
