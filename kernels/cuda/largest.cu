// Largest: the greatest of each output's taps, with NaN as larger than any number.
//
// A thread owns one output element. Each table lists, for every output along its axis, the first
// and the last input.

static_assert(!is_same<Source, Half>, "A Half has no order here, and so comes as a float.");

extern "C" __global__ void __launch_bounds__(THREADS)
largest(const char* __restrict__ source, char* __restrict__ target, const Job job,
        const int2* __restrict__ z_taps, const int2* __restrict__ y_taps,
        const int2* __restrict__ x_taps) {
    const Box &in = job.source, &out = job.target;
    const Block block = job.block();
    const u32 number = u32(block.x) * THREADS + threadIdx.x, row_length = out.nx * SAMPLES;
    const u32 y = number / row_length, element = number % row_length;
    if (y >= out.ny) return;

    const int2 zs = z_taps[out.z0 + block.z], ys = y_taps[out.y0 + y];
    const int2 xs = x_taps[out.x0 + element / SAMPLES];
    const auto tap = [&](int z, int y, int x) {
        const Source* row = (const Source*)(source + in.row(block.batch, z - in.z0, y - in.y0));
        return row[(x - in.x0) * SAMPLES + element % SAMPLES];
    };
    Source best = tap(zs.x, ys.x, xs.x);
    for (int k = zs.x; k <= zs.y; ++k) {
        for (int j = ys.x; j <= ys.y; ++j) {
            for (int i = xs.x; i <= xs.y; ++i) {
                const Source value = tap(k, j, i);
                if (value > best || value != value) best = value;
            }
        }
    }
    ((Source*)(target + out.row(block.batch, block.z, y)))[element] = best;
}
