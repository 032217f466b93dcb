// Cutting the target of one call into blocks, and filling those.
#pragma once

#include "kernel.h"

// Fills the target, on this thread and up to `threads - 1` others. Any number of threads may call
// at once. A worker's exception is thrown again here, once all have stopped.
// Returns the fast paths that were taken.
PathSet run_kernel(const Kernel& kernel, const Tile& source, const Tile& target, int threads);
