// The label vote of one voxel, counted by GROUP threads (a warp or the block), at a cost that
// follows the taps and not the labels among them.
//
// A *column* is a line of taps along z or y, whichever has more. Threads share out the columns and
// add their weights to a hash table of SLOTS labels in shared memory. Sums are integers, so their
// order does not matter. Slot 0 is the nearest label's, which frees that label to mark the empty
// ones. If the table overflows, labels are split by their hash into twice as many parts, and each
// part gets a sweep of its own.
//
// Key is an unsigned type for labels that atomics take. Column is one that counts the columns.

constexpr int MOST_PROBES = 16;

struct Candidate {
    Total sum;
    Key label;

    __device__ void raise_to(Candidate other, Key nearest) {
        const bool wins_tie =
            label != nearest && (other.label == nearest || Source(other.label) < Source(label));
        if (other.sum > sum || (other.sum == sum && wins_tie)) *this = other;
    }
    __device__ void raise_to_best_of_warp(Key nearest) {
#pragma unroll
        for (int reach = 16; reach > 0; reach /= 2) {
            raise_to({__shfl_xor_sync(WHOLE_WARP, sum, reach),
                      __shfl_xor_sync(WHOLE_WARP, label, reach)}, nearest);
        }
    }
};

// Waits for the group, and tells whether the condition holds for any of its threads.
__device__ inline bool meet(bool condition = false) {
    if (GROUP > 32) return __syncthreads_or(condition);
    __syncwarp();
    return __any_sync(WHOLE_WARP, condition);
}

struct Tally {
    static constexpr int WORDS = sizeof(Total) / 4, KEY_BITS = 8 * sizeof(Key);

    Key labels[SLOTS];
    Total sums[SLOTS];
    Candidate best_of_warp[GROUP / 32];

    // False if there is no room, and the table is then of no use.
    __device__ bool add(Key label, Total weight, Key nearest, Key part, Key parts) {
        Key hash = label * Key(0x9e3779b97f4a7c15ull);
        hash ^= hash >> KEY_BITS / 2;  // one to one, so that splitting comes to an end
        if (weight == 0 || (hash & (parts - 1)) != part) return true;
        u32 slot = 0;
        bool has_slot = label == nearest;
#pragma unroll 1
        for (u32 probe = 0; !has_slot && probe < MOST_PROBES; ++probe) {
            slot = max((u32(hash / (Key(-1) / SLOTS + 1)) + probe * (probe + 1) / 2) % SLOTS, 1u);
            const Key found = atomicCAS(labels + slot, nearest, label);
            has_slot = found == nearest || found == label;
        }
        // Shared memory adds only 32 bits at once; a wider atomic is a loop that threads contest.
        u32* words = (u32*)(sums + slot);
        const u32 carry = atomicAdd(words, u32(weight)) > ~u32(weight);
        if constexpr (WORDS > 1) atomicAdd(words + 1, u32(u64(weight) >> 32) + carry);
        return has_slot;
    }

    // Adds this thread's columns. It goes to the table only where the label under it changes.
    // A warp's threads take the same steps and rejoin, since a loop of atomics parts them for good.
    template <int ALONG, int ACROSS>
    __device__ bool sweep(const Ballot& ballot, Taps<ALONG> along, i64 along_stride,
                          Taps<ACROSS> across, i64 across_stride, Key nearest, Key part,
                          Key parts) {
        constexpr Column COLUMNS = Column(ACROSS) * X_TAPS;
        Key held = nearest;
        Total held_sum = 0;
        bool fits = true;
#pragma unroll 1
        for (Column first = threadIdx.x % GROUP / 32 * 32; first < COLUMNS; first += GROUP) {
            const Column column = first + threadIdx.x % 32;
            const u32 j = column / X_TAPS, i = column % X_TAPS;
            const Total column_weight =
                j < ACROSS ? Total(across.weight(j)) * ballot.xs.weight(i) : 0;
            const char* top = opaque(ballot.image + across.input(j) * across_stride +
                                     ballot.xs.input(i) * sizeof(Source));
#pragma unroll 1
            for (int done = 0; done < ALONG; done += TAPS_AHEAD) {
                Key found[TAPS_AHEAD];
                Weight weights[TAPS_AHEAD];
#pragma unroll
                for (int k = 0; k < TAPS_AHEAD; ++k) {
                    const char* tap = top + along.input(done + k) * along_stride;
                    found[k] = Key(__ldg((const Source*)tap));
                    weights[k] = done + k < ALONG ? along.weight(done + k) : 0;
                }
#pragma unroll
                for (int k = 0; k < TAPS_AHEAD; ++k) {
                    if (found[k] != held) {
                        fits = fits && add(held, held_sum, nearest, part, parts);
                        held = found[k], held_sum = 0;
                    }
                    __syncwarp();
                    held_sum += column_weight * weights[k];
                }
            }
            if (!__all_sync(WHOLE_WARP, fits)) return false;
        }
        return add(held, held_sum, nearest, part, parts);
    }

    // Every thread of the group calls this, with the same ballot. Each gets the winner.
    __device__ Source count(const Ballot& ballot) {
        const u32 member = threadIdx.x % GROUP;
        const Key nearest = Key(ballot.nearest());
        Candidate best = {0, nearest};
        for (Key part = 0, parts = 1; part < parts;) {
            for (u32 i = member; i < SLOTS; i += GROUP) labels[i] = nearest, sums[i] = 0;
            meet();
            const i64 z = ballot.z_stride, y = ballot.y_stride;
            const bool fits = Z_TAPS >= Y_TAPS
                                  ? sweep(ballot, ballot.zs, z, ballot.ys, y, nearest, part, parts)
                                  : sweep(ballot, ballot.ys, y, ballot.zs, z, nearest, part, parts);
            if (meet(!fits)) {
                part = 0, parts *= 2;
                continue;
            }
            for (u32 i = member; i < SLOTS; i += GROUP) {
                best.raise_to({sums[i], labels[i]}, nearest);
            }
            ++part;
        }
        best.raise_to_best_of_warp(nearest);
        if constexpr (GROUP > 32) {
            if (member % 32 == 0) best_of_warp[member / 32] = best;
            meet();
            best = best_of_warp[member % (GROUP / 32)];
            best.raise_to_best_of_warp(nearest);
        }
        return Source(best.label);
    }
};
