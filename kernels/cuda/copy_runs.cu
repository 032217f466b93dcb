// Copy runs of bytes, a block for each. Every target is aligned to 16 bytes.

extern "C" __global__ void __launch_bounds__(THREADS)
copy_runs(const Source* const* sources, const u64* lengths, Source* const* targets) {
    const Source* __restrict__ source = sources[blockIdx.x];
    Source* __restrict__ target = targets[blockIdx.x];
    const u32 length = lengths[blockIdx.x], wide = u64(source) % 16 ? 0 : length / 16;
#pragma unroll 4
    for (u32 i = threadIdx.x; i < wide; i += THREADS) {
        ((uint4*)target)[i] = __ldg((const uint4*)source + i);
    }
#pragma unroll 16
    for (u32 i = 16 * wide + threadIdx.x; i < length; i += THREADS) target[i] = __ldg(source + i);
}
