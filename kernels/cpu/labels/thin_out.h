// The first step in listing an image's labels, which lie in runs and recur.
#pragma once

#include "common/kernel.h"

// Copies every distinct voxel at least once, and few twice. Lengths are in bytes, and `target` is
// as long as `source`. Returns the number of voxels copied.
Index thin_out(const Byte* source, Index length, Index voxel_bytes, Byte* target);
