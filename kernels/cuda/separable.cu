// Separable: apply tap tables along y, then x, then z, reading and writing memory once.
//
// A *strip* is four output rows that start at a multiple of 4 in the image. A warp owns a piece
// of a strip, 32 * COLUMNS elements wide, and marches along z. For each input plane:
//   y  Lanes read Y_TAPS input rows, CHUNKS * 32 elements of each, into the strip's four sums, and
//      leave those in the warp's line of shared memory.
//   x  Each lane sums X_TAPS entries of the line for each of its COLUMNS outputs.
//   z  The results enter a ring of the last Z_TAPS planes in registers, which outputs are summed
//      from. With KEEPS_Z, the table along z is the identity, and is not read.
// Lanes are always consecutive elements, so no row needs to be aligned. Warps never wait for
// each other.
//
// Every table has a window of fixed length for each output (along y, each strip): its start, and
// weights padded with zeros. Starts never fall along x and z. Windows may reach past the source's
// box, but only with weights of zero, or for rows outside the target's.

using Quad = Pack<Sum, 4>;

constexpr int WARPS = THREADS / 32;
constexpr bool TESTS_FIRST = MAY_BE_NAN && X_TAPS + Y_TAPS < LONG_SUM;

// What a warp needs to know of x. It is the same for every strip and plane.
struct Columns {
    int first_input;      // the element of the source's row that this lane reads first
    bool reads[CHUNKS];   // whether the one 32 * chunk further on is needed, and in the box
    int slots[COLUMNS];   // where each output's window starts in the line
    Sum weights[COLUMNS][X_TAPS];

    __device__ Columns(const Job& job, int first_element, int lane, const int* starts,
                       const Sum* all_weights, int x_length) {
        const Box &in = job.source, &out = job.target;
        const int last_element = min(first_element + 32 * COLUMNS, out.nx * SAMPLES) - 1;
        const int line_start = starts[out.x0 + first_element / SAMPLES];
        const int line_end = starts[out.x0 + last_element / SAMPLES] + X_TAPS;
        first_input = (line_start - in.x0) * SAMPLES + lane;
        const int input_end = min(line_end - in.x0, in.nx) * SAMPLES;
#pragma unroll
        for (int c = 0; c < CHUNKS; ++c) reads[c] = within(first_input + 32 * c, max(input_end, 0));
#pragma unroll
        for (int c = 0; c < COLUMNS; ++c) {
            const u32 element = min(first_element + lane + 32 * c, last_element);
            const int x = out.x0 + element / SAMPLES;
            slots[c] = (starts[x] - line_start) * SAMPLES + element % SAMPLES;
#pragma unroll
            for (int k = 0; k < X_TAPS; ++k) weights[c][k] = all_weights[i64(k) * x_length + x];
        }
    }
};

template <bool TESTS>
__device__ void sum_along_y(const char* plane, const Box& in, const Columns& columns, int first_row,
                            const Quad* weights, Quad* lane_line) {
    Quad sums[CHUNKS] = {};
    plane = opaque(plane + i64(columns.first_input) * i64(sizeof(Source)));
#pragma unroll 1
    for (int done = 0; done < Y_TAPS; done += ROWS_AHEAD) {
        Loaded values[ROWS_AHEAD][CHUNKS];
#pragma unroll
        for (int k = 0; k < ROWS_AHEAD; ++k) {
            const u32 y = clamp(first_row + done + k, 0, in.ny - 1);
            const Source* row = opaque((const Source*)(plane + y * in.y_stride));
#pragma unroll
            for (int c = 0; c < CHUNKS; ++c) {
                values[k][c] = columns.reads[c] ? load(row + 32 * c) : Loaded();
            }
        }
#pragma unroll
        for (int k = 0; k < ROWS_AHEAD; ++k) {
            const Quad weight = weights[done + k];
#pragma unroll
            for (int r = 0; r < 4; ++r) {
#pragma unroll
                for (int c = 0; c < CHUNKS; ++c) {
                    add_input<TESTS>(sums[c].at[r], weight.at[r], values[k][c]);
                }
            }
        }
    }
    __syncwarp();
#pragma unroll
    for (int c = 0; c < CHUNKS; ++c) lane_line[32 * c] = sums[c];
    __syncwarp();
}

template <bool TESTS>
__device__ void sum_along_x(const Quad* line, const Columns& columns, Quad (&sums)[COLUMNS]) {
#pragma unroll
    for (int c = 0; c < COLUMNS; ++c) {
        sums[c] = {};
#pragma unroll
        for (int k = 0; k < X_TAPS; ++k) {
            const Quad value = line[columns.slots[c] + k * SAMPLES];
#pragma unroll
            for (int r = 0; r < 4; ++r) {
                add_tap<TESTS>(sums[c].at[r], columns.weights[c][k], value.at[r]);
            }
        }
    }
}

__device__ void sum_along_z(const Quad (&ring)[Z_TAPS][COLUMNS], const Sum* weights,
                            Quad (&sums)[COLUMNS]) {
#pragma unroll
    for (int c = 0; c < COLUMNS; ++c) sums[c] = KEEPS_Z ? ring[0][c] : Quad();
#pragma unroll
    for (int k = 0; k < (KEEPS_Z ? 0 : Z_TAPS); ++k) {
        const Sum weight = weights[k];
#pragma unroll
        for (int i = 0; i < 4 * COLUMNS; ++i) {
            add_tap<MAY_BE_NAN>(sums[i / 4].at[i % 4], weight, ring[k][i / 4].at[i % 4]);
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
separable(const char* __restrict__ source, char* __restrict__ target, const Job job,
          const int* __restrict__ z_starts, const Sum* __restrict__ z_weights,   // [z][tap]
          const int* __restrict__ y_starts, const Quad* __restrict__ y_weights,  // [strip][tap]
          const int* __restrict__ x_starts, const Sum* __restrict__ x_weights,   // [tap][x]
          int x_length, int planes_per_warp, int strips_per_warp) {
    __shared__ Quad lines[WARPS][32 * CHUNKS];
    const Box &in = job.source, &out = job.target;
    const Block block = job.block();
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;

    const int first_element = block.x * 32 * COLUMNS;
    const Columns columns(job, first_element, lane, x_starts, x_weights, x_length);
    const int elements_left = out.nx * SAMPLES - first_element - lane;
    target += i64(first_element + lane) * sizeof(Target);

    const int z_begin = block.z * planes_per_warp, z_end = min(z_begin + planes_per_warp, out.nz);
    const int first_strip = out.y0 / 4 + block.y * WARPS * strips_per_warp;
    const int strip_end = min(first_strip + WARPS * strips_per_warp, (out.y0 + out.ny + 3) / 4);

    for (int strip = first_strip + warp; strip < strip_end; strip += WARPS) {
        const int first_row = y_starts[strip] - in.y0, y = strip * 4 - out.y0;
        Quad ring[Z_TAPS][COLUMNS] = {};
        int next_plane = -in.z0;
        char* rows = target + out.row(block.batch, z_begin, 0) + y * out.y_stride;
        for (int z = z_begin; z < z_end; ++z, rows += out.z_stride) {
            const int start = (KEEPS_Z ? out.z0 + z : z_starts[out.z0 + z]) - in.z0;
            next_plane = KEEPS_Z ? start : max(next_plane, start);
#pragma unroll 1
            for (; next_plane < start + Z_TAPS; ++next_plane) {
#pragma unroll
                for (int i = 0; i < (Z_TAPS - 1) * COLUMNS; ++i) {
                    ring[i / COLUMNS][i % COLUMNS] = ring[i / COLUMNS + 1][i % COLUMNS];
                }
                const int plane = clamp(next_plane, 0, in.nz - 1);
                const char* first = source + in.row(block.batch, plane, 0);
                const Quad* weights = y_weights + i64(strip) * Y_TAPS;
                Quad(&newest)[COLUMNS] = ring[Z_TAPS - 1];
                if (!TESTS_FIRST) {
                    sum_along_y<false>(first, in, columns, first_row, weights, lines[warp] + lane);
                    sum_along_x<false>(lines[warp], columns, newest);
                }
                if (TESTS_FIRST || (MAY_BE_NAN && !__all_sync(WHOLE_WARP, are_finite(newest)))) {
                    sum_along_y<true>(first, in, columns, first_row, weights, lines[warp] + lane);
                    sum_along_x<true>(lines[warp], columns, newest);
                }
            }
            Quad sums[COLUMNS];
            sum_along_z(ring, z_weights + i64(out.z0 + z) * Z_TAPS, sums);
#pragma unroll
            for (int r = 0; r < 4; ++r) {
                Target* row = opaque((Target*)(opaque(rows) + r * out.y_stride));
                const int room = within(y + r, out.ny) ? elements_left : 0;
#pragma unroll
                for (int c = 0; c < COLUMNS; ++c) {
                    if (32 * c < room) store<true>(row + 32 * c, narrow<Target>(sums[c].at[r]));
                }
            }
        }
    }
}
