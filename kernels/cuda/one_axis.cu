// Separable, one axis: for tables too wide for the registers of separable.cu.
//
// AXIS is 0 for z, 1 for y and 2 for x; the other two keep their positions. A *strip* is
// STRIP outputs that start at a multiple of STRIP in the image, and share one window of `taps`
// inputs, with weights padded with zeros. LANES neighbouring threads share a strip and take its
// taps in turn, which keeps reads along x together. Along z and y, a thread takes COLUMNS elements
// of a row, 32 apart, for each weight that it loads.
//
// Block x counts threads through one plane, [y][x][sample][lane], and block z counts planes; along
// AXIS they count strips in place of outputs.

using Strip = Pack<Sum, STRIP>;

template <class T>
__device__ T pick(T z, T y, T x) {
    return AXIS == 0 ? z : AXIS == 1 ? y : x;
}

template <bool TESTS>
__device__ void sum_strips(const char* source, i64 stride, int first, int length, int lane, int taps,
                           int elements_left, const Strip* weights, Strip (&sums)[COLUMNS]) {
#pragma unroll
    for (int c = 0; c < COLUMNS; ++c) sums[c] = {};
#pragma unroll 1
    for (int done = lane; done < taps; done += LANES * TAPS_AHEAD) {
        Loaded values[TAPS_AHEAD][COLUMNS];
#pragma unroll
        for (int k = 0; k < TAPS_AHEAD; ++k) {
            const u32 index = clamp(first + done + k * LANES, 0, length - 1);
            const Source* row = opaque((const Source*)(source + index * stride));
#pragma unroll
            for (int c = 0; c < COLUMNS; ++c) {
                values[k][c] = c == 0 || 32 * c < elements_left ? load(row + 32 * c) : Loaded();
            }
        }
#pragma unroll
        for (int k = 0; k < TAPS_AHEAD; ++k) {
            const Strip weight = weights[done + k * LANES];
#pragma unroll
            for (int i = 0; i < STRIP * COLUMNS; ++i) {
                const int c = i % COLUMNS, output = i / COLUMNS;
                add_input<TESTS>(sums[c].at[output], weight.at[output], values[k][c]);
            }
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
one_axis(const char* __restrict__ source, char* __restrict__ target, const Job job,
         const int* __restrict__ starts, const Strip* __restrict__ weights,  // [strip][tap]
         int taps, u32 rows, u32 row_items, u32 row_elements) {
    const Box &in = job.source, &out = job.target;
    const Block block = job.block();
    const int lane = threadIdx.x % LANES;
    const u32 item = block.x * (THREADS / LANES) + threadIdx.x / LANES;
    // Threads past the end repeat the last item, since the shuffles need whole warps.
    const u32 kept = min(item, rows * row_items - 1), place = kept % row_items;
    const u32 element = place + place / 32 * 32 * (COLUMNS - 1);
    if (element >= row_elements) return;
    int at[3] = {block.z, int(kept / row_items), int(element / SAMPLES)};

    const int in_start = pick(in.z0, in.y0, in.x0), out_start = pick(out.z0, out.y0, out.x0);
    const int in_length = pick(in.nz, in.ny, in.nx), out_length = pick(out.nz, out.ny, out.nx);
    const i64 in_stride = pick(in.z_stride, in.y_stride, i64(SAMPLES * sizeof(Source)));
    const i64 out_stride = pick(out.z_stride, out.y_stride, i64(SAMPLES * sizeof(Target)));

    const int strip = out_start / STRIP + at[AXIS];
    int from[3] = {at[0] + out.z0 - in.z0, at[1] + out.y0 - in.y0, at[2] + out.x0 - in.x0};
    at[AXIS] = from[AXIS] = 0;
    const int sample = element % SAMPLES;
    source += in.row(block.batch, from[0], from[1]) + (from[2] * SAMPLES + sample) * sizeof(Source);
    target += out.row(block.batch, at[0], at[1]) + (at[2] * SAMPLES + sample) * sizeof(Target);
    weights += i64(strip) * taps;

    source = opaque(source);
    const int first = starts[strip] - in_start, left = row_elements - element;
    Strip sums[COLUMNS];
    sum_strips<false>(source, in_stride, first, in_length, lane, taps, left, weights, sums);
    if (MAY_BE_NAN && !are_finite(sums)) {
        sum_strips<true>(source, in_stride, first, in_length, lane, taps, left, weights, sums);
    }
#pragma unroll
    for (int i = 0; i < STRIP; ++i) {
        const int index = strip * STRIP + i - out_start;
        Target* row = opaque((Target*)(target + index * out_stride));
        const int room = lane == 0 && item == kept && within(index, out_length) ? left : 0;
#pragma unroll
        for (int c = 0; c < COLUMNS; ++c) {
            Sum sum = sums[c].at[i];
#pragma unroll
            for (int reach = LANES / 2; reach > 0; reach /= 2) {
                sum += __shfl_xor_sync(WHOLE_WARP, sum, reach);
            }
            if (32 * c < room) store<false>(row + 32 * c, narrow<Target>(sum));
        }
    }
}
