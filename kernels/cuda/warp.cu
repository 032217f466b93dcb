// Warp: sample the input at any positions. With TAPS it sums by the polynomials in
// CURVE, with LABEL_BITS it votes, and with neither it copies the nearest voxel.
//
// Positions are Z Y X triples of integers in units of 2^-32 voxel, in the whole input. A block
// owns BLOCK_X elements by BLOCK_Y rows, a compact patch, so that a warp's reads touch few cache
// lines whatever the rotation. A thread owns one element on each of PLANES planes.
//
// Offset is a type that holds the distance in elements between any two in the source's box.

// CURVE is TapPolynomials of resample_cli/core/tap_polynomials.py, with a column for each tap.
enum { AT_START, AT_END, BENDS_BY_T, FIRST_COEFFICIENT };

constexpr u32 HALF_VOXEL = 1u << 31;

constexpr i64 FARTHEST = 1ll << 61, NOWHERE = -2 * FARTHEST;

// With HAS_FRAMES, the items of a batch have their own. Each part is [source axis][output axis].
struct Frame {
    i64 matrix[3][4], half_steps[3][3];
    double for_points[3][4];  // This is the matrix again.
};

struct Grid {
    Frame frame;
    i64 lengths[3];  // of the whole input
    u64 fill;        // the bits of a Target
};

struct Coordinate {
    int voxel;     // the floor
    u32 fraction;

    __device__ explicit Coordinate(i64 position) {
        const i64 ahead = position + SNAP;
        voxel = int(ahead >> 32);
        const u32 low = u32(ahead);
        fraction = low % HALF_VOXEL <= 2 * SNAP ? low & HALF_VOXEL : low - SNAP;
    }
    __device__ int nearest() const { return voxel + (fraction >> 31); }

    // To [0, length - 1]. With two taps, that is the same as dropping one and renormalising.
    __device__ Coordinate clamped(int length) const {
        Coordinate result = *this;
        if (!within(voxel, length - 1)) result.fraction = 0;
        result.voxel = clamp(voxel, 0, length - 1);
        return result;
    }
};

// One axis of the source's box.
struct Axis {
    int length, margin, start;
    Offset stride;

    __device__ bool holds(int voxel) const { return within(voxel - margin, length - 2 * margin); }
    __device__ Offset offset(int voxel) const { return Offset(voxel - start) * stride; }
};

// A tap of weight zero has the offset of a real one, so that every read is inside the box.
template <class Weight, int N>
struct Taps {
    Offset offsets[N];
    Weight weights[N];
};

__device__ Taps<Sum, 2> linear_taps(Coordinate at, Axis axis) {
    at = at.clamped(axis.length);
    const Sum upper = Sum(at.fraction) * Sum(0x1p-32);
    const Offset offset = axis.offset(at.voxel);
    return {{offset, offset + (at.fraction ? axis.stride : 0)}, {1 - upper, upper}};
}

__device__ Taps<u32, 2> label_taps(Coordinate at, Axis axis) {
    at = at.clamped(axis.length);
    const u32 upper = ((at.fraction >> (31 - LABEL_BITS)) + 1) / 2;
    const Offset offset = axis.offset(at.voxel);
    return {{offset, offset + (upper ? axis.stride : 0)}, {(1u << LABEL_BITS) - upper, upper}};
}

// Fused steps are spelt out, so that no variant rounds differently. The tests on CURVE cost
// nothing, as they are settled when the loops are unrolled.
template <int N>
__device__ Sum curve_weight(int tap, Sum t, Sum u) {
    constexpr int rows = sizeof CURVE / sizeof *CURVE / N;
    const auto term = [&](int row) { return Sum(CURVE[row * N + tap]); };
    const Sum v = term(BENDS_BY_T) != 0 ? t : u;
    Sum bend = term(FIRST_COEFFICIENT);
#pragma unroll
    for (int row = FIRST_COEFFICIENT + 1; row < rows; ++row) bend = fused(bend, v, term(row));
    Sum straight = term(AT_START) != 0 ? term(AT_START) * u : 0;
    if (term(AT_END) != 0) straight = fused(term(AT_END), t, straight);
    return fused(t * u, bend, straight);
}

template <int N>
__device__ Taps<Sum, N> curve_taps(Coordinate at, Axis axis) {
    if (!axis.holds(at.nearest())) {
        at.voxel = (at.voxel < axis.margin ? axis.margin : axis.length - axis.margin) - 1;
        at.fraction = HALF_VOXEL;
    }
    const Sum t = Sum(at.fraction) * Sum(0x1p-32), u = 1 - t;
    const int real_tap = min(at.nearest(), axis.length - 1);
    Taps<Sum, N> taps;
    Sum total = 0;
#pragma unroll
    for (int k = 0; k < N; ++k) {
        const int voxel = at.voxel + k + 1 - N / 2;
        taps.weights[k] = within(voxel, axis.length) ? curve_weight<N>(k, t, u) : 0;
        taps.offsets[k] = axis.offset(taps.weights[k] != 0 ? voxel : real_tap);
        total = fused(taps.weights[k], Sum(1), total);
    }
    const Sum scale = 1 / total;
#pragma unroll
    for (int k = 0; k < N; ++k) taps.weights[k] *= scale;
    return taps;
}

template <int N, class ValueAt>
__device__ Sum sum_taps(Taps<Sum, N> taps, ValueAt value_at) {
    Sum sum = 0;
#pragma unroll
    for (int k = 0; k < N; ++k) {
        const Sum value = value_at(taps.offsets[k]);
        if (IS_LINEAR && k == 0) {
            sum = fused(taps.weights[k], value, sum);  // the lower linear tap always has weight
        } else {
            add_tap(sum, taps.weights[k], value);
        }
    }
    return sum;
}

template <int N>
__device__ Sum interpolate(const Source* source, Taps<Sum, N> zs, Taps<Sum, N> ys,
                           Taps<Sum, N> xs) {
    return sum_taps(zs, [&](Offset z) {
        return sum_taps(ys, [&](Offset y) {
            return sum_taps(xs, [&](Offset x) { return widen<Sum>(load(source + (z + y + x))); });
        });
    });
}

constexpr i64 SUBSAMPLES = i64(SUBSAMPLES_Z) * SUBSAMPLES_Y * SUBSAMPLES_X;

template <class Visit>
__device__ void for_each_subsample(const Frame& frame, const i64 (&centre)[3], Visit visit) {
#pragma unroll 1
    for (int k = 1 - SUBSAMPLES_Z; k < SUBSAMPLES_Z; k += 2) {
#pragma unroll 1
        for (int j = 1 - SUBSAMPLES_Y; j < SUBSAMPLES_Y; j += 2) {
#pragma unroll 1
            for (int i = 1 - SUBSAMPLES_X; i < SUBSAMPLES_X; i += 2) {
                const auto along = [&](int axis) {
                    const i64* steps = frame.half_steps[axis];
                    return Coordinate(centre[axis] + steps[0] * k + steps[1] * j + steps[2] * i);
                };
                visit(along(0), along(1), along(2));
            }
        }
    }
}

// Most centres neither snap nor have a tap past an edge. A path for them takes 19% off the time
// of linear.
__device__ bool is_plain(const Axis (&axes)[3], const i64 (&centre)[3]) {
    bool result = true;
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
        const int inset = axes[axis].margin ? axes[axis].margin : TAPS / 2 - 1;
        result &= (u32(centre[axis]) + SNAP) % HALF_VOXEL > 2 * SNAP;
        result &= within(int(centre[axis] >> 32) - inset, max(axes[axis].length - 2 * inset - 1, 0));
    }
    return result;
}

template <int N>
__device__ Sum plain_curve(const Source* source, const Axis (&axes)[3], const i64 (&centre)[3]) {
    Sum weights[3][N];
    Offset corner = 0;
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
        const u32 fraction = u32(centre[axis]);
        const Sum t = Sum(fraction) * Sum(0x1p-32), u = Sum(-fraction) * Sum(0x1p-32);
#pragma unroll
        for (int k = 0; k < N; ++k) weights[axis][k] = curve_weight<N>(k, t, u);
        corner += axes[axis].offset(int(centre[axis] >> 32) + 1 - N / 2);
    }
    const auto along = [&](int axis, auto value_at) {
        Sum sum = 0;
#pragma unroll
        for (int k = 0; k < N; ++k) sum = fused(weights[axis][k], value_at(k), sum);
        return sum;
    };
    return along(0, [&](int z) {
        return along(1, [&](int y) {
            const Source* row = opaque(source + (corner + z * axes[0].stride + y * axes[1].stride));
            return along(2, [&](int x) { return widen<Sum>(load(row + x * SAMPLES)); });
        });
    });
}

__device__ Sum plain_linear(const Source* source, const Axis (&axes)[3], const i64 (&centre)[3]) {
    const auto mix = [&](int axis, Sum lower, Sum upper) {
        const Sum weight = Sum(u32(centre[axis])) * Sum(0x1p-32);
        return fused(weight, upper, fused(1 - weight, lower, Sum(0)));
    };
    const auto row = [&](Offset offset) {
        const Source* pair = opaque(source + offset);
        return mix(2, widen<Sum>(load(pair)), widen<Sum>(load(pair + SAMPLES)));
    };
    const auto plane = [&](Offset at) { return mix(1, row(at), row(at + axes[1].stride)); };
    Offset corner = 0;
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) corner += axes[axis].offset(int(centre[axis] >> 32));
    return mix(0, plane(corner), plane(corner + axes[0].stride));
}

// A template, so that only the method's own branch is compiled for its types.
template <int taps_per_axis, class Value>
__device__ Target sample(const Value* source, const Frame& frame, u64 fill, const Axis (&axes)[3],
                         const i64 (&centre)[3]) {
    if constexpr (taps_per_axis && SUBSAMPLES == 1) {
        if (is_plain(axes, centre)) {
            if constexpr (IS_LINEAR) return narrow<Target>(plain_linear(source, axes, centre));
            else return narrow<Target>(plain_curve<taps_per_axis>(source, axes, centre));
        }
    }
    Offset nearest = 0;
    bool is_inside = true;
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
        const int voxel = Coordinate(centre[axis]).nearest();
        is_inside &= axes[axis].holds(voxel);
        nearest += axes[axis].offset(voxel);
    }
    if (!is_inside) return bit_cast<Pack<Target, 8 / sizeof(Target)>>(fill).at[0];

    if constexpr (!taps_per_axis && !LABEL_BITS) {
        return source[nearest];
    } else if constexpr (!taps_per_axis) {
        return elect<u64>(source[nearest], [&](auto visit) {
            for_each_subsample(frame, centre, [&](Coordinate z, Coordinate y, Coordinate x) {
                const auto zs = label_taps(z, axes[0]), ys = label_taps(y, axes[1]),
                           xs = label_taps(x, axes[2]);
#pragma unroll
                for (int tap = 0; tap < 8; ++tap) {
                    const int k = tap / 4, j = tap / 2 % 2, i = tap % 2;
                    visit(source[zs.offsets[k] + ys.offsets[j] + xs.offsets[i]],
                          u64(zs.weights[k] * ys.weights[j]) * xs.weights[i]);
                }
            });
        });
    } else {
        constexpr auto taps = [](Coordinate at, Axis axis) {
            if constexpr (IS_LINEAR) return linear_taps(at, axis);
            else return curve_taps<taps_per_axis>(at, axis);
        };
        Sum sum = 0;
        for_each_subsample(frame, centre, [&](Coordinate z, Coordinate y, Coordinate x) {
            const Sum value =
                interpolate(source, taps(z, axes[0]), taps(y, axes[1]), taps(x, axes[2]));
            sum = SUBSAMPLES > 1 ? sum + value : value;
        });
        return narrow<Target>(SUBSAMPLES > 1 ? sum / SUBSAMPLES : sum);
    }
}

// With HOLDS_EDGES, a coordinate that lies outside moves onto the nearer edge voxel.
__device__ i64 onto_edges(i64 position, Axis axis) {
    if (!HOLDS_EDGES || position == NOWHERE) return position;
    if (axis.holds(Coordinate(position).nearest())) return position;
    return min(max(position, i64(axis.margin) << 32), i64(axis.length - 1 - axis.margin) << 32);
}

template <class T>
__device__ i64 rounded(T position) {
    return is_same<T, float> ? __float2ll_rn(position) : __double2ll_rn(position);
}

// With ARE_POSITIONS the matrix is the identity, and a point needs no arithmetic in float64.
__device__ i64 position_of(const Point (&point)[3], const Frame& frame, int axis) {
    if constexpr (ARE_POSITIONS && !HOLDS_EDGES) {
        const Point position = point[axis] * Point(0x1p32);
        return fabs(position) < Point(FARTHEST) ? rounded(position) : NOWHERE;
    } else {
        const double position = times(frame.for_points[axis], point);
        if (position != position) return NOWHERE;
        return rounded(fmin(fmax(position, double(-FARTHEST)), double(FARTHEST)));
    }
}

// A multiprocessor holds 2,048 threads on the data-centre cards, and on others as few as 1,024.
constexpr int MOST_BLOCKS =
    (__CUDA_ARCH__ % 100 == 0 && __CUDA_ARCH__ <= 1000 ? 2048 : 1024) / THREADS;
constexpr int RESIDENT_BLOCKS = MIN_BLOCKS < MOST_BLOCKS ? MIN_BLOCKS : MOST_BLOCKS;

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
warp(const char* __restrict__ source, char* __restrict__ target, const Job job,
     const Frame* __restrict__ frames, const Grid grid, const Given given) {
    const Box &in = job.source, &out = job.target;
    const Block block = job.block();
    const u32 element = block.x * BLOCK_X + threadIdx.x % BLOCK_X;
    const int y = block.y * (THREADS / BLOCK_X) + threadIdx.x / BLOCK_X, first_z = block.z * PLANES;
    if (element >= out.nx * SAMPLES || y >= out.ny) return;

    const Axis axes[3] = {
        {int(grid.lengths[0]), MARGIN_Z, in.z0, Offset(u64(in.z_stride) / sizeof(Source))},
        {int(grid.lengths[1]), MARGIN_Y, in.y0, Offset(u64(in.y_stride) / sizeof(Source))},
        {int(grid.lengths[2]), MARGIN_X, in.x0, SAMPLES}};
    const Frame& frame = HAS_FRAMES ? frames[given.item(block.batch)] : grid.frame;
    i64 centre[3];
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
        const i64* steps = frame.matrix[axis];
        centre[axis] = steps[3] + steps[0] * u32(out.z0 + first_z) + steps[1] * u32(out.y0 + y) +
                       steps[2] * u32(out.x0 + element / SAMPLES);
    }
    const Source* values = (const Source*)(source + in.row(block.batch, 0, 0)) + element % SAMPLES;
    target += out.row(block.batch, first_z, y) + i64(element) * sizeof(Target);
    // Each point is asked for a plane ahead, so that it arrives while the one before is sampled.
    const char* ahead = given.at(first_z, y, element / SAMPLES);
    Point point[3];
    if (HAS_POINTS) given.read(ahead, point);
    const int stop_z = min(first_z + PLANES, out.nz);
#pragma unroll 1
    for (int z = first_z; z < stop_z; ++z, target += out.z_stride) {
        i64 held[3];
#pragma unroll
        for (int axis = 0; axis < 3; ++axis) {
            const i64 position = HAS_POINTS ? position_of(point, frame, axis) : centre[axis];
            held[axis] = onto_edges(position, axes[axis]);
            centre[axis] += frame.matrix[axis][0];
        }
        if (HAS_POINTS && z + 1 < stop_z) given.read(ahead += given.z_stride, point);
        store<true>((Target*)target, sample<TAPS>(values, frame, grid.fill, axes, held));
    }
}
