// Spreading the blocks of one call over threads.
#pragma once

#include <functional>

#include "kernel.h"

// Calls work(number) for each number under `count`, on up to that many threads. It must not throw.
void for_each_in_parallel(Index count, int threads, const std::function<void(Index)>& work);

// Fills the target, on this thread and up to `threads - 1` others. Any number of threads may call
// at once. A worker's exception is thrown again here, once all have stopped.
// Returns the fast paths that were taken.
PathSet run_kernel(const Kernel& kernel, const Tile& source, const Tile& target, int threads);
