// Vote, for many taps: a block holds the vote of one voxel, so its cost follows the taps and not
// the labels among them.
//
// Threads share out the taps and add their weights to a hash table of SLOTS labels in shared
// memory. Sums are integers, so their order does not matter. The nearest label is summed apart,
// which frees it to mark an empty slot. If the table overflows, the labels are split by their
// hash into twice as many parts, and each part gets a sweep of its own.
//
// Tables are those of vote.cu. Blocks count voxels.

struct alignas(16) Row {
    int first, last, nearest;
};

constexpr int MAX_PROBES = 32;

struct Tally {
    u64 labels[SLOTS], sums[SLOTS];
    u64 nearest_sum;
    u64 best_sum, best_label;  // of the others
    u32 has_overflowed;
};

// Labels as u64 in the same order.
constexpr u64 SIGN = Source(-1) < Source(1) ? 1ull << 63 : 0;
__device__ inline u64 key_of(Source label) { return u64(i64(label)) ^ SIGN; }

// One to one, so that splitting comes to an end.
__device__ inline u64 hash(u64 key) {
    key *= 0x9e3779b97f4a7c15ull;
    return key ^ key >> 32;
}

__device__ void add(Tally& tally, u64 nearest, u64 label, u64 weight, u64 part, u64 parts) {
    const u64 hashed = hash(label);
    if (weight == 0 || (hashed & (parts - 1)) != part) return;
    for (u32 probe = 0; probe < MAX_PROBES; ++probe) {
        const u32 slot = (u32(hashed >> 48) + probe) % SLOTS;
        const u64 found = atomicCAS(&tally.labels[slot], nearest, label);
        if (found == nearest || found == label) {
            atomicAdd(&tally.sums[slot], weight);
            return;
        }
    }
    atomicOr(&tally.has_overflowed, 1u);
}

// Raises the best of the tally to the best in its table.
__device__ void count_table(Tally& tally) {
    const u64 earlier = tally.best_sum;
    u64 most = earlier;
    for (int i = threadIdx.x; i < SLOTS; i += THREADS) most = max(most, tally.sums[i]);
    __syncthreads();
    if (most > earlier) {
        atomicMax(&tally.best_sum, most);
        atomicMax(&tally.best_label, ~0ull);
    }
    __syncthreads();
    for (int i = threadIdx.x; i < SLOTS; i += THREADS) {
        if (most > 0 && tally.sums[i] == tally.best_sum) atomicMin(&tally.best_label, tally.labels[i]);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
vote_wide(const char* __restrict__ source, char* __restrict__ target, const Job job,
          const Row* __restrict__ z_rows, const Weight* __restrict__ z_weights,
          const Row* __restrict__ y_rows, const Weight* __restrict__ y_weights,
          const Row* __restrict__ x_rows, const Weight* __restrict__ x_weights) {
    __shared__ Tally tally;
    const Box &in = job.source, &out = job.target;
    const Block block = job.block();
    const int z = out.z0 + block.z, y = out.y0 + block.y, x = out.x0 + block.x;
    const Row zs = z_rows[z], ys = y_rows[y], xs = x_rows[x];
    const auto label_at = [&](int plane, int row, int column) {
        const char* start = source + in.row(block.batch, plane - in.z0, row - in.y0);
        return key_of(((const Source*)start)[column - in.x0]);
    };
    const u64 nearest = label_at(zs.nearest, ys.nearest, xs.nearest);
    if (threadIdx.x == 0) tally.nearest_sum = tally.best_sum = 0, tally.best_label = ~0ull;

    for (u64 part = 0, parts = 1; part < parts;) {
        __syncthreads();
        for (int i = threadIdx.x; i < SLOTS; i += THREADS) tally.labels[i] = nearest, tally.sums[i] = 0;
        if (threadIdx.x == 0) tally.has_overflowed = 0;
        __syncthreads();

        // A thread goes to the table only when the label under it changes.
        u64 nearest_sum = 0, held = nearest, held_sum = 0;
        for (u64 tap = threadIdx.x; tap < u64(Z_TAPS) * Y_TAPS * X_TAPS; tap += THREADS) {
            const int i = tap % X_TAPS, j = tap / X_TAPS % Y_TAPS, k = tap / X_TAPS / Y_TAPS;
            const u64 label = label_at(min(zs.first + k, zs.last), min(ys.first + j, ys.last),
                                       min(xs.first + i, xs.last));
            const u64 weight = u64(z_weights[i64(z) * Z_TAPS + k]) * y_weights[i64(y) * Y_TAPS + j] *
                               x_weights[i64(x) * X_TAPS + i];
            if (label == nearest) {
                nearest_sum += weight;
            } else if (label == held) {
                held_sum += weight;
            } else {
                add(tally, nearest, held, held_sum, part, parts);
                held = label, held_sum = weight;
            }
        }
        add(tally, nearest, held, held_sum, part, parts);
        for (int reach = 16; reach > 0; reach /= 2) {
            nearest_sum += __shfl_xor_sync(WHOLE_WARP, nearest_sum, reach);
        }
        if (parts == 1 && threadIdx.x % 32 == 0) atomicAdd(&tally.nearest_sum, nearest_sum);
        __syncthreads();

        if (tally.has_overflowed) {
            part = 0, parts *= 2;
        } else {
            count_table(tally);
            ++part;
        }
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        const u64 winner = tally.best_sum > tally.nearest_sum ? tally.best_label : nearest;
        ((Source*)(target + out.row(block.batch, block.z, block.y)))[block.x] = Source(winner ^ SIGN);
    }
}
