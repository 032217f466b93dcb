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
// What is left at a row's two ends goes to threads of their own, one unit each.
//
// Block z counts runs. Block x counts threads through [runs along y / runs_per_thread][vectors],
// and from `vector_blocks` on, through [the same][2 * UNITS] for the ends.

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

// Whether a row holds all of the 16 bytes that start at `start` in it.
__device__ inline bool is_whole(int start, int row_bytes) {
    return start >= 0 && start + 16 <= row_bytes;
}

// The rows that one thread copies to.
struct Walk {
    const Box &in, &out;
    const char* source;  // at the plane that it reads
    char* target;        // at the first plane that it writes
    int planes;
    const Run* runs;
    int first_run, last_run, length;
    const int* x_sources;

    // Gathers N units from `first_unit` on, for each run. `storer(units)`, which the whole warp
    // calls, gives the function that stores them to a row.
    template <int N, class Storer>
    __device__ void copy(u32 first_unit, bool stores, Storer storer) const {
        u32 offsets[N];
#pragma unroll
        for (int i = 0; i < N; ++i) {
            const u32 unit = min(first_unit + i, out.nx * VOXEL_UNITS - 1);
            const int voxel = __ldg(x_sources + out.x0 + unit / VOXEL_UNITS) - in.x0;
            offsets[i] = voxel * VOXEL_UNITS + unit % VOXEL_UNITS;
        }
        for (int done = 0; done < length; done += RUNS_AHEAD) {
            Pack<Source, N> gathered[RUNS_AHEAD];
#pragma unroll
            for (int ahead = 0; ahead < RUNS_AHEAD; ++ahead) {
                const u32 y = runs[min(first_run + done + ahead, last_run)].source - in.y0;
                const Source* row = opaque((const Source*)(source + y * in.y_stride));
#pragma unroll
                for (int i = 0; i < N; ++i) gathered[ahead].at[i] = __ldg(row + offsets[i]);
            }
#pragma unroll
            for (int ahead = 0; ahead < RUNS_AHEAD; ++ahead) {
                const auto store_to = storer(gathered[ahead]);
                const int run = first_run + done + ahead;
                if (!stores || run > last_run) continue;
                const int y_begin = max(runs[run].begin - out.y0, 0);
                const int y_end = min(runs[run + 1].begin - out.y0, out.ny);
                char* first_row = target + y_begin * out.y_stride;
#pragma unroll 1
                for (int z = 0; z < planes; ++z, first_row += out.z_stride) {
                    char* row = first_row;
#pragma unroll 1
                    for (int y = y_begin; y < y_end; ++y, row += out.y_stride) store_to(row);
                }
            }
        }
    }
};

extern "C" __global__ void __launch_bounds__(THREADS)
gather(const char* __restrict__ source, char* __restrict__ target, const Job job,
       const Run* __restrict__ z_runs, const Run* __restrict__ y_runs,
       const int* __restrict__ x_sources, int first_z_run, int first_y_run, int last_y_run,
       int runs_per_thread, int vector_blocks, Divisor vectors) {
    const Box &in = job.source, &out = job.target;
    const Block block = job.block();
    const Run* z_run = z_runs + first_z_run + block.z;
    const int z_begin = max(z_run[0].begin - out.z0, 0);
    const int planes = min(z_run[1].begin - out.z0, out.nz) - z_begin;
    const auto walk = [&](int group) {
        return Walk{in, out, source + in.row(block.batch, z_run->source - in.z0, 0),
                    target + out.row(block.batch, z_begin, 0), planes, y_runs,
                    first_y_run + group * runs_per_thread, last_y_run, runs_per_thread, x_sources};
    };
    const int row_units = out.nx * VOXEL_UNITS, row_bytes = row_units * sizeof(Source);

    if (SHIFTED && block.x >= vector_blocks) {
        const u32 item = (block.x - vector_blocks) * THREADS + threadIdx.x;
        const int place = item % (2 * UNITS);
        const int unit = place < UNITS ? place : max(row_units - 2 * UNITS, 0) + place;
        walk(item / (2 * UNITS)).copy<1>(unit, unit < row_units, [=](Pack<Source, 1> value) {
            return [=](char* row) {
                Source* address = (Source*)row + unit;
                const int start = unit * int(sizeof(Source)) - int(u64(address) & 15);
                if (!is_whole(start, row_bytes)) *address = value.at[0];
            };
        });
        return;
    }

    const u32 thread = block.x * THREADS + threadIdx.x;
    const bool only_serves = SHIFTED && thread % 32 == 0;
    const u32 item = SHIFTED ? max(int(thread - thread / 32) - 1, 0) : thread;
    const int vector = item % vectors;
    walk(item / vectors).copy<UNITS>(vector * UNITS, !only_serves, [=](Units units) {
        const Words own = bit_cast<Words>(units);
        Words left = {};
#pragma unroll
        for (int i = 0; i < 4 * SHIFTED; ++i) left.at[i] = __shfl_up_sync(WHOLE_WARP, own.at[i], 1);
        return [=](char* row) {
            const int lag = SHIFTED ? int(u64(row) & 15) : 0, start = vector * 16 - lag;
            if (!SHIFTED || is_whole(start, row_bytes)) {
                store<true>((uint4*)(row + start), bit_cast<uint4>(straddle(left, own, lag)));
            }
        };
    });
}
