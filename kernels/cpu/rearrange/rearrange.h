// Copying an array to one of the same shape and other strides, which flips and transposes it.
#pragma once

#include "common/kernel.h"

// Strides are in bytes, and may be negative.
struct CopiedAxis {
    Index length, source_stride, target_stride;
};

// `unit` is the bytes of one item. The target's axes go from its slowest to its fastest. The arrays
// do not overlap, and are not empty.
void rearrange(const Byte* source, Byte* target, Index unit, std::vector<CopiedAxis> axes,
               int threads);
