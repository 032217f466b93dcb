// Separable, one axis: for tables too wide for the registers of separable.cu.
//
// AXIS is 0 for z, 1 for y and 2 for x; the other two keep their positions. A *strip* is
// STRIP outputs that start at a multiple of STRIP in the image, and share one window of `taps`
// inputs, with weights padded with zeros. LANES neighbouring threads share a strip and take its
// taps in turn, which keeps reads along x together.
//
// Block x counts threads through one plane, [y][x][sample][lane], and block z counts planes; along
// AXIS they count strips in place of outputs.

using Strip = Pack<Sum, STRIP>;

constexpr int TAPS_AHEAD = 8;

template <class T>
__device__ T pick(T z, T y, T x) {
    return AXIS == 0 ? z : AXIS == 1 ? y : x;
}

extern "C" __global__ void __launch_bounds__(THREADS)
one_axis(const char* __restrict__ source, char* __restrict__ target, const Job job,
         const int* __restrict__ starts, const Strip* __restrict__ weights,  // [strip][tap]
         int taps, u32 rows, u32 row_elements) {
    const Box &in = job.source, &out = job.target;
    const Block block = job.block();
    const int lane = threadIdx.x % LANES;
    const u32 item = block.x * (THREADS / LANES) + threadIdx.x / LANES;
    // Threads past the end repeat the last item, since the shuffles need whole warps.
    const u32 kept = min(item, rows * row_elements - 1), element = kept % row_elements;
    int at[3] = {block.z, int(kept / row_elements), int(element / SAMPLES)};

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
    const int first = starts[strip] - in_start;
    Strip sums = {};
    for (int done = lane; done < taps; done += LANES * TAPS_AHEAD) {
        Loaded values[TAPS_AHEAD];
#pragma unroll
        for (int k = 0; k < TAPS_AHEAD; ++k) {
            const u32 index = clamp(first + min(done + k * LANES, taps - 1), 0, in_length - 1);
            values[k] = load((const Source*)(source + index * in_stride));
        }
#pragma unroll
        for (int k = 0; k < TAPS_AHEAD; ++k) {
            const Strip weight = done + k * LANES < taps ? weights[done + k * LANES] : Strip();
#pragma unroll
            for (int i = 0; i < STRIP; ++i) add_input(sums.at[i], weight.at[i], values[k]);
        }
    }
#pragma unroll
    for (int i = 0; i < STRIP; ++i) {
#pragma unroll
        for (int reach = LANES / 2; reach > 0; reach /= 2) {
            sums.at[i] += __shfl_xor_sync(WHOLE_WARP, sums.at[i], reach);
        }
        const int index = strip * STRIP + i - out_start;
        if (lane == 0 && item == kept && within(index, out_length)) {
            *(Target*)(target + index * out_stride) = narrow<Target>(sums.at[i]);
        }
    }
}
