// Warp by linear and cubic interpolation. warp.h defines the terms.
//
// A run is taken once for each sub-sample and added to a row of sums, which is scaled and rounded
// at the end.
#include "row_sum.h"
#include "warp.h"

namespace {

template <class Sum>
ALWAYS_INLINE Sum fraction_of(Index position) {
    return Sum(position & (kVoxel - 1)) * Sum(1.0 / kVoxel);
}

// Clamping the position is the same as dropping the outside tap and renormalising.
template <class In, class Sum>
void add_linear(const Volume volume, const Run run, Index samples, Sum* sums) {
    Triple position = run.start;
    for (Index i = 0; i < run.length; ++i, position = position + run.step) {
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

template <class Sum>
struct CubicTaps {
    Index first, count;
    Sum weights[4];

    ALWAYS_INLINE CubicTaps(const Volume& volume, Triple position, Axis axis) {
        const Index length = volume.shape[axis];
        const Index p = std::clamp(snapped(position[axis], volume.snap), -kHalfVoxel,
                                   length * kVoxel - kHalfVoxel);
        first = p >> kPositionBits;
        count = 1;
        weights[0] = 1;
        if (std::uint32_t(p) == 0) return;
        // Keys' curve with a = -1/2, factored so that no weight rounds to zero.
        const Sum t = fraction_of<Sum>(p), u = fraction_of<Sum>(-p), bend = t * u / 2;
        weights[0] = -bend * u;
        weights[1] = u + bend * (2 - 3 * t);
        weights[2] = t + bend * (2 - 3 * u);
        weights[3] = -bend * t;
        first -= 1;
        count = 4;
        if (first < 0 || first + count > length) drop_outside(length);
    }

    void drop_outside(Index length) {
        const Span kept = Span{first, first + count} & Span{0, length};
        Sum total = 0;
        for (Index i = kept.begin; i < kept.end; ++i) total += weights[i - first];
        for (Index i = kept.begin; i < kept.end; ++i)
            weights[i - kept.begin] = weights[i - first] / total;
        first = kept.begin;
        count = kept.size();
    }
};

template <class In, class Sum>
ALWAYS_INLINE Sum sum_taps(const Byte* corner, Triple strides, const CubicTaps<Sum>& zs,
                           const CubicTaps<Sum>& ys, const CubicTaps<Sum>& xs) {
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

// The same for grey voxels with four taps along y and x, where lanes can be the taps along x.
template <class In>
ALWAYS_INLINE float sum_grey_taps(const Byte* corner, Triple strides, const CubicTaps<float>& zs,
                                  const CubicTaps<float>& ys, const CubicTaps<float>& xs) {
    Vector<float, 4> columns{};
    for (Index z = 0; z < zs.count; ++z) {
        const auto row = [&](Index y) {
            return read_four<In>(corner + z * strides[Z] + y * strides[Y]) * ys.weights[y];
        };
        columns += ((row(0) + row(1)) + (row(2) + row(3))) * zs.weights[z];
    }
    return (columns[0] * xs.weights[0] + columns[1] * xs.weights[1]) +
           (columns[2] * xs.weights[2] + columns[3] * xs.weights[3]);
}

template <class In, class Sum>
void add_cubic(const Volume volume, const Run run, Index samples, Sum* sums) {
    Triple position = run.start;
    for (Index i = 0; i < run.length; ++i, position = position + run.step) {
        const CubicTaps<Sum> zs(volume, position, Z), ys(volume, position, Y),
            xs(volume, position, X);
        const Byte* corner = volume.at(zs.first, ys.first, xs.first);
        if constexpr (std::is_same_v<Sum, float>) {
            if (samples == 1 && ys.count == 4 && xs.count == 4) {
                *sums++ += sum_grey_taps<In>(corner, volume.strides, zs, ys, xs);
                continue;
            }
        }
        for (Index s = 0; s < samples; ++s) {
            *sums++ += sum_taps<In>(corner + s * sizeof(In), volume.strides, zs, ys, xs);
        }
    }
}

template <class Sum>
class Interpolator : public WarpWorker {
  public:
    Interpolator(const Format& format, const Warp& warp, Index longest_run, Scratch& scratch)
        : WarpWorker(format, warp),
          add_(with_element_type<Sum>(format.source,
                                      [&](auto element) -> Add {
                                          using In = decltype(element);
                                          return warp.method == WarpMethod::linear
                                                     ? add_linear<In, Sum>
                                                     : add_cubic<In, Sum>;
                                      })),
          store_(format.sum, format.target),
          sums_(scratch.take<Sum>(longest_run * format.samples)) {}

  private:
    using Add = void (*)(Volume, Run, Index samples, Sum* sums);

    void sample(const Volume& volume, const Run& run, Byte* to) override {
        const Index elements = run.length * format_.samples;
        std::fill_n(sums_, elements, 0);
        for_each_subsample(run.start, [&](Triple start) {
            add_(volume, {start, run.step, run.length}, format_.samples, sums_);
        });
        const Byte* row = reinterpret_cast<Byte*>(sums_);
        const auto share = Sum(1 / subsample_count());
        store_({&row, &share, 1}, {to, 0}, {0, 1}, elements);
    }

    Add add_;
    RowSum<Sum> store_;
    Sum* sums_;
};

}  // namespace

std::unique_ptr<Worker> make_interpolator(const Format& format, const Warp& warp, Index longest_run,
                                          Scratch& scratch) {
    if (format.sum.bytes == 4)
        return std::make_unique<Interpolator<float>>(format, warp, longest_run, scratch);
    return std::make_unique<Interpolator<double>>(format, warp, longest_run, scratch);
}
