// Copies picked voxels, of any size, along a row.
//
// A *group* is one vector of output bytes, counted from the start of the whole row; the last one
// moves back to end with the row. It is the OR of `depth` shuffles, each of its own windows of the
// input row. Groups that cross the edge of a tile give way to copies voxel by voxel.
#pragma once

#include "operations.h"
#include "simd.h"

class RowGather {
  public:
    RowGather(Picks picks, Index voxel_bytes);

    // How to fill some outputs while reading nothing outside `readable`.
    struct Route {
        Span outputs, readable;
        Span groups;
        Span shuffled;  // the outputs that those groups fill completely
    };
    Route route(Span outputs, Span readable) const;

    // `from` points at readable.begin and `to` at outputs.begin.
    void copy(const Route& route, const Byte* from, Byte* to) const;

  private:
    struct Step {
        Bytes picks;
    };

    void compile(Index source_bytes);
    Index group_start(Index group) const {
        return std::min(group * kVectorBytes, row_bytes_ - kVectorBytes);
    }
    template <Index Depth>
    void copy_groups(const Route& route, const Byte* from, Byte* to) const;
    void copy_voxels(const Route& route, Span outputs, const Byte* from, Byte* to) const;

    std::vector<Index> indices_;
    Index voxel_bytes_, row_bytes_;
    bool is_run_ = true;  // of consecutive inputs
    Index depth_ = 0;
    std::vector<Span> reach_;  // the input bytes that each group reads
    std::vector<WindowStarts> windows_;
    std::vector<Step> steps_;
};
