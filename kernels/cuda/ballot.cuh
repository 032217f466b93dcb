// The tables of a Vote, and the taps that they give one voxel.
//
// A table has a Row for each output, and TAPS + 1 weights: those of its taps, padded with zeros,
// and then their sum. Weight holds that sum, and Total the product of three.

struct alignas(16) Row {
    int first, last, nearest;
};

// One output's taps along an axis. Positions count from the start of the source's box.
template <int TAPS>
struct Taps {
    int first, last, nearest;
    const Weight* weights;

    __device__ Taps(const Row* rows, const Weight* all_weights, int output, int box_start) {
        const Row row = rows[output];
        first = row.first - box_start, last = row.last - box_start;
        nearest = row.nearest - box_start;
        weights = all_weights + i64(output) * (TAPS + 1);
    }
    // A padding tap reads the last input again, so reads stay inside the box.
    __device__ u32 input(int tap) const { return min(first + tap, last); }
    __device__ Weight weight(u32 tap) const { return __ldg(weights + tap); }
    __device__ Weight total() const { return weight(TAPS); }
};

struct Ballot {
    const char* image;
    i64 z_stride, y_stride;
    Taps<Z_TAPS> zs;
    Taps<Y_TAPS> ys;
    Taps<X_TAPS> xs;

    __device__ const Source* row(u32 z, u32 y) const {
        return (const Source*)(image + z * z_stride + y * y_stride);
    }
    __device__ Source nearest() const { return __ldg(row(zs.nearest, ys.nearest) + xs.nearest); }
};
