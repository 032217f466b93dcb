// Filter2D for any filter and factors: a thread sums one element straight from memory. It takes
// what filter2d.cu cannot stage in shared memory.
//
// Weights are [y][x]. Block x counts threads through a plane, [y][element]; block z counts planes.

// The taps along one axis that meet an input inside the box.
struct Taps {
    int first_input, count;  // in the box
    i64 first_weight;

    __device__ Taps(i64 position, i64 length, i64 up, int box_start, int box_length) {
        const i64 first = max(ceil_div(position, up), i64(box_start));
        const i64 end = min(ceil_div(position + length, up), i64(box_start) + box_length);
        first_input = int(first - box_start);
        count = int(max(end - first, 0ll));
        first_weight = first * up - position;
    }
};

extern "C" __global__ void __launch_bounds__(THREADS)
filter2d_plain(const char* __restrict__ source, char* __restrict__ target, const Job job,
               const Sum* __restrict__ weights, i64 pad_y, i64 pad_x) {
    const Box &in = job.source, &out = job.target;
    const Block block = job.block();
    const u32 item = block.x * THREADS + threadIdx.x, row_elements = out.nx * SAMPLES;
    const int y = item / row_elements, element = item % row_elements;
    if (y >= out.ny) return;

    const Taps rows(i64(out.y0 + y) * DOWN_Y - pad_y, TAPS_Y, UP_Y, in.y0, in.ny);
    const int x = out.x0 + element / SAMPLES;
    const Taps columns(i64(x) * DOWN_X - pad_x, TAPS_X, UP_X, in.x0, in.nx);
    Sum sum = 0;
#pragma unroll 1
    for (int j = 0; j < rows.count; ++j) {
        const i64 row = in.row(block.batch, out.z0 + block.z - in.z0, rows.first_input + j);
        const Source* values = (const Source*)(source + row) + element % SAMPLES;
        const Sum* row_weights =
            weights + (rows.first_weight + i64(j) * UP_Y) * TAPS_X + columns.first_weight;
        // Summing each row apart keeps the rounding of a huge filter small.
        Sum row_sum = 0;
#pragma unroll 4
        for (int i = 0; i < columns.count; ++i) {
            const Loaded value = load(values + (columns.first_input + i) * SAMPLES);
            add_input(row_sum, row_weights[i64(i) * UP_X], value);
        }
        sum += row_sum;
    }
    ((Target*)(target + out.row(block.batch, block.z, y)))[element] = narrow<Target>(sum);
}
