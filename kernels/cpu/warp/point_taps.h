// The taps of one position along one axis, with weights from a curve's polynomials.
#pragma once

#include "warp.h"

// A curve of at most `Lanes` taps, laid out so that all their weights are computed at once.
template <class Sum, Index Lanes>
class Curve {
  public:
    explicit Curve(const TapPolynomials& given)
        : taps(given.taps), coefficient_count_(given.rows() - given.kFirstCoefficient) {
        if (taps > Lanes || coefficient_count_ > kMostCoefficients) {
            throw std::invalid_argument("the point sampler cannot take so wide a curve");
        }
        for (Index tap = 0; tap < taps; ++tap) {
            at_start_[tap] = Sum(given.at(given.kAtStart, tap));
            at_end_[tap] = Sum(given.at(given.kAtEnd, tap));
            by_t_[tap] = Sum(given.at(given.kBendsByT, tap));
            by_u_[tap] = 1 - by_t_[tap];
            for (Index i = 0; i < coefficient_count_; ++i) {
                coefficients_[i][tap] = Sum(given.at(given.kFirstCoefficient + i, tap));
            }
            if (at_start_[tap] == 0) continue;
            on_a_voxel = {on_a_voxel.size() ? on_a_voxel.begin : tap, tap + 1};
        }
    }

    ALWAYS_INLINE void weigh(Sum t, Sum u, Sum* weights) const {
        const Weights v = by_t_ * t + by_u_ * u;
        Weights bend = coefficients_[0];
        for (Index i = 1; i < coefficient_count_; ++i) bend = bend * v + coefficients_[i];
        const Weights all = (at_start_ * u + at_end_ * t) + t * u * bend;
        std::memcpy(weights, &all, sizeof all);
    }

    // The same for one tap, and for a vector of positions.
    ALWAYS_INLINE Vector<Sum> weight(Index tap, Vector<Sum> t, Vector<Sum> u) const {
        const Vector<Sum> v = by_t_[tap] ? t : u;
        Vector<Sum> bend = splat(coefficients_[0][tap]);
        for (Index i = 1; i < coefficient_count_; ++i) {
            bend = multiply_add(bend, v, splat(coefficients_[i][tap]));
        }
        return multiply_add(t * u, bend, at_start_[tap] * u + at_end_[tap] * t);
    }

    Index taps;
    Span on_a_voxel;  // These taps have weight where the position is a whole number.

  private:
    using Weights = Vector<Sum, Lanes>;
    static constexpr Index kMostCoefficients = 24;

    Index coefficient_count_;
    Weights at_start_{}, at_end_{}, by_t_{}, by_u_{}, coefficients_[kMostCoefficients] = {};
};

// The `count` voxels from `first` on. All lie inside the input, and their weights add up to 1.
template <class Sum, Index Lanes>
struct PointTaps {
    Index first, count;
    Sum weights[Lanes];

    ALWAYS_INLINE PointTaps(const Curve<Sum, Lanes>& curve, const Volume& volume, Index position,
                            Axis axis) {
        const Index length = volume.shape[axis], margin = volume.margin[axis] * kVoxel;
        const Index p =
            std::clamp(position, margin - kHalfVoxel, length * kVoxel - margin - kHalfVoxel);
        const bool is_on_a_voxel = std::uint32_t(p) == 0;
        // Each of the two fractions is rounded from the exact position, so neither loses digits.
        curve.weigh(share_of_voxel<Sum>(p), is_on_a_voxel ? 1 : share_of_voxel<Sum>(-p), weights);
        first = (p >> kPositionBits) + 1 - curve.taps / 2;
        count = curve.taps;
        if (is_on_a_voxel) {
            keep(Span{first + curve.on_a_voxel.begin, first + curve.on_a_voxel.end} &
                 Span{0, length});
        } else if (first < 0 || first + count > length) {
            keep(Span{first, first + count} & Span{0, length});
        }
    }

  private:
    void keep(Span kept) {
        Sum total = 0;
        for (Index i = kept.begin; i < kept.end; ++i) total += weights[i - first];
        for (Index i = kept.begin; i < kept.end; ++i)
            weights[i - kept.begin] = weights[i - first] / total;
        first = kept.begin;
        count = kept.size();
    }
};
