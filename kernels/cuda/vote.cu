// Vote, for few taps: a thread holds the vote of one voxel, and walks PLANES planes.
//
// A table has a Row for each output, and TAPS weights padded with zeros. A padding tap reads the
// row's last input again, so reads stay inside the box.
//
// Block x counts threads through a plane, [y][x].

struct alignas(16) Row {
    int first, last, nearest;
};

// Offsets in bytes of one output's taps along an axis, and their weights.
template <int TAPS>
struct Taps {
    i64 offsets[TAPS], nearest;
    const Weight* weights;

    __device__ Taps(const Row* rows, const Weight* all_weights, int output, int start, i64 stride) {
        const Row row = rows[output];
#pragma unroll
        for (int k = 0; k < TAPS; ++k) offsets[k] = (min(row.first + k, row.last) - start) * stride;
        nearest = (row.nearest - start) * stride;
        weights = all_weights + i64(output) * TAPS;
    }
};

extern "C" __global__ void __launch_bounds__(THREADS)
vote(const char* __restrict__ source, char* __restrict__ target, const Job job,
     const Row* __restrict__ z_rows, const Weight* __restrict__ z_weights,
     const Row* __restrict__ y_rows, const Weight* __restrict__ y_weights,
     const Row* __restrict__ x_rows, const Weight* __restrict__ x_weights) {
    const Box &in = job.source, &out = job.target;
    const Block block = job.block();
    const u32 item = block.x * THREADS + threadIdx.x;
    const int y = item / out.nx, x = item % out.nx;
    if (y >= out.ny) return;

    const Taps<Y_TAPS> ys(y_rows, y_weights, out.y0 + y, in.y0, in.y_stride);
    const Taps<X_TAPS> xs(x_rows, x_weights, out.x0 + x, in.x0, sizeof(Source));
    source += in.row(block.batch, 0, 0);

#pragma unroll 1
    for (int z = block.z * PLANES; z < min((block.z + 1) * PLANES, out.nz); ++z) {
        const Row planes = z_rows[out.z0 + z];
        const auto for_each_tap = [&](auto visit) {
#pragma unroll Z_UNROLL
            for (int k = 0; k < Z_TAPS; ++k) {
                const char* plane = source + (min(planes.first + k, planes.last) - in.z0) * in.z_stride;
                const u64 plane_weight = z_weights[i64(out.z0 + z) * Z_TAPS + k];
#pragma unroll
                for (int j = 0; j < Y_TAPS; ++j) {
#pragma unroll
                    for (int i = 0; i < X_TAPS; ++i) {
                        visit(*(const Source*)(plane + ys.offsets[j] + xs.offsets[i]),
                              plane_weight * ys.weights[j] * xs.weights[i]);
                    }
                }
            }
        };
        const char* nearest = source + (planes.nearest - in.z0) * in.z_stride + ys.nearest + xs.nearest;
        ((Source*)(target + out.row(block.batch, z, y)))[x] =
            elect(*(const Source*)nearest, for_each_tap);
    }
}
