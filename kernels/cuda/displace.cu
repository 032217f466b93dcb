// Displace: move points by a field of nodes, which are a B-spline's coefficients of this DEGREE.
//
// Nodes and points have three samples, Z Y X. A thread owns one point.

constexpr int TAPS = DEGREE + 1;

struct Move {
    double to_grid[3][4], base[3][4], mix[3][3], low[3], high[3];
};

// A tap that is no node has no weight.
struct NodeTaps {
    int first;
    double weights[TAPS];

    __device__ NodeTaps(double position, int length) : first(0), weights{1} {
        if (length == 1) return;
        const double last = length - 1;
        const double held = DEGREE == 1 ? fmin(fmax(position, 0.0), last)
                                        : fmin(fmax(position, -3.0), last + 3);
        const double from = DEGREE == 2 ? held + 0.5 : held, t = from - floor(from), u = 1 - t;
        first = int(floor(from)) - DEGREE / 2;
        const double all[3][4] = {{u, t},
                                  {u * u / 2, 0.5 + t * u, t * t / 2},
                                  {u * u * u / 6, (0.5 * t - 1) * t * t + 2.0 / 3,
                                   (0.5 * u - 1) * u * u + 2.0 / 3, t * t * t / 6}};
#pragma unroll
        for (int k = 0; k < TAPS; ++k) weights[k] = within(first + k, length) ? all[DEGREE - 1][k] : 0;
    }
};

extern "C" __global__ void __launch_bounds__(THREADS)
displace(const char* __restrict__ source, char* __restrict__ target, const Job job,
         const Move* __restrict__ moves, int nz, int ny, int nx, const Given given) {
    const Box &in = job.source, &out = job.target;
    const Block block = job.block();
    const u32 number = block.x * THREADS + threadIdx.x, y = number / out.nx, x = number % out.nx;
    if (y >= out.ny) return;
    const Move& move = moves[given.item(block.batch)];

    Point point[3] = {Point(out.z0 + block.z), Point(out.y0 + y), Point(out.x0 + x)};
    if (HAS_POINTS) given.read(given.at(block.z, y, x), point);
    double position[3], sums[3] = {};
    bool is_inside = true;
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
        position[axis] = times(move.to_grid[axis], point);
        is_inside &= move.low[axis] <= position[axis] && position[axis] <= move.high[axis];
    }
    if (is_inside) {
        const NodeTaps zs(position[0], nz), ys(position[1], ny), xs(position[2], nx);
#pragma unroll
        for (int k = 0; k < TAPS; ++k) {
#pragma unroll
            for (int j = 0; j < TAPS; ++j) {
                const double row_weight = zs.weights[k] * ys.weights[j];
                const i64 row = in.row(0, zs.first + k - in.z0, ys.first + j - in.y0);
#pragma unroll
                for (int i = 0; i < TAPS; ++i) {
                    const double weight = row_weight * xs.weights[i];
                    if (weight == 0) continue;
                    const Source* node = (const Source*)(source + row) + 3 * i64(xs.first + i - in.x0);
#pragma unroll
                    for (int s = 0; s < 3; ++s) sums[s] = fma(weight, double(load(node + s)), sums[s]);
                }
            }
        }
    } else if (FILLS_OUTSIDE) {
        sums[0] = bit_cast<double>(~0ull);  // NaN
    }
    double* moved = (double*)(target + out.row(block.batch, block.z, y)) + 3 * i64(x);
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
        const double* mix = move.mix[axis];
        const double row[4] = {mix[0], mix[1], mix[2], times(move.base[axis], point)};
        moved[axis] = times(row, sums);
    }
}
