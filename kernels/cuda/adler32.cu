// zlib's checksum (RFC 1950) of runs of under 2^27 bytes, a block for each.
//
// It holds 1 plus the sum of the bytes, and the sum of all the values which that took on the way.
// A byte counts in the second as many times as it is far from the end.

constexpr u32 MODULUS = 65521;

extern "C" __global__ void __launch_bounds__(THREADS)
adler32(const Source* const* sources, const u64* lengths, u64* checksums) {
    __shared__ u32 sums[2];
    const Source* source = sources[blockIdx.x];
    const u32 length = lengths[blockIdx.x];
    if (threadIdx.x == 0) sums[0] = 1, sums[1] = length % MODULUS;
    __syncthreads();

    u64 plain = 0, weighted = 0;
#pragma unroll 16
    for (u32 i = threadIdx.x; i < length; i += THREADS) {
        const u32 value = __ldg(source + i);
        plain += value, weighted += u64(value) * (length - i);
    }
    atomicAdd(sums, u32(plain % MODULUS));
    atomicAdd(sums + 1, u32(weighted % MODULUS));
    __syncthreads();
    if (threadIdx.x == 0) checksums[blockIdx.x] = sums[1] % MODULUS << 16 | sums[0] % MODULUS;
}
