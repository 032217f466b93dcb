// The points of a row of the target, for the operations that take them.
#pragma once

#include <stdexcept>

#include "common/simd.h"

// No block of such an operation is wider than this.
constexpr Index kLongestRun = 256;

// The points of one row, as a list for each axis, so that loops over them become vector code.
struct PointRow {
    alignas(kCacheLine) double along[3][kLongestRun];

    // Takes those that the call gives these voxels, or else their own indices.
    void take(const Tile& target, Index z, Index y, Span xs) {
        const Given& given = target.given;
        if (!given.points) {
            std::fill_n(along[Z], xs.size(), double(z));
            std::fill_n(along[Y], xs.size(), double(y));
            for (Index x = 0; x < xs.size(); ++x) along[X][x] = double(xs.begin + x);
            return;
        }
        const Triple index{z, y, xs.begin};
        const Byte* from = given.points;
        for (Axis axis : {Z, Y, X})
            from += (index[axis] - target.box[axis].begin) * given.strides[axis];
        if (given.axes == 2) std::fill_n(along[Z], xs.size(), 0.0);
        const auto copy = given.coordinate_bytes == 4 ? widen<float> : widen<double>;
        for (Index axis = 3 - given.axes; axis < 3; ++axis, from += given.axis_stride) {
            copy(from, given.strides[X], xs.size(), along[axis]);
        }
    }

    // Gives one row of a matrix times (z, y, x, 1), for each of the first `count` points.
    void times(const double (&row)[4], Index count, double* __restrict to) const {
        const double by_z = row[Z], by_y = row[Y], by_x = row[X], offset = row[3];
        for (Index i = 0; i < count; ++i) {
            const double partial =
                multiply_add(by_y, along[Y][i], multiply_add(by_z, along[Z][i], offset));
            to[i] = multiply_add(by_x, along[X][i], partial);
        }
    }

  private:
    template <class T>
    static void widen(const Byte* from, Index stride, Index count, double* __restrict to) {
        for (Index i = 0; i < count; ++i) to[i] = read<T>(from + i * stride);
    }
};

[[noreturn]] inline void throw_missing_inputs() {
    throw std::logic_error("a tile lacks inputs that its points draw on");
}
