// What the operations share.
//
// An array is [batch, z, y, x, sample]. A *voxel* is one (z, y, x) with all its samples, an
// *element* is one sample, and a *row* is the contiguous voxels of one (batch, z, y).
// Every index counts from the corner of the whole image; only Tile knows where a tile starts.
//
// A Kernel is built once for a job and never changes. Each call cuts its target into Blocks, and
// each thread makes a Worker, which owns that thread's scratch memory and fills blocks.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <vector>

#include "fast_paths.h"

using Index = std::int64_t;
using Byte = unsigned char;
using Triple = std::array<Index, 3>;
enum Axis { Z, Y, X };

constexpr Index kCacheLine = 64;
// Hardware prefetchers lose track of loops that hop between rows, so those ask this far ahead.
constexpr Index kRowsAhead = 8;
// This is 2^64 over the golden ratio. The top bits of a product with it make a good hash.
constexpr std::uint64_t kHashFactor = 0x9E3779B97F4A7C15;

constexpr Index floor_div(Index a, Index b) {
    return a / b - (a % b < 0);
}
constexpr Index ceil_div(Index a, Index b) {
    return -floor_div(-a, b);
}
constexpr Index round_up(Index a, Index unit) {
    return ceil_div(a, unit) * unit;
}
constexpr Index power_of_two_from(Index least) {
    Index power = 1;
    while (power < least) power *= 2;
    return power;
}

struct Span {
    Index begin = 0, end = 0;

    Index size() const { return end - begin; }
    bool holds(Span other) const { return begin <= other.begin && other.end <= end; }
    bool operator==(Span other) const { return begin == other.begin && end == other.end; }
    Span operator&(Span other) const {
        return {std::max(begin, other.begin), std::min(end, other.end)};
    }
};

struct Type {
    char kind;  // NumPy's: 'i', 'u' or 'f'
    Index bytes;

    bool operator==(Type other) const { return kind == other.kind && bytes == other.bytes; }
    bool operator!=(Type other) const { return !(*this == other); }
};

struct Format {
    Type source, sum, target;
    Index samples;
};

// Rows by their y, in a tile or in a ring whose length is a power of two.
struct Rows {
    Byte* data;
    Index stride;
    Index origin = 0;
    Index mask = -1;
    Index ahead = 0;       // how many bytes on to prefetch; 0 for scratch, which is in cache
    bool streams = false;  // as in Tile
    // If this is set, y is a place in this list of rows, which has kRowsAhead more at its end.
    const Index* used = nullptr;

    Byte* operator[](Index y) const {
        return data + (((used ? used[y] : y) - origin) & mask) * stride;
    }
    Index ahead_of(Index y) const {
        return used ? (used[y + kRowsAhead] - used[y]) * stride : ahead;
    }
};

// What a call gives the operations on points: Place of resample_cli/backends/base.py.
struct Given {
    Index first_item = 0, item_step = 0;
    const Byte* points = nullptr;  // If there are none, a voxel's point is its own index.
    Index axes = 0, axis_stride = 0, coordinate_bytes = 0;
    Triple strides{};

    Index item(Index batch) const { return first_item + batch * item_step; }
};

struct Tile {
    Byte* data;
    Index batches, batch_stride;
    std::array<Span, 3> box;
    Triple strides;  // in bytes, like every stride here
    // If this is set, stores may bypass the cache, which saves reading the target before it is
    // overwritten. That suits a target so large that it would leave the cache anyway.
    bool streams = false;
    Given given{};  // Only a target has this.

    Byte* at(Index batch, Index z, Index y, Index x) const {
        return data + batch * batch_stride + (z - box[Z].begin) * strides[Z] +
               (y - box[Y].begin) * strides[Y] + (x - box[X].begin) * strides[X];
    }
    Rows rows(Index batch, Index z, Index x) const {
        return {at(batch, z, box[Y].begin, x), strides[Y], box[Y].begin, -1,
                kRowsAhead * strides[Y],       streams};
    }
};

struct Block {
    Index batch;
    Span z, y, x;
    Index batches = 1;  // It spans this many from `batch` on.
};

// Workers take all their buffers from here as they are built, so one trial gives the true need.
class Scratch {
  public:
    template <class T>
    T* take(Index count) {
        const Index bytes = count * Index(sizeof(T));
        buffers_.emplace_back();
        buffers_.back().reset(::operator new(bytes, std::align_val_t(kCacheLine)));
        bytes_ += bytes + 2 * kCacheLine;
        return static_cast<T*>(buffers_.back().get());
    }

    // Each row has a cache line to spare at both ends. An odd stride, in lines, keeps the rows
    // from competing for the same cache sets.
    Rows take_rows(Index count, Index row_bytes) {
        const Index stride = ((ceil_div(row_bytes, kCacheLine) + 2) | 1) * kCacheLine;
        return {take<Byte>(count * stride + kCacheLine) + kCacheLine, stride};
    }

    Index bytes() const { return bytes_; }

  private:
    struct Free {
        void operator()(void* p) const { ::operator delete(p, std::align_val_t(kCacheLine)); }
    };
    std::vector<std::unique_ptr<void, Free>> buffers_;
    Index bytes_ = 0;
};

struct Worker {
    virtual ~Worker() = default;
    virtual void fill(const Tile& source, const Tile& target, const Block& block) = 0;
};

struct Kernel {
    virtual ~Kernel() = default;
    virtual std::unique_ptr<Worker> make_worker(Scratch& scratch) const = 0;

    // The largest block. Along x, blocks lie in *strips* that start at multiples of this width.
    Triple block_shape{};
    Index block_batches = 1;
    // A rough cost, which decides how many threads a call is worth.
    double cycles_per_voxel = 1;
    // The fast paths that this kernel may not take, and those that it chose as it was built.
    PathLog paths;
};

// The width of equal strips, of about `widest` at most, that cover `length`.
constexpr Index strip_width(Index length, Index widest, Index unit) {
    return round_up(ceil_div(length, ceil_div(length, std::max<Index>(widest, 1))), unit);
}
