// Gather: copy voxels by an index table for each axis.
//
// Voxels are opaque: VOXEL_UNITS values of Source, the widest type that sizes and addresses allow.
// A *run* is a few consecutive outputs along y or z that copy one input. A thread owns a *vector*
// (16 bytes) of the output row and keeps its source offsets in registers. It walks
// `runs_per_thread` runs along y, gathers the vector once for each, and stores it to every row of
// that run and of the block's run along z.
//
// With SHIFTED, rows start at any address. Stores stay aligned to 16 bytes: a thread joins its
// vector to its left neighbour's and cuts the aligned piece out. Lane 0 only serves lane 1.
//
// Block x counts threads through [runs along y / runs_per_thread][vectors]; block z counts runs.

constexpr int UNITS = 16 / sizeof(Source);
using Units = Pack<Source, UNITS>;
using Words = Pack<u32, 4>;

struct Run {
    int begin, source;  // it ends where the next begins
};

// The 16 bytes that start `lag` bytes before `right`.
__device__ Words straddle(Words left, Words right, int lag) {
    u32 words[8];
#pragma unroll
    for (int i = 0; i < 4; ++i) words[i] = left.at[i], words[i + 4] = right.at[i];
    // Two conditional moves: an index that varies would put the array in local memory.
#pragma unroll
    for (int i = 7; i >= 2; --i) words[i] = lag & 8 ? words[i - 2] : words[i];
#pragma unroll
    for (int i = 7; i >= 3; --i) words[i] = lag & 4 ? words[i - 1] : words[i];
    Words piece;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        piece.at[i] = UNITS > 4 ? __funnelshift_l(words[i + 3], words[i + 4], 8 * (lag & 3))
                                : words[i + 4];
    }
    return piece;
}

__device__ void store_vector(char* row, int row_bytes, int start, Words left, Words own) {
    if constexpr (SHIFTED) {
        const int lag = int(u64(row) & 15);
        own = straddle(left, own, lag);
        start -= lag;
        if (start < 0 || start + 16 > row_bytes) {
            const Units units = bit_cast<Units>(own);
#pragma unroll
            for (int i = 0; i < UNITS; ++i) {
                if (within(start + i * int(sizeof(Source)), row_bytes)) {
                    ((Source*)(row + start))[i] = units.at[i];
                }
            }
            return;
        }
    }
    stream_out((uint4*)(row + start), bit_cast<uint4>(own));
}

extern "C" __global__ void __launch_bounds__(THREADS)
gather(const char* __restrict__ source, char* __restrict__ target, const Job job,
       const Run* __restrict__ z_runs, const Run* __restrict__ y_runs,
       const int* __restrict__ x_sources, int first_z_run, int first_y_run, int last_y_run,
       int runs_per_thread, u32 vectors) {
    const Box &in = job.source, &out = job.target;
    const Block block = job.block();
    const u32 thread = block.x * THREADS + threadIdx.x;
    const bool only_serves = SHIFTED && thread % 32 == 0;
    const u32 item = SHIFTED ? max(int(thread - thread / 32) - 1, 0) : thread;
    const int vector = item % vectors;
    const int first_run = first_y_run + item / vectors * runs_per_thread;
    const int row_units = out.nx * VOXEL_UNITS;

    u32 offsets[UNITS];
#pragma unroll
    for (int i = 0; i < UNITS; ++i) {
        const u32 unit = min(vector * UNITS + i, row_units - 1);
        const int voxel = x_sources[out.x0 + unit / VOXEL_UNITS] - in.x0;
        offsets[i] = voxel * VOXEL_UNITS + unit % VOXEL_UNITS;
    }

    const Run* z_run = z_runs + first_z_run + block.z;
    const int z_begin = max(z_run[0].begin - out.z0, 0);
    const int z_end = min(z_run[1].begin - out.z0, out.nz);
    source += in.row(block.batch, z_run->source - in.z0, 0);
    target += out.row(block.batch, z_begin, 0);

    for (int done = 0; done < runs_per_thread; done += RUNS_AHEAD) {
        Units gathered[RUNS_AHEAD];
#pragma unroll
        for (int ahead = 0; ahead < RUNS_AHEAD; ++ahead) {
            const u32 y = y_runs[min(first_run + done + ahead, last_y_run)].source - in.y0;
            const Source* row = opaque((const Source*)(source + y * in.y_stride));
#pragma unroll
            for (int i = 0; i < UNITS; ++i) gathered[ahead].at[i] = __ldg(row + offsets[i]);
        }
#pragma unroll
        for (int ahead = 0; ahead < RUNS_AHEAD; ++ahead) {
            const Words own = bit_cast<Words>(gathered[ahead]);
            Words left = {};
            if constexpr (SHIFTED) {
#pragma unroll
                for (int i = 0; i < 4; ++i) left.at[i] = __shfl_up_sync(WHOLE_WARP, own.at[i], 1);
            }
            const int run = first_run + done + ahead;
            if (only_serves || run > last_y_run) continue;
            const int y_begin = max(y_runs[run].begin - out.y0, 0);
            const int y_end = min(y_runs[run + 1].begin - out.y0, out.ny);
            char* first_row = target + y_begin * out.y_stride;
#pragma unroll 1
            for (int z = z_begin; z < z_end; ++z, first_row += out.z_stride) {
                char* row = first_row;
#pragma unroll 1
                for (int y = y_begin; y < y_end; ++y, row += out.y_stride) {
                    store_vector(row, row_units * sizeof(Source), vector * 16, left, own);
                }
            }
        }
    }
}
