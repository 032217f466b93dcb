// The fast paths: shortcuts for special cases, each of which a general path could also do.
//
// Code asks `takes(path)` last, once it knows that the path applies. A caller can thus turn a path
// off to measure its gain (benchmarks/cpu_paths.py), and learn which paths a call took.
//
// Beside each path stands its *gain*: how much longer the job that suits it best takes without it,
// on AMD Zen 3. A second figure is for an Intel Xeon. A path that never gains 15% is deleted.
#pragma once

#include <cstdint>

// clang-format off
#define FOR_EACH_FAST_PATH(visit) \
    visit(shuffled_copies) visit(whole_row_copies) visit(repeated_rows) visit(streamed_copies) \
    visit(halving) visit(shuffled_sums) visit(shared_windows) visit(x_in_place) \
    visit(paired_rows) visit(skipped_rows) visit(rows_in_rounds) visit(streamed_sums) \
    visit(paired_taps) visit(filter_in_place) visit(grey_piles) visit(uncontested_labels) \
    visit(majority_labels) visit(linear_points) visit(grey_points) visit(points_on_nodes) \
    visit(majority_points)
// clang-format on

enum class FastPath {
#define AS_ENUMERATOR(name) name,
    FOR_EACH_FAST_PATH(AS_ENUMERATOR)
#undef AS_ENUMERATOR
};

// Bit i stands for the path whose number is i.
using PathSet = std::uint64_t;

struct PathLog {
    PathSet forbidden = 0, taken = 0;
};

// It is reset whenever this thread starts to build a kernel, or to work on a call of one.
inline thread_local PathLog path_log;

inline bool takes(FastPath path) {
    PathLog& log = path_log;
    const PathSet bit = PathSet(1) << int(path) & ~log.forbidden;
    log.taken |= bit;
    return bit != 0;
}
