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
// Weights are [x][y], with y padded to whole Quads. With SEPARABLE they are one such column and
// then a row; a thread sums along x first, and applies the column once. Block z counts planes.

using Quad = Pack<Sum, 4>;

constexpr int WEIGHT_QUADS = (TAPS_Y + 3) / 4;

__device__ inline int stage_slot(u32 element) {
    return element % DECKS * DECK_LENGTH + element / DECKS;
}

// Padding can put a block any distance from the box. Past 2^30, farther makes no difference.
__device__ inline int near_box(i64 index) { return int(min(max(index, -(1ll << 30)), 1ll << 30)); }

using Stage = Quad[INPUT_QUADS][DECKS * DECK_LENGTH];

// `top` and `left` are where the stage starts in the source's box, and may lie outside it. A warp
// loads PIECES_AHEAD *pieces* at once: four rows by 32 * CHUNKS elements, at fixed offsets.
__device__ void fill_stage(Stage& stage, const char* plane, const Box& in, int top, int left) {
    constexpr u32 WARPS = THREADS / 32, ABREAST = (INPUT_ELEMENTS - 1) / (32 * CHUNKS) + 1;
    constexpr u32 PIECES = INPUT_QUADS * ABREAST;
    const u32 lane = threadIdx.x % 32;
#pragma unroll 1
    for (u32 done = threadIdx.x / 32; done < PIECES; done += WARPS * PIECES_AHEAD) {
        Loaded values[PIECES_AHEAD][CHUNKS][4];
#pragma unroll
        for (int i = 0; i < PIECES_AHEAD; ++i) {
            const u32 piece = done + i * WARPS;
            const int y = top + piece / ABREAST * 4, element = piece % ABREAST * 32 * CHUNKS + lane;
            const char* row = plane + y * in.y_stride + i64(left + element) * i64(sizeof(Source));
#pragma unroll
            for (int r = 0; r < 4; ++r, row = opaque(row + in.y_stride)) {
                const int length = piece < PIECES && within(y + r, in.ny) ? in.nx * SAMPLES : 0;
#pragma unroll
                for (int c = 0; c < CHUNKS; ++c) {
                    const int x = element + 32 * c;
                    const bool is_read = x < INPUT_ELEMENTS && within(left + x, length);
                    values[i][c][r] = is_read ? load((const Source*)row + 32 * c) : Loaded();
                }
            }
        }
#pragma unroll
        for (int i = 0; i < PIECES_AHEAD; ++i) {
            const u32 piece = done + i * WARPS, element = piece % ABREAST * 32 * CHUNKS + lane;
            Quad* slot = stage[min(piece, PIECES - 1) / ABREAST] + stage_slot(element);
#pragma unroll
            for (int c = 0; c < CHUNKS; ++c) {
                Quad quad;
#pragma unroll
                for (int r = 0; r < 4; ++r) quad.at[r] = widen<Sum>(values[i][c][r]);
                if (piece < PIECES && element + 32 * c < INPUT_ELEMENTS) {
                    slot[32 / DECKS * c] = quad;
                }
            }
        }
    }
}

using Rows = Quad[INPUT_QUADS];  // one column of the stage

__device__ inline void add_product(Sum& sum, Sum weight, Sum value) {
    if (!HAS_ZEROS || weight != 0) sum = fused(weight, value, sum);
}

__device__ void add_column(Sum (&sums)[ROWS], const Rows& values, const Quad* column) {
    Quad weights[WEIGHT_QUADS];
#pragma unroll
    for (int i = 0; i < WEIGHT_QUADS; ++i) weights[i] = column[i];
#pragma unroll
    for (int k = 0; k < TAPS_Y; ++k) {
#pragma unroll
        for (int r = 0; r < ROWS; ++r) {
            const int position = r * DOWN_Y + k + PHASE_Y, row = position / UP_Y;
            if (position % UP_Y != 0) continue;
            add_product(sums[r], weights[k / 4].at[k % 4], values[row / 4].at[row % 4]);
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
    Rows along_x = {};
#pragma unroll 2
    for (int k = column * UP_X - position; k < TAPS_X; k += UP_X, ++column) {
        const int slot = stage_slot(column * SAMPLES + element % SAMPLES);
        Rows values;
#pragma unroll
        for (int i = 0; i < INPUT_QUADS; ++i) values[i] = stage[i][slot];
        if constexpr (SEPARABLE) {
            const Sum weight = ((const Sum*)(weights + WEIGHT_QUADS))[k];
#pragma unroll
            for (int i = 0; i < 4 * INPUT_QUADS; ++i) {
                add_product(along_x[i / 4].at[i % 4], weight, values[i / 4].at[i % 4]);
            }
        } else {
            add_column(sums, values, weights + k * WEIGHT_QUADS);
        }
    }
    if constexpr (SEPARABLE) add_column(sums, along_x, weights);

    const int y = first_y - out.y0;
    target += out.row(block.batch, block.z, 0) + y * out.y_stride + i64(element) * sizeof(Target);
    const auto store_rows = [&](bool checks_rows) {
#pragma unroll
        for (int r = 0; r < ROWS; ++r, target = opaque(target + out.y_stride)) {
            if (checks_rows && !within(y + r, out.ny)) continue;
            store<false>((Target*)target, narrow<Target>(sums[r]));  // streaming slows odd rows
        }
    };
    if (y >= 0 && y + ROWS <= out.ny) store_rows(false);
    else store_rows(true);
}
