// Deflate for voxels. It looks for a match only in the voxel before, in the row above, and in a
// whole plane that repeats the last. Scans seldom repeat themselves elsewhere, so it needs no
// hash table, and compares 64 bytes at a time.
#pragma once

#include <optional>

#include "common/kernel.h"

// In bytes. They decide only how well the data is packed: any data comes back whole.
struct Strides {
    Index voxel, row, plane;
};

// Writes blocks that end on a whole byte, none of them marked last, and returns their size, or
// nothing if they do not fit. If `bytes` are at most one plane, they may match those before them.
std::optional<Index> deflate_planes(const Byte* source, Span bytes, Strides strides, Byte* target,
                                    Index capacity);
