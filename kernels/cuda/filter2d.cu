// Filter2D: out[o] = the sum over k of weights[k] * spread[o * down + k - pad], on every plane.
//
// A block stages the inputs of THREADS elements by ROWS rows of output in shared memory, with
// zeros outside the box. A thread owns one column. It loops over the filter's columns that meet
// an input, so any factor along x costs nothing more, and stores need no alignment. Along y a
// block starts where the phases do, so which weight joins which row to which output is known at
// compile time: code grows with the filter's height, not its area.
//
// The stage is [group of four input rows][element]. When decimating, elements are dealt into
// DECKS decks, so that neighbouring threads read neighbouring entries.
//
// Weights are [x][y], with y padded to whole Quads. Block z counts planes.

using Quad = Pack<Sum, 4>;

constexpr int WEIGHT_QUADS = (TAPS_Y + 3) / 4;

__device__ inline int stage_slot(u32 element) {
    return element % DECKS * DECK_LENGTH + element / DECKS;
}

// Padding can put a block any distance from the box. Past 2^30, farther makes no difference.
__device__ inline int near_box(i64 index) { return int(min(max(index, -(1ll << 30)), 1ll << 30)); }

using Stage = Quad[INPUT_QUADS][DECKS * DECK_LENGTH];

// `row` and `element` are where the stage starts in the source's box, and may lie outside it.
__device__ void fill_stage(Stage& stage, const char* plane, const Box& in, int row, int element) {
    constexpr int ENTRIES = INPUT_QUADS * INPUT_ELEMENTS;
#pragma unroll 1
    for (u32 done = threadIdx.x; done < ENTRIES; done += THREADS * QUADS_AHEAD) {
        Loaded values[QUADS_AHEAD][4];
#pragma unroll
        for (int i = 0; i < QUADS_AHEAD; ++i) {
            const u32 entry = done + i * THREADS;
            const int y = row + entry / INPUT_ELEMENTS * 4, x = element + entry % INPUT_ELEMENTS;
            const bool is_read = entry < ENTRIES && within(x, in.nx * SAMPLES);
            const char* address = plane + y * in.y_stride + i64(x) * i64(sizeof(Source));
#pragma unroll
            for (int r = 0; r < 4; ++r, address = opaque(address + in.y_stride)) {
                const bool is_inside = is_read && within(y + r, in.ny);
                values[i][r] = is_inside ? load((const Source*)address) : Loaded();
            }
        }
#pragma unroll
        for (int i = 0; i < QUADS_AHEAD; ++i) {
            const u32 entry = done + i * THREADS;
            Quad quad;
#pragma unroll
            for (int r = 0; r < 4; ++r) quad.at[r] = widen<Sum>(values[i][r]);
            const int slot = stage_slot(entry % INPUT_ELEMENTS);
            if (entry < ENTRIES) stage[entry / INPUT_ELEMENTS][slot] = quad;
        }
    }
}

__device__ void add_column(Sum (&sums)[ROWS], const Stage& stage, int slot, const Quad* column) {
    Quad weights[WEIGHT_QUADS], values[INPUT_QUADS];
#pragma unroll
    for (int i = 0; i < WEIGHT_QUADS; ++i) weights[i] = column[i];
#pragma unroll
    for (int i = 0; i < INPUT_QUADS; ++i) values[i] = stage[i][slot];
#pragma unroll
    for (int k = 0; k < TAPS_Y; ++k) {
        const Sum weight = weights[k / 4].at[k % 4];
#pragma unroll
        for (int r = 0; r < ROWS; ++r) {
            const int position = r * DOWN_Y + k + PHASE_Y, row = position / UP_Y;
            if (position % UP_Y != 0) continue;
            const Sum value = values[row / 4].at[row % 4];
            if constexpr (HAS_ZEROS) {
                add_tap(sums[r], weight, value);
            } else {
                sums[r] = fused(weight, value, sums[r]);
            }
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
filter2d(const char* __restrict__ source, char* __restrict__ target, const Job job,
         const Quad* __restrict__ weights, i64 pad_y, i64 pad_x) {
    __shared__ Stage stage;
    const Box &in = job.source, &out = job.target;
    const Block block = job.block();

    const int first_y = out.y0 - out.y0 % PERIOD_Y + block.y * ROWS;
    const i64 first_row = (i64(first_y) * DOWN_Y - pad_y - PHASE_Y) / UP_Y;  // divides exactly
    const u32 first_x = block.x * THREADS / SAMPLES;
    const i64 first_position = i64(out.x0 + first_x) * DOWN_X - pad_x;
    const i64 first_column = ceil_div(first_position, UP_X);
    fill_stage(stage, source + in.row(block.batch, out.z0 + block.z - in.z0, 0), in,
               near_box(first_row - in.y0), near_box((first_column - in.x0) * SAMPLES));
    __syncthreads();

    const u32 element = block.x * THREADS + threadIdx.x;
    if (element >= out.nx * SAMPLES) return;
    // Of this output's first weight, from the stage's first input. It is over -UP_X.
    const int position =
        int(element / SAMPLES - first_x) * DOWN_X - int(first_column * UP_X - first_position);
    int column = u32(position + UP_X - 1) / UP_X;
    Sum sums[ROWS] = {};
#pragma unroll 1
    for (int k = column * UP_X - position; k < TAPS_X; k += UP_X, ++column) {
        const int slot = stage_slot(column * SAMPLES + element % SAMPLES);
        add_column(sums, stage, slot, weights + k * WEIGHT_QUADS);
    }

    const int y = first_y - out.y0;
    target += out.row(block.batch, block.z, 0) + y * out.y_stride + i64(element) * sizeof(Target);
#pragma unroll
    for (int r = 0; r < ROWS; ++r, target = opaque(target + out.y_stride)) {
        if (within(y + r, out.ny)) *(Target*)target = narrow<Target>(sums[r]);
    }
}
