// Vote, for more taps than one thread should walk: a block counts the vote of one voxel.
// At 5,832 taps, it takes 36% less time than vote.cu.

extern "C" __global__ void __launch_bounds__(THREADS)
vote_wide(const char* __restrict__ source, char* __restrict__ target, const Job job,
          const Row* __restrict__ z_rows, const Weight* __restrict__ z_weights,
          const Row* __restrict__ y_rows, const Weight* __restrict__ y_weights,
          const Row* __restrict__ x_rows, const Weight* __restrict__ x_weights) {
    __shared__ Tally tally;
    const Box &in = job.source, &out = job.target;
    const Block block = job.block();
    const Source winner = tally.count({source + in.row(block.batch, 0, 0), in.z_stride, in.y_stride,
                                       {z_rows, z_weights, out.z0 + block.z, in.z0},
                                       {y_rows, y_weights, out.y0 + block.y, in.y0},
                                       {x_rows, x_weights, out.x0 + block.x, in.x0}});
    if (threadIdx.x == 0) {
        ((Source*)(target + out.row(block.batch, block.z, block.y)))[block.x] = winner;
    }
}
