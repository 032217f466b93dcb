// Vote: a thread owns one voxel on each of `planes` planes.
//
// In a real label map, the nearest label almost always has half the weight, and then none can beat
// it. A thread checks that first, from what it remembers of the last planes where those are few
// (REMEMBERS). If not, it counts a vote of few taps itself (COUNTS_ALONE);
// else its whole warp counts the open votes, one after another.
//
// Block x counts threads through a plane, [y][x].

// The weight that a label has among the taps of one plane.
__device__ Total share_of(const Ballot& ballot, const Weight (&x_weights)[X_TAPS], u32 plane,
                          Source label) {
    Total sum = 0;
#pragma unroll Y_UNROLL
    for (int j = 0; j < Y_TAPS; ++j) {
        const Source* values = opaque(ballot.row(plane, ballot.ys.input(j)) + ballot.xs.first);
        Weight row_sum = 0;
#pragma unroll
        for (int i = 0; i < X_TAPS; ++i) {
            const Loaded found = x_weights[i] ? load(values + i) : Loaded();
            if (found == label) row_sum += x_weights[i];
        }
        sum += Total(row_sum) * ballot.ys.weight(j);
    }
    return sum;
}

__device__ bool is_half(const Ballot& ballot, Total sum) {
    return sum >= Total(ballot.xs.total()) * ballot.ys.total() * ballot.zs.total() - sum;
}

__device__ bool has_half(const Ballot& ballot, const Weight (&x_weights)[X_TAPS], Source label) {
    Total sum = 0;
#pragma unroll Z_UNROLL
    for (int k = 0; k < Z_TAPS; ++k) {
        sum += share_of(ballot, x_weights, ballot.zs.input(k), label) * ballot.zs.weight(k);
    }
    return is_half(ballot, sum);
}

// For each plane that a voxel's taps meet: the nearest label in it, and that label's share. The
// next voxel along z meets mostly the same planes.
struct Ring {
    static constexpr int PLANES = REMEMBERS ? Z_TAPS : 1;

    Source labels[PLANES] = {};
    Total shares[PLANES] = {};
    int first = -2 * PLANES;
    // One label has half of every plane, and so wins whatever their weights are.
    bool is_settled = false;

    __device__ void move_to(const Ballot& ballot, const Weight (&x_weights)[X_TAPS], int planes) {
        if (u32(ballot.zs.first - first) > PLANES) first = ballot.zs.first - PLANES;
#pragma unroll 1
        for (; first < ballot.zs.first; ++first) {
#pragma unroll
            for (int k = 1; k < PLANES; ++k) labels[k - 1] = labels[k], shares[k - 1] = shares[k];
            const u32 plane = clamp(first + PLANES, 0, planes - 1);
            labels[PLANES - 1] = __ldg(ballot.row(plane, ballot.ys.nearest) + ballot.xs.nearest);
            shares[PLANES - 1] = share_of(ballot, x_weights, plane, labels[PLANES - 1]);
            const Total whole = Total(ballot.xs.total()) * ballot.ys.total();
            is_settled = true;
#pragma unroll
            for (int k = 0; k < PLANES; ++k) {
                is_settled &= labels[k] == labels[0] && shares[k] >= whole - shares[k];
            }
        }
    }

    // It leaves out the planes where the label is not the nearest, and so may be too low.
    __device__ Total least_weight(const Ballot& ballot, Source label) const {
        Total sum = 0;
#pragma unroll
        for (int k = 0; k < PLANES; ++k) {
            sum += shares[k] * (labels[k] == label ? ballot.zs.weight(k) : 0);
        }
        return sum;
    }
};

__device__ Source count_alone(const Ballot& ballot, Source nearest) {
    return elect<Total>(nearest, [&](auto visit) {
#pragma unroll
        for (int tap = 0; tap < (COUNTS_ALONE ? Z_TAPS * Y_TAPS * X_TAPS : 0); ++tap) {
            const int k = tap / X_TAPS / Y_TAPS, j = tap / X_TAPS % Y_TAPS, i = tap % X_TAPS;
            visit(__ldg(ballot.row(ballot.zs.input(k), ballot.ys.input(j)) + ballot.xs.input(i)),
                  Total(ballot.xs.weight(i)) * ballot.ys.weight(j) * ballot.zs.weight(k));
        }
    });
}

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
vote(const char* __restrict__ source, char* __restrict__ target, const Job job,
     const Row* __restrict__ z_rows, const Weight* __restrict__ z_weights,
     const Row* __restrict__ y_rows, const Weight* __restrict__ y_weights,
     const Row* __restrict__ x_rows, const Weight* __restrict__ x_weights, int planes) {
    const Box &in = job.source, &out = job.target;
    const Block block = job.block();
    // Threads past the end repeat the last voxel, since counting needs whole warps.
    const u32 item = block.x * THREADS + threadIdx.x, kept = min(item, u32(out.ny * out.nx) - 1);
    const int y = kept / out.nx, x = kept % out.nx, first_z = block.z * planes;
    const auto ballot_at = [&](int z, int y, int x) {
        return Ballot{source + in.row(block.batch, 0, 0), in.z_stride, in.y_stride,
                      {z_rows, z_weights, out.z0 + z, in.z0},
                      {y_rows, y_weights, out.y0 + y, in.y0},
                      {x_rows, x_weights, out.x0 + x, in.x0}};
    };
    Ballot ballot = ballot_at(first_z, y, x);
    Weight own_x_weights[X_TAPS];
#pragma unroll
    for (int i = 0; i < X_TAPS; ++i) own_x_weights[i] = ballot.xs.weight(i);
    target += out.row(block.batch, first_z, y) + x * sizeof(Source);

    Ring ring;
#pragma unroll 1
    for (int z = first_z; z < min(first_z + planes, out.nz); ++z, target += out.z_stride) {
        ballot.zs = {z_rows, z_weights, out.z0 + z, in.z0};
        if constexpr (REMEMBERS) ring.move_to(ballot, own_x_weights, in.nz);
        bool is_open = item == kept && !ring.is_settled;
        Source winner = is_open ? ballot.nearest() : ring.labels[0];
        if (REMEMBERS && is_open) is_open = !is_half(ballot, ring.least_weight(ballot, winner));
        if (!(REMEMBERS && COUNTS_ALONE) && is_open) {
            is_open = !has_half(ballot, own_x_weights, winner);
        }
        if constexpr (COUNTS_ALONE) {
            if (is_open) winner = count_alone(ballot, winner);
        } else {
            __shared__ Tally tallies[THREADS / 32];
            for (u32 open = __ballot_sync(WHOLE_WARP, is_open); open; open &= open - 1) {
                const int lane = __ffs(open) - 1;
                const Source counted = tallies[threadIdx.x / 32].count(ballot_at(
                    z, __shfl_sync(WHOLE_WARP, y, lane), __shfl_sync(WHOLE_WARP, x, lane)));
                if (threadIdx.x % 32 == lane) winner = counted;
            }
        }
        if (item == kept) *(Source*)target = winner;
    }
}
