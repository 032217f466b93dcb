// The loops behind RowSum. `i` counts elements along the rows, and `tap` counts rows.
#include "row_sum.h"

#include "elements.h"

namespace {

// More rows than this at once defeat the prefetcher and the cache's ways.
constexpr Index kRowsAtOnce = 8;

template <class In, class Sum, class Out>
struct Terms {
    const Byte* const* rows;
    const Sum* weights;
    Index count;
    Sum start;
    bool resumes;
    Byte* target;

    template <Index Vectors>
    ALWAYS_INLINE void sum_at(Index i, Vector<Sum>* sums) const {
        UNROLLED for (Index v = 0; v < Vectors; ++v) sums[v] = splat(start);
        if (std::is_same_v<Out, Sum> && resumes) {
            UNROLLED for (Index v = 0; v < Vectors; ++v) {
                sums[v] = read<Vector<Sum>>(target + i * sizeof(Sum) + v * kVectorBytes);
            }
        }
        for (Index tap = 0; tap < count; ++tap) {
            const Byte* from = rows[tap] + i * sizeof(In);
            const Vector<Sum> weight = splat(weights[tap]);
            UNROLLED for (Index v = 0; v < Vectors; ++v) {
                const auto values = read_vector<In, Sum>(from + v * kLanes<Sum> * sizeof(In));
                sums[v] = multiply_add(values, weight, sums[v]);
            }
        }
    }

    template <Index Vectors>
    ALWAYS_INLINE Index sum_vectors(Index i, Index stop) const {
        for (; i + Vectors * kLanes<Sum> <= stop; i += Vectors * kLanes<Sum>) {
            Vector<Sum> sums[Vectors];
            sum_at<Vectors>(i, sums);
            write_vectors<Out, Sum, Vectors>(target + i * sizeof(Out), sums);
        }
        return i;
    }

    void sum_elements(Index length) const {
        for (Index i = 0; i < length; ++i) {
            Sum sum = resumes ? read_element<Out, Sum>(target + i * sizeof(Out)) : start;
            for (Index tap = 0; tap < count; ++tap) {
                const Sum value = read_element<In, Sum>(rows[tap] + i * sizeof(In));
                sum = multiply_add(value, weights[tap], sum);
            }
            write_element<Out>(target + i * sizeof(Out), sum);
        }
    }
};

template <class In, class Sum, class Out>
void sum_rows(const Byte* const* rows, const Sum* weights, Index count, Sum start, bool resumes,
              Byte* target, Index length) {
    const Terms<In, Sum, Out> terms{rows, weights, count, start, resumes, target};
    if (length < kLanes<Sum>) return terms.sum_elements(length);

    // A ragged end is one vector that overlaps the rest, summed before any of it is overwritten.
    const bool is_ragged = length % kLanes<Sum> != 0;
    Vector<Sum> last{};
    if (is_ragged) terms.template sum_at<1>(length - kLanes<Sum>, &last);
    Index done = 0;
    if constexpr (std::is_same_v<Sum, float> || std::is_same_v<In, Out>) {
        done = terms.template sum_vectors<8>(done, length);
    }
    done = terms.template sum_vectors<4>(done, length);
    terms.template sum_vectors<1>(done, length);
    if (is_ragged) write_vectors<Out, Sum, 1>(target + (length - kLanes<Sum>)*sizeof(Out), &last);
}

}  // namespace

template <class Sum>
RowSum<Sum>::RowSum(Type source, Type target) : can_resume_(target == Type{'f', sizeof(Sum)}) {
    loop_ = with_element_type<Sum>(can_resume_ ? source : target, [&](auto stored) -> Loop {
        using Stored = decltype(stored);
        return can_resume_ ? sum_rows<Stored, Sum, Sum> : sum_rows<Sum, Sum, Stored>;
    });
}

template <class Sum>
void RowSum<Sum>::operator()(const Byte* const* rows, const Sum* weights, Index count,
                             Byte* target, Index length) const {
    Index done = 0;
    for (; can_resume_ && count - done > kRowsAtOnce * 3 / 2; done += kRowsAtOnce) {
        loop_(rows + done, weights + done, kRowsAtOnce, 0, done > 0, target, length);
    }
    loop_(rows + done, weights + done, count - done, 0, done > 0, target, length);
}

template class RowSum<float>;
template class RowSum<double>;
