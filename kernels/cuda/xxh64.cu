// zstd's checksum of aligned runs of bytes: the low half of XXH64 with a seed of 0.
//
// A warp takes a run. The hash has four lanes, each a chain that cannot be split, so the other
// threads only help to fetch.

constexpr u64 P1 = 0x9E3779B185EBCA87, P2 = 0xC2B2AE3D27D4EB4F, P3 = 0x165667B19E3779F9;
constexpr u64 P4 = 0x85EBCA77C2B2AE63, P5 = 0x27D4EB2F165667C5;
constexpr u32 STAGED_WORDS = 512;

__device__ u64 turned(u64 value, int bits) { return value << bits | value >> (64 - bits); }
__device__ u64 mixed(u64 lane, u64 word) { return turned(lane + word * P2, 31) * P1; }

__device__ u64 hash_of_stripes(const u64* words, u32 count) {
    __shared__ u64 staged[STAGED_WORDS];
    const u32 own = threadIdx.x % 4;
    u64 lane = own == 0 ? P1 + P2 : own == 1 ? P2 : own == 2 ? 0 : 0 - P1;
    for (u32 done = 0; done < count; done += STAGED_WORDS) {
#pragma unroll
        for (u32 first = 0; first < STAGED_WORDS; first += THREADS) {
            staged[first + threadIdx.x] = __ldg(words + min(done + first + threadIdx.x, count - 1));
        }
        __syncwarp();
#pragma unroll 8
        for (u32 i = own; i < min(STAGED_WORDS, count - done); i += 4) lane = mixed(lane, staged[i]);
        __syncwarp();
    }
    u64 lanes[4];
    for (int i = 0; i < 4; ++i) lanes[i] = __shfl_sync(WHOLE_WARP, lane, i);
    u64 hash =
        turned(lanes[0], 1) + turned(lanes[1], 7) + turned(lanes[2], 12) + turned(lanes[3], 18);
    for (u64 each : lanes) hash = (hash ^ mixed(0, each)) * P1 + P4;
    return hash;
}

extern "C" __global__ void __launch_bounds__(THREADS)
xxh64(const Source* const* sources, const u64* lengths, u64* checksums) {
    const Source* source = sources[blockIdx.x];
    const u32 length = lengths[blockIdx.x];
    u32 at = length / 32 * 32;
    u64 hash = (at ? hash_of_stripes((const u64*)source, at / 8) : P5) + length;
    for (; at + 8 <= length; at += 8) {
        hash = turned(hash ^ mixed(0, *(const u64*)(source + at)), 27) * P1 + P4;
    }
    for (; at + 4 <= length; at += 4) {
        hash = turned(hash ^ *(const u32*)(source + at) * P1, 23) * P2 + P3;
    }
    for (; at < length; ++at) hash = turned(hash ^ source[at] * P5, 11) * P1;
    hash = (hash ^ hash >> 33) * P2;
    hash = (hash ^ hash >> 29) * P3;
    if (threadIdx.x == 0) checksums[blockIdx.x] = u32(hash ^ hash >> 32);
}
