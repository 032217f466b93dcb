// The loops behind RowSum. `i` counts elements along the rows, `tap` counts rows, and `o` targets.
#include "row_sum.h"

#include "elements.h"

namespace {

// More rows of a tile than this at once defeat the prefetcher and the cache's ways.
constexpr Index kRowsAtOnce = 8;
// Streaming to two rows in shorter turns than this halves the speed on AMD's Zen 3.
constexpr Index kStreamedRunBytes = 1 << 10;

template <class In, class Sum, class Out, Index Outputs>
struct Summing {
    Terms<Sum> terms;
    Sum start;
    bool resumes;
    Byte* targets[2];
    Index targets_ahead;

    template <Index Vectors>
    using Sums = Vector<Sum>[Outputs][Vectors];

    ALWAYS_INLINE bool is_term(Index tap, Index o) const {
        return Outputs == 1 || ::is_term(terms.weights + tap * Outputs + o);
    }

    template <Index First, Index Stop, Index Vectors>
    ALWAYS_INLINE void add_row(Index tap, Index i, Sums<Vectors>& sums) const {
        const Byte* from = opaque(terms.rows[tap] + i * sizeof(In));
        Vector<Sum> weights[Outputs];
        const Sum* given = opaque(terms.weights + tap * Outputs);
        UNROLLED for (Index o = First; o < Stop; ++o) weights[o] = splat(given[o]);
        if (terms.ahead && tap >= terms.repeated) {
            prefetch<Vectors * kLanes<Sum> * sizeof(In)>(from, terms.ahead);
        }
        UNROLLED for (Index v = 0; v < Vectors; ++v) {
            auto values = read_vector<In, Sum>(from + v * kLanes<Sum> * sizeof(In));
            if constexpr (Stop - First > 1) keep_in_register(values);
            UNROLLED for (Index o = First; o < Stop; ++o) {
                sums[o][v] = multiply_add(values, weights[o], sums[o][v]);
            }
        }
    }

    template <Index Vectors>
    ALWAYS_INLINE void sum_at(Index i, Sums<Vectors>& sums) const {
        UNROLLED for (Index o = 0; o < Outputs; ++o) {
            UNROLLED for (Index v = 0; v < Vectors; ++v) sums[o][v] = splat(start);
        }
        if (std::is_same_v<Out, Sum> && resumes) {
            UNROLLED for (Index o = 0; o < Outputs; ++o) {
                UNROLLED for (Index v = 0; v < Vectors; ++v) {
                    sums[o][v] = read<Vector<Sum>>(targets[o] + i * sizeof(Sum) + v * kVectorBytes);
                }
            }
        }
        for (Index tap = 0; tap < terms.count; ++tap) {
            if (!is_term(tap, 0))
                add_row<1, Outputs>(tap, i, sums);
            else if (!is_term(tap, Outputs - 1))
                add_row<0, 1>(tap, i, sums);
            else
                add_row<0, Outputs>(tap, i, sums);
        }
    }

    template <Index Vectors>
    ALWAYS_INLINE void write_at(Index i, const Sums<Vectors>& sums) const {
        UNROLLED for (Index o = 0; o < Outputs; ++o) {
            Byte* const to = targets[o] + i * sizeof(Out);
            if (targets_ahead) prefetch<Vectors * kLanes<Sum> * sizeof(Out)>(to, targets_ahead);
            write_vectors<Out, Sum, Vectors>(to, sums[o]);
        }
    }

    template <Index Vectors>
    ALWAYS_INLINE Index sum_vectors(Index i, Index stop) const {
        for (; i + Vectors * kLanes<Sum> <= stop; i += Vectors * kLanes<Sum>) {
            Sums<Vectors> sums;
            sum_at(i, sums);
            write_at(i, sums);
        }
        return i;
    }

    // As stream_row, but straight from the registers.
    ALWAYS_INLINE bool try_streaming(Index length) const {
        constexpr Index size = sizeof(Sum), line = kCacheLine / size;
        // Writing past the cache gains 17% and 46%.
        if (!can_stream(targets[0], targets[1] - targets[0], length, size) ||
            !takes(FastPath::streamed_sums))
            return false;
        const auto address = std::uintptr_t(targets[0]);
        const Index head = -address % kCacheLine / size, tail = (length - head) % line;
        write_part(0, {0, head});
        for (Index first = head; first < length - tail; first += kStreamedRunBytes / size) {
            const Span run{first, std::min(first + kStreamedRunBytes / size, length - tail)};
            alignas(kCacheLine) Byte second[kStreamedRunBytes];
            stream_vectors<1>(stream_vectors<4>(first, run, second), run, second);
            for (Index at = 0; Outputs == 2 && at < run.size() * size; at += kVectorBytes) {
                stream(targets[1] + first * size + at, read<Bytes>(second + at));
            }
        }
        write_part(length - line, {length - tail, length});
        return true;
    }

    // Sums a line's worth from `first` on, and writes a part of it.
    ALWAYS_INLINE void write_part(Index first, Span part) const {
        constexpr Index size = sizeof(Sum);
        if (part.size() == 0) return;
        Sums<kCacheLine / kVectorBytes> sums;
        sum_at(first, sums);
        for (Index o = 0; o < Outputs; ++o) {
            Byte* const to = targets[o] + part.begin * size;
            prefetch<1>(to, targets_ahead);
            std::memcpy(to, reinterpret_cast<Byte*>(sums[o]) + (part.begin - first) * size,
                        part.size() * size);
        }
    }

    // The run of a second target waits in `second`.
    template <Index Vectors>
    ALWAYS_INLINE Index stream_vectors(Index i, Span run, Byte* second) const {
        for (; i + Vectors * kLanes<Sum> <= run.end; i += Vectors * kLanes<Sum>) {
            Sums<Vectors> sums;
            sum_at(i, sums);
            UNROLLED for (Index v = 0; v < Vectors; ++v) {
                const Index at = i + v * kLanes<Sum>;
                stream(targets[0] + at * sizeof(Sum), Bytes(sums[0][v]));
                if constexpr (Outputs == 2) {
                    write(second + (at - run.begin) * sizeof(Sum), sums[1][v]);
                }
            }
        }
        return i;
    }

    void sum_elements(Index o, Index length) const {
        for (Index i = 0; i < length; ++i) {
            Sum sum = resumes ? read_element<Out, Sum>(targets[o] + i * sizeof(Out)) : start;
            for (Index tap = 0; tap < terms.count; ++tap) {
                const Sum value = read_element<In, Sum>(terms.rows[tap] + i * sizeof(In));
                if (is_term(tap, o))
                    sum = multiply_add(value, terms.weights[tap * Outputs + o], sum);
            }
            write_element<Out>(targets[o] + i * sizeof(Out), sum);
        }
    }
};

template <class In, class Sum, class Out, Index Outputs>
void sum_rows(const Terms<Sum>& terms, Sum start, bool resumes, const Rows& target, Index y,
              Index length) {
    const Summing<In, Sum, Out, Outputs> summing{
        terms, start, resumes, {target[y], target[y + Outputs - 1]}, target.ahead};
    if (length < kLanes<Sum>) {
        for (Index o = 0; o < Outputs; ++o) summing.sum_elements(o, length);
        return;
    }
    if constexpr (std::is_same_v<In, Sum> && std::is_same_v<Out, Sum>) {
        if (target.streams && summing.try_streaming(length)) return;
    }

    // A ragged end is one vector that overlaps the rest, summed before any of it is overwritten.
    const bool is_ragged = length % kLanes<Sum> != 0;
    Vector<Sum> last[Outputs][1] = {};
    if (is_ragged) summing.sum_at(length - kLanes<Sum>, last);
    Index done = 0;
    // The most sums that fit the registers. Scalar conversions would gain nothing from them.
    if constexpr (std::is_same_v<Sum, float> || std::is_same_v<In, Out>) {
        done = summing.template sum_vectors<Outputs == 1 ? 8 : 6>(done, length);
    }
    done = summing.template sum_vectors<4>(done, length);
    summing.template sum_vectors<1>(done, length);
    if (is_ragged) summing.write_at(length - kLanes<Sum>, last);
}

}  // namespace

template <class Sum>
RowSum<Sum>::RowSum(Type source, Type target) : can_resume_(target == Type{'f', sizeof(Sum)}) {
    with_element_type<Sum>(can_resume_ ? source : target, [&](auto stored) {
        using Stored = decltype(stored);
        loops_[0] = can_resume_ ? sum_rows<Stored, Sum, Sum, 1> : sum_rows<Sum, Sum, Stored, 1>;
        loops_[1] = can_resume_ ? sum_rows<Stored, Sum, Sum, 2> : sum_rows<Sum, Sum, Stored, 2>;
    });
}

template <class Sum>
void RowSum<Sum>::operator()(Terms<Sum> terms, Rows target, Span ys, Index length) const {
    const Loop loop = loops_[ys.size() - 1];
    bool resumes = false;
    // Taking many rows in several rounds gains 73% and 5%.
    for (; can_resume_ && terms.ahead && terms.count > kRowsAtOnce * 3 / 2 &&
           takes(FastPath::rows_in_rounds);
         resumes = true) {
        target.streams = false;
        Terms<Sum> first = terms;
        first.count = kRowsAtOnce;
        loop(first, 0, resumes, target, ys.begin, length);
        terms.rows += kRowsAtOnce;
        terms.weights += kRowsAtOnce * ys.size();
        terms.count -= kRowsAtOnce;
        terms.repeated -= kRowsAtOnce;
    }
    loop(terms, 0, resumes, target, ys.begin, length);
}

template class RowSum<float>;
template class RowSum<double>;
