// What the methods of Warp share: walking the rows of a block through the input.
//
// A *position* is in input voxels, as an integer with 32 bits of fraction, so that stepping along a
// row is exact. The centres of a row are listed first, and then sampled in *runs* of those that
// lie inside the input. The rest of the row is fill.
#pragma once

#include "common/elements.h"
#include "common/operations.h"
#include "points.h"

constexpr int kPositionBits = 32;
constexpr Index kVoxel = Index(1) << kPositionBits, kHalfVoxel = kVoxel / 2;

// A point's position is held within this reach, and a NaN lies beyond it.
constexpr Index kFarthest = Index(1) << 61, kNowhere = -2 * kFarthest;

// Moves a position onto a whole or half voxel that is within `snap` of it.
ALWAYS_INLINE Index snapped(Index position, Index snap) {
    const Index past = (position + snap) & (kHalfVoxel - 1);
    return past <= 2 * snap ? position + snap - past : position;
}

ALWAYS_INLINE Triple operator+(Triple a, Triple b) {
    return {a[Z] + b[Z], a[Y] + b[Y], a[X] + b[X]};
}

// One batch of the source tile, addressed by indices in the whole image.
struct Volume {
    const Byte* data;
    Index corner;
    Triple strides, shape, margin;
    Index snap;

    const Byte* at(Index z, Index y, Index x) const {
        return data + (z * strides[Z] + y * strides[Y] + x * strides[X] - corner);
    }
    Index nearest_index(Index position) const {
        return (position + kHalfVoxel + snap) >> kPositionBits;
    }
    const Byte* nearest(Triple p) const {
        return at(nearest_index(p[Z]), nearest_index(p[Y]), nearest_index(p[X]));
    }
    // Between the first voxel's centre and the last one's.
    Index clamped(Triple position, Axis axis) const {
        return std::clamp<Index>(snapped(position[axis], snap), 0, (shape[axis] - 1) * kVoxel);
    }
};

struct Run {
    const Triple* centres;
    Index length;
};

class WarpWorker : public Worker {
  public:
    WarpWorker(const Format& format, const Warp& warp, Scratch& scratch)
        : format_(format),
          warp_(warp),
          centres_(scratch.take<Triple>(kLongestRun)),
          rows_(scratch.take<PointRow>(2)) {}

    void fill(const Tile& source, const Tile& target, const Block& block) final;

  protected:
    virtual void sample(const Volume& volume, const Run& run, Byte* to) = 0;

    double subsample_count() const {
        return double(warp_.subsamples[Z]) * warp_.subsamples[Y] * warp_.subsamples[X];
    }

    // Calls visit(position) for each sub-sample around this centre.
    template <class Visit>
    void for_each_subsample(Triple centre, Visit visit) const {
        const Triple counts = warp_.subsamples;
        for (Index z = 1 - counts[Z]; z < counts[Z]; z += 2) {
            for (Index y = 1 - counts[Y]; y < counts[Y]; y += 2) {
                for (Index x = 1 - counts[X]; x < counts[X]; x += 2) {
                    const auto shift = [&](Axis axis) {
                        return dot((*frame_)[axis].half_steps, {z, y, x});
                    };
                    visit(centre + Triple{shift(Z), shift(Y), shift(X)});
                }
            }
        }
    }

    const Format& format_;
    const Warp& warp_;

  private:
    static Index dot(const Index* row, Triple v) {
        return row[Z] * v[Z] + row[Y] * v[Y] + row[X] * v[X];
    }
    void list_indices(Index z, Index y, Span xs);
    void list_points(const Tile& target, Index z, Index y, Span xs);
    void check_held(const Run& run) const;
    bool is_inside(Index position, Axis axis) const;
    bool is_inside(Triple centre) const {
        return is_inside(centre[Z], Z) & is_inside(centre[Y], Y) & is_inside(centre[X], X);
    }
    void move_onto_edges(Triple& centre) const;
    void fill_row(const Volume& volume, Index length, Byte* to);
    void write_fill(Byte* to, Index voxels) const;

    Triple* centres_;
    PointRow* rows_;
    const Frame* frame_ = nullptr;
    // Where points are given, and the source is only a part of the input, this is that part.
    const std::array<Span, 3>* held_ = nullptr;
};

// For a warp that has a curve.
std::unique_ptr<Worker> make_interpolator(const Format&, const Warp&, Scratch&);
