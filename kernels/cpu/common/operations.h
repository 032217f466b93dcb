// The operations of resample_cli/core/operations.py and points.py, and the kernel that each is
// built into. These structs borrow Python's arrays, so a kernel copies what it keeps.
#pragma once

#include "kernel.h"

// out[o] = the sum over k < count[o] of weights[o * width + k] * in[first[o] + k].
template <class Weight>
struct Table {
    Index source_length, length, width;
    const Index* first;
    const Index* count;
    const Weight* weights;
};

template <class Weight>
using Tables = std::array<Table<Weight>, 3>;

// out[o] = in[indices[o]].
struct Picks {
    Index source_length;
    std::vector<Index> indices;
};

struct Filter2D {
    Triple shape;
    Triple taps, up, down, pad;  // only Y and X count
    const double* weights;       // [y, x]
};

// TapPolynomials of resample_cli/core/tap_polynomials.py, as a table with a column for each tap.
struct TapPolynomials {
    enum Row { kAtStart, kAtEnd, kBendsByT, kFirstCoefficient };

    Index taps = 0;
    std::vector<double> table;

    Index rows() const { return Index(table.size()) / taps; }
    double at(Index row, Index tap) const { return table[row * taps + tap]; }
};

// For one source axis of one item of a Warp. The first three of each are by output axis.
struct FrameRow {
    Index matrix[4], half_steps[3];
};
using Frame = std::array<FrameRow, 3>;

// With a curve it sums, with label bits it votes, and with neither it copies the nearest voxel.
struct Warp {
    Triple source_shape, margin, shape;
    std::vector<Frame> frames;
    Triple subsamples;
    Index snap;
    std::array<Byte, 8> fill;  // It holds one element of the target's type.
    bool holds_edges, has_points;
    int label_bits;
    TapPolynomials curve;
};

// One item of a Displace.
struct Move {
    double to_grid[3][4], base[3][4], mix[3][3], low[3], high[3];
};

struct Displace {
    Triple source_shape;
    std::vector<Move> moves;
    int degree;
    bool fills_outside;
};

std::unique_ptr<Kernel> make_gather(const Format&, std::array<Picks, 3>);
std::unique_ptr<Kernel> make_separable(const Format&, const Tables<double>&);
std::unique_ptr<Kernel> make_largest(const Format&, const Tables<double>&);
std::unique_ptr<Kernel> make_vote(const Format&, const Tables<Index>&, std::array<Picks, 3>);
std::unique_ptr<Kernel> make_filter2d(const Format&, const Filter2D&);
std::unique_ptr<Kernel> make_warp(const Format&, const Warp&);
std::unique_ptr<Kernel> make_displace(const Format&, const Displace&);
