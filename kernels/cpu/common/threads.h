// Spreading work over threads. Any number of threads may call these at once.
#pragma once

#include <functional>

#include "kernel.h"

// Calls work() here, and on as many of `threads - 1` others as come free before that returns. So
// each call must go on until nothing is left to do. It must not throw.
void run_on_threads(int threads, const std::function<void()>& work);

// Calls work(number) for each number under `count`, on up to that many threads. It must not throw.
void for_each_in_parallel(Index count, int threads, const std::function<void(Index)>& work);
