// Warp by a curve. warp.h defines the terms.
//
// A run is taken once for each sub-sample and added to a row of sums, which is scaled and rounded
// at the end.
#include "common/row_sum.h"
#include "point_taps.h"

namespace {

// Clamping the position is the same as dropping the outside tap and renormalising.
template <class In, class Sum>
void add_linear(const Volume& volume, Positions& at, Index count, Index samples,
                Corners<In>& corners, Sum* sums) {
    alignas(kCacheLine) Sum uppers[3][kLongestRun], values[kLongestRun];
    for (Axis axis : {Z, Y, X}) {
        at[axis].clamp(volume.shape[axis], count);
        for (Index i = 0; i < count; ++i)
            uppers[axis][i] = share_of_voxel<Sum>(at[axis].fractions[i]);
        std::fill(uppers[axis] + count, uppers[axis] + round_up(count, kLanes<Sum>), 0);
    }
    for (Index s = 0; s < samples; ++s) {
        corners.read_around(volume, at, count, s * sizeof(In));
        for (Index i = 0; i < count; i += kLanes<Sum>) {
            const auto mix = [&](Axis axis, Vector<Sum> lower, Vector<Sum> upper) {
                const auto share = read<Vector<Sum>>(uppers[axis] + i);
                return share == 0 ? lower : multiply_add(upper, share, lower * (1 - share));
            };
            const auto corner = [&](int n) {
                return read_vector<In, Sum>(reinterpret_cast<const Byte*>(corners.values[n] + i));
            };
            const auto row = [&](int n) { return mix(X, corner(n), corner(n + 1)); };
            write(values + i, mix(Z, mix(Y, row(0), row(2)), mix(Y, row(4), row(6))));
        }
        for (Index i = 0; i < count; ++i) sums[i * samples + s] += values[i];
    }
}

template <class In, class Sum, class Taps>
ALWAYS_INLINE Sum sum_taps(const Byte* corner, Triple strides, const Taps& zs, const Taps& ys,
                           const Taps& xs) {
    Sum sum = 0;
    for (Index z = 0; z < zs.count; ++z) {
        Sum plane = 0;
        for (Index y = 0; y < ys.count; ++y) {
            const Byte* row = corner + z * strides[Z] + y * strides[Y];
            const auto tap = [&](Index x) {
                return read_element<In, Sum>(row + x * strides[X]) * xs.weights[x];
            };
            Sum line = tap(0);
            if (xs.count == 4)
                line = (line + tap(1)) + (tap(2) + tap(3));
            else
                for (Index x = 1; x < xs.count; ++x) line += tap(x);
            plane = multiply_add(line, ys.weights[y], plane);
        }
        sum = multiply_add(plane, zs.weights[z], sum);
    }
    return sum;
}

template <class In>
ALWAYS_INLINE Vector<float, 4> read_four(const Byte* from) {
    if constexpr (std::is_same_v<In, float>) {
        return read<Vector<float, 4>>(from);
    } else {
        // Reading a whole vector from a copy leaves only a short load once it is inlined, provided
        // that the copy is just as long as what is read.
        using Bits = std::conditional_t<sizeof(In) == 1, std::uint32_t, std::uint64_t>;
        const Vector<Bits, kLanes<float> / 4> padded{read<Bits>(from)};
        const auto values = read_vector<In, float>(reinterpret_cast<const Byte*>(&padded));
        return read<Vector<float, 4>>(&values);
    }
}

ALWAYS_INLINE Vector<float, 4> multiply_add_four(Vector<float, 4> values, float weight,
                                                 Vector<float, 4> sum) {
#if defined(__FMA__)
    return _mm_fmadd_ps(values, _mm_set1_ps(weight), sum);
#else
    return multiply_add(values, splat(weight), sum);
#endif
}

template <class In, class Sum, Index Lanes>
__attribute__((noinline)) void add_point(const Curve<Sum, Lanes>& curve, const Volume& volume,
                                         const Positions& at, Index i, Index samples, Sum* sums) {
    const PointTaps<Sum, Lanes> zs(curve, volume, at[Z][i], Z), ys(curve, volume, at[Y][i], Y),
        xs(curve, volume, at[X][i], X);
    const Byte* corner = volume.at(zs.first, ys.first, xs.first);
    for (Index s = 0; s < samples; ++s) {
        sums[i * samples + s] +=
            sum_taps<In, Sum>(corner + s * sizeof(In), volume.strides, zs, ys, xs);
    }
}

// For a run of grey voxels: the weights of all `Count` taps, and which positions have them all.
// In a plane of the input, there is only one tap along Z.
template <Index Count>
struct RunWeights {
    alignas(kCacheLine) float of[3][Count][kLongestRun];
    std::int32_t is_whole[kLongestRun], is_in_plane[kLongestRun];

    template <Index Lanes>
    void take(const Curve<float, Lanes>& curve, const Volume& volume, const Positions& at,
              Index count) {
        std::fill_n(is_whole, count, 1);
        for (Axis axis : {Z, Y, X}) {
            const AxisPositions& along = at[axis];
            const auto inset = std::int32_t(std::max(volume.margin[axis], Count / 2 - 1));
            const auto room = std::uint32_t(std::max<Index>(volume.shape[axis] - 2 * inset - 1, 0));
            const bool has_planes =
                axis == Z && (curve.on_a_voxel.size() == 1 || volume.shape[Z] == 1);
            const auto planes = std::uint32_t(has_planes ? volume.shape[Z] : 0);
            alignas(kCacheLine) float t[kLongestRun], u[kLongestRun];
            for (Index i = 0; i < count; ++i) {
                const std::uint32_t fraction = along.fractions[i], voxel = along.voxels[i];
                const bool is_on = (fraction == 0) & (voxel < planes);
                is_whole[i] &= is_on | ((fraction != 0) & (voxel - inset < room));
                if (axis == Z) is_in_plane[i] = is_on;
                t[i] = share_of_voxel<float>(fraction);
                u[i] = share_of_voxel<float>(-fraction);
            }
            for (float* shares : {t, u})
                std::fill(shares + count, shares + round_up(count, kLanes<float>), 0);
            for (Index i = 0; i < count; i += kLanes<float>) {
                const auto ts = read<Vector<float>>(t + i), us = read<Vector<float>>(u + i);
                UNROLLED for (Index tap = 0; tap < Count; ++tap) {
                    write(of[axis][tap] + i, curve.weight(tap, ts, us));
                }
            }
        }
    }
};

// Lanes are the taps along x. Six taps are two runs of four that overlap.
template <class In, Index Count, Index Lanes>
__attribute__((noinline)) void add_grey(const Curve<float, Lanes>& curve, const Volume volume,
                                        const Positions& at, Index count,
                                        RunWeights<Count>& weights, float* sums) {
    constexpr Index runs = Count > 4 ? 2 : 1, before = Count / 2 - 1;
    weights.take(curve, volume, at, count);
    alignas(kCacheLine) float columns[runs][kLongestRun][4];
    for (Index i = 0; i < count; ++i) {
        UNROLLED for (Index run = 0; run < runs; ++run) {
            Vector<float, 4> sum{};
            const auto plane = [&](Index z) __attribute__((always_inline)) {
                const Index x = at[X].voxels[i] - before + run * (Count - 4);
                const Byte* row = volume.at(z, at[Y].voxels[i] - before, x);
                Vector<float, 4> halves[2] = {};
                UNROLLED for (Index y = 0; y < Count; ++y, row += volume.strides[Y]) {
                    halves[y % 2] =
                        multiply_add_four(read_four<In>(row), weights.of[Y][y][i], halves[y % 2]);
                }
                return halves[0] + halves[1];
            };
            if (weights.is_whole[i] && weights.is_in_plane[i]) {
                sum = plane(at[Z].voxels[i]);
            } else if (weights.is_whole[i]) {
                UNROLLED for (Index z = 0; z < Count; ++z) {
                    sum = multiply_add_four(plane(at[Z].voxels[i] - before + z),
                                            weights.of[Z][z][i], sum);
                }
            }
            write(columns[run][i], sum);
        }
    }
    for (Index i = 0; i < count; ++i) {
        float sum = 0;
        UNROLLED for (Index x = 0; x < Count; ++x) {
            sum = multiply_add(x < 4 ? columns[0][i][x] : columns[runs - 1][i][x - 2],
                               weights.of[X][x][i], sum);
        }
        sums[i] += sum;
    }
    for (Index i = 0; i < count; ++i) {
        if (!weights.is_whole[i]) add_point<In>(curve, volume, at, i, 1, sums);
    }
}

bool is_triangle(const TapPolynomials& curve) {
    const auto bends = curve.table.begin() + curve.kFirstCoefficient * curve.taps;
    return curve.taps == 2 &&
           std::all_of(bends, curve.table.end(), [](double c) { return c == 0; });
}

template <class In, class Sum, Index Lanes>
class Interpolator : public WarpWorker {
  public:
    Interpolator(const Format& format, const Warp& warp, Scratch& scratch)
        : WarpWorker(format, warp, scratch),
          curve_(warp.curve),
          // The loop for linear weights gains 230%.
          is_linear_(is_triangle(warp.curve) && takes(FastPath::linear_points)),
          // Lanes along x gain 150%.
          is_grey_(!is_linear_ && std::is_same_v<Sum, float> && format.samples == 1 &&
                   curve_.taps == kGreyTaps && takes(FastPath::grey_points)),
          store_(format.sum, format.target),
          sums_(scratch.take<Sum>(kLongestRun * format.samples)),
          corners_(is_linear_ ? new (scratch.take<Corners<In>>(1)) Corners<In>{} : nullptr),
          weights_(is_grey_ ? scratch.take<RunWeights<kGreyTaps>>(1) : nullptr) {}

  private:
    static constexpr Index kGreyTaps = Lanes == 4 ? 4 : 6;

    void add(const Volume& volume, Positions& at, Index count) {
        if (is_linear_) return add_linear(volume, at, count, format_.samples, *corners_, sums_);
        if constexpr (std::is_same_v<Sum, float>) {
            if (is_grey_) return add_grey<In>(curve_, volume, at, count, *weights_, sums_);
        }
        for (Index i = 0; i < count; ++i)
            add_point<In>(curve_, volume, at, i, format_.samples, sums_);
    }

    void sample(const Volume& volume, Span run, Byte* to) override {
        const Index elements = run.size() * format_.samples;
        std::fill_n(sums_, elements, 0);
        for_each_subsample(
            [&](Triple shift) { add(volume, positions_of(run, shift), run.size()); });
        const Byte* row = reinterpret_cast<Byte*>(sums_);
        const auto share = Sum(1 / subsample_count());
        store_({&row, &share, 1}, {to, 0}, {0, 1}, elements);
    }

    Curve<Sum, Lanes> curve_;
    bool is_linear_, is_grey_;
    RowSum<Sum> store_;
    Sum* sums_;
    Corners<In>* corners_;
    RunWeights<kGreyTaps>* weights_;
};

template <class Sum>
std::unique_ptr<Worker> make_for_sums(const Format& format, const Warp& warp, Scratch& scratch) {
    return with_element_type<Sum>(format.source, [&](auto element) -> std::unique_ptr<Worker> {
        using In = decltype(element);
        if (warp.curve.taps <= 4)
            return std::make_unique<Interpolator<In, Sum, 4>>(format, warp, scratch);
        return std::make_unique<Interpolator<In, Sum, 8>>(format, warp, scratch);
    });
}

}  // namespace

std::unique_ptr<Worker> make_interpolator(const Format& format, const Warp& warp,
                                          Scratch& scratch) {
    const auto make = format.sum.bytes == 4 ? make_for_sums<float> : make_for_sums<double>;
    return make(format, warp, scratch);
}
