// The operations of resample_cli/core/operations.py, and the kernel that each is built into.
// These structs borrow Python's arrays, so a kernel copies what it keeps.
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

enum class WarpMethod { nearest, linear, cubic, label };

struct Warp {
    Triple source_shape, shape;
    std::array<Triple, 3> matrix, half_steps;  // [source axis][output axis]
    Triple origin, subsamples;
    Index snap;
    WarpMethod method;
    std::array<Byte, 8> fill;  // one element of the target's type
};

std::unique_ptr<Kernel> make_gather(const Format&, std::array<Picks, 3>);
std::unique_ptr<Kernel> make_separable(const Format&, const Tables<double>&);
// Null, unless these tables halve an image of a type that it has a loop for.
std::unique_ptr<Kernel> make_halve(const Format&, const Tables<double>&);
std::unique_ptr<Kernel> make_vote(const Format&, const Tables<Index>&, std::array<Picks, 3>);
std::unique_ptr<Kernel> make_filter2d(const Format&, const Filter2D&);
std::unique_ptr<Kernel> make_warp(const Format&, const Warp&);
