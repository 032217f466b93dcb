// Warp by a curve. warp.h defines the terms.
//
// A run is taken once for each sub-sample and added to a row of sums, which is scaled and rounded
// at the end.
#include "common/row_sum.h"
#include "point_taps.h"

namespace {

// Clamping the position is the same as dropping the outside tap and renormalising.
template <class In, class Sum>
__attribute__((noinline)) void add_linear(const Volume volume, const Run run, const Triple shift,
                                          Index samples, Sum* sums) {
    for (Index i = 0; i < run.length; ++i) {
        const Triple position = run.centres[i] + shift;
        const Triple p{volume.clamped(position, Z), volume.clamped(position, Y),
                       volume.clamped(position, X)};
        const auto along = [&](Axis axis, const Byte* lower,
                               auto value_at) __attribute__((always_inline)) {
            const Sum value = value_at(lower), upper = fraction_of<Sum>(p[axis]);
            if (std::uint32_t(p[axis]) == 0) return value;
            return multiply_add(value_at(lower + volume.strides[axis]), upper, value * (1 - upper));
        };
        const auto row = [&](const Byte* at) __attribute__((always_inline)) {
            return along(X, at, [](const Byte* p) { return read_element<In, Sum>(p); });
        };
        const auto plane = [&](const Byte* at)
                               __attribute__((always_inline)) { return along(Y, at, row); };
        const Byte* corner =
            volume.at(p[Z] >> kPositionBits, p[Y] >> kPositionBits, p[X] >> kPositionBits);
        for (Index s = 0; s < samples; ++s) *sums++ += along(Z, corner + s * sizeof(In), plane);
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

// The same for grey voxels with all `Count` taps along y and x, where lanes are the taps along x.
// Six taps are two runs of four that overlap.
template <class In, Index Count, class Taps>
ALWAYS_INLINE float sum_grey_taps(const Byte* corner, Triple strides, const Taps& zs,
                                  const Taps& ys, const Taps& xs) {
    constexpr Index runs = Count > 4 ? 2 : 1;
    Vector<float, 4> columns[runs] = {};
    for (Index z = 0; z < zs.count; ++z) {
        UNROLLED for (Index run = 0; run < runs; ++run) {
            const Byte* const first = corner + z * strides[Z] + run * (Count - 4) * sizeof(In);
            const auto row = [&](Index y) {
                return read_four<In>(first + y * strides[Y]) * ys.weights[y];
            };
            auto plane = (row(0) + row(1)) + (row(2) + row(3));
            if constexpr (Count == 6) plane += row(4) + row(5);
            columns[run] += plane * zs.weights[z];
        }
    }
    const auto term = [&](Index x) {
        return (x < 4 ? columns[0][x] : columns[runs - 1][x - 2]) * xs.weights[x];
    };
    const float sum = (term(0) + term(1)) + (term(2) + term(3));
    if constexpr (Count == 6) return sum + (term(4) + term(5));
    return sum;
}

template <class In, class Sum, Index Lanes>
__attribute__((noinline)) void add_by_curve(const Curve<Sum, Lanes>& curve, const Volume volume,
                                            const Run run, const Triple shift, Index samples,
                                            Sum* sums) {
    constexpr Index grey_taps = Lanes == 4 ? 4 : 6;
    // Lanes along x gain 69% and 49%.
    const bool is_grey = std::is_same_v<Sum, float> && samples == 1 && curve.taps == grey_taps &&
                         takes(FastPath::grey_points);
    for (Index i = 0; i < run.length; ++i) {
        const Triple position = run.centres[i] + shift;
        const PointTaps<Sum, Lanes> zs(curve, volume, position, Z), ys(curve, volume, position, Y),
            xs(curve, volume, position, X);
        const Byte* corner = volume.at(zs.first, ys.first, xs.first);
        if constexpr (std::is_same_v<Sum, float>) {
            if (is_grey && ys.count == grey_taps && xs.count == grey_taps) {
                *sums++ += sum_grey_taps<In, grey_taps>(corner, volume.strides, zs, ys, xs);
                continue;
            }
        }
        for (Index s = 0; s < samples; ++s) {
            *sums++ += sum_taps<In, Sum>(corner + s * sizeof(In), volume.strides, zs, ys, xs);
        }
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
          // The loop for linear weights gains 110% and 93%.
          is_linear_(is_triangle(warp.curve) && takes(FastPath::linear_points)),
          store_(format.sum, format.target),
          sums_(scratch.take<Sum>(kLongestRun * format.samples)) {}

  private:
    void sample(const Volume& volume, const Run& run, Byte* to) override {
        const Index samples = format_.samples, elements = run.length * samples;
        std::fill_n(sums_, elements, 0);
        for_each_subsample({}, [&](Triple shift) {
            is_linear_ ? add_linear<In>(volume, run, shift, samples, sums_)
                       : add_by_curve<In>(curve_, volume, run, shift, samples, sums_);
        });
        const Byte* row = reinterpret_cast<Byte*>(sums_);
        const auto share = Sum(1 / subsample_count());
        store_({&row, &share, 1}, {to, 0}, {0, 1}, elements);
    }

    Curve<Sum, Lanes> curve_;
    bool is_linear_;
    RowSum<Sum> store_;
    Sum* sums_;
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
