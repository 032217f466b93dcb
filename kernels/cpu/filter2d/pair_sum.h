// The 2-D filter's inner loop for outputs that lie two inputs apart, in rows that stay whole.
//
// Each output has two lanes, which add its even and its odd taps. So a *pair* of taps takes plain
// loads, and the only shuffles are those that add the two lanes at the end.
#pragma once

#include "filter_phase.h"

template <class Sum>
class PairSum {
  public:
    PairSum(Index most_inputs, Index most_taps, Scratch& scratch)
        : pairs_(scratch.take<Pair>(most_inputs * ceil_div(most_taps, 2))),
          upcoming_(scratch.take<const Byte*>(most_inputs)) {}

    void operator()(const FilterPhase<Sum>& phase, Index rows) {
        for (Index o = 0; o < rows; ++o) {
            list_pairs(phase, o);
            Byte* const to = phase.outputs.data + o * phase.outputs.stride;
            phase.for_each_part([&](Home home, Span bytes) {
                bytes.size() >= 4 * kVectorBytes ? sum_vectors<4>(phase, home, to, bytes)
                                                 : sum_vectors<1>(phase, home, to, bytes);
            });
        }
    }

  private:
    struct Pair {
        const Byte* inputs[2];  // in each Home
        Sum weights[2];
        bool has_gap;
    };

    void list_pairs(const FilterPhase<Sum>& phase, Index o) {
        Pair* pair = pairs_;
        const Byte** upcoming = upcoming_;
        for (const auto* input = phase.inputs; input < phase.inputs_end; ++input) {
            if (!input->outputs.holds({o, o + 1})) continue;
            if (input->upcoming && input->outputs.begin == o) *upcoming++ = input->upcoming;
            const Index* offset = phase.offsets;
            for (Index tap = phase.first_tap; tap < phase.taps; tap += 2 * phase.tap_step) {
                const Index next = tap + phase.tap_step;
                const Sum even = input->weights[o][tap];
                const Sum odd = next < phase.taps ? input->weights[o][next] : 0;
                *pair++ = {{input->data[InRing] + *offset, input->data[InTile] + *offset},
                           {even, odd},
                           !is_term(&even) || !is_term(&odd)};
                offset += 2;
            }
        }
        pairs_end_ = pair, upcoming_end_ = upcoming;
    }

    // The last step may overlap the one before.
    template <Index Vectors>
    ALWAYS_INLINE void sum_vectors(const FilterPhase<Sum>& phase, Home home, Byte* to,
                                   Span bytes) const {
        constexpr Index step = Vectors * kVectorBytes;
        const Index skipped = phase.skipped_in(home);
        for (Index at = bytes.begin; at < bytes.end; at += step) {
            at = std::min(at, bytes.end - step);
            const Span asked = phase.upcoming_for({at, at + step});
            for (const Byte* const* row = upcoming_; row < upcoming_end_; ++row) {
                for (Index i = asked.begin; i < asked.end; i += kCacheLine) prefetch<1>(*row, i);
            }
            Vector<Sum> sums[2 * Vectors];
            UNROLLED for (auto& sum : sums) sum = Vector<Sum>{};
            for (const Pair* pair = pairs_; pair < pairs_end_; ++pair) {
                const Byte* const from = opaque(pair->inputs[home] + (2 * at - skipped));
                if (pair->has_gap)
                    add<true>(from, splat_pair(pair->weights), sums);
                else
                    add<false>(from, splat_pair(pair->weights), sums);
            }
            UNROLLED for (Index v = 0; v < Vectors; ++v) {
                const auto [even, odd] = unzip(sums[2 * v], sums[2 * v + 1]);
                write(to + at + v * kVectorBytes, in_order(Bytes(even + odd)));
            }
        }
    }

    // Zero times a NaN is a NaN, so an input whose weight is zero is cleared first.
    template <bool HasGap, Index Count>
    ALWAYS_INLINE static void add(const Byte* from, Vector<Sum> weights,
                                  Vector<Sum> (&sums)[Count]) {
        UNROLLED for (Index v = 0; v < Count; ++v) {
            auto values = read<Vector<Sum>>(from + v * kVectorBytes);
            if constexpr (HasGap) values = weights != 0 ? values : 0;
            sums[v] = multiply_add(values, weights, sums[v]);
        }
    }

    Pair *pairs_, *pairs_end_ = nullptr;
    const Byte **upcoming_, **upcoming_end_ = nullptr;
};
