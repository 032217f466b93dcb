// What the methods of Warp share: walking the rows of a block through the input.
//
// The centres of a row are listed first, and then sampled in *runs* of those that lie inside the
// input. The rest of the row is fill. A run is taken in a few passes, so that all but the reading
// of voxels is vector code.
#pragma once

#include "common/elements.h"
#include "common/operations.h"
#include "corners.h"

class WarpWorker : public Worker {
  public:
    WarpWorker(const Format& format, const Warp& warp, Scratch& scratch)
        : format_(format),
          warp_(warp),
          lists_(scratch.take<Positions>(2)),
          rows_(scratch.take<PointRow>(1)) {}

    void fill(const Tile& source, const Tile& target, const Block& block) final;

  protected:
    // The run is a span of the row's centres.
    virtual void sample(const Volume& volume, Span run, Byte* to) = 0;

    // The run's centres, shifted and snapped, and counted from 0. The next call overwrites them.
    Positions& positions_of(Span run, Triple shift = {});

    double subsample_count() const {
        return double(warp_.subsamples[Z]) * warp_.subsamples[Y] * warp_.subsamples[X];
    }

    // Calls visit(shift) with the way from a centre to each of its sub-samples.
    template <class Visit>
    void for_each_subsample(Visit visit) const {
        const Triple counts = warp_.subsamples;
        for (Index z = 1 - counts[Z]; z < counts[Z]; z += 2) {
            for (Index y = 1 - counts[Y]; y < counts[Y]; y += 2) {
                for (Index x = 1 - counts[X]; x < counts[X]; x += 2) {
                    const auto shift = [&](Axis axis) {
                        return dot((*frame_)[axis].half_steps, {z, y, x});
                    };
                    visit(Triple{shift(Z), shift(Y), shift(X)});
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
    void list_centres(const PointRow* points, Index z, Index y, Span xs);
    void mark_outside(Index length, Byte* __restrict is_outside);
    void fill_row(const Volume& volume, Index length, Byte* to);
    void write_fill(Byte* to, Index voxels) const;

    Positions* lists_;  // The first has the row's centres, and the second is for positions_of.
    PointRow* rows_;
    const Frame* frame_ = nullptr;
    // Where points are given, and the source is only a part of the input, this is that part.
    const std::array<Span, 3>* held_ = nullptr;
};

// The first is for a warp that has a curve, and the second for any other.
std::unique_ptr<Worker> make_interpolator(const Format&, const Warp&, Scratch&);
std::unique_ptr<Worker> make_picker(const Format&, const Warp&, Scratch&);
