// The 2-D filter's usual inner loop. Each input is loaded once for all the output rows, as loads
// limit a sum.
#pragma once

#include "filter_phase.h"

// With this many vectors in each output row, the sums fill most of the registers.
constexpr Index kFilteredVectors = 5;

template <class Sum>
struct FilterSum {
    const FilterPhase<Sum> phase;

    void operator()() const {
        phase.for_each_part([&](Home home, Span bytes) {
            Index at = sum_vectors<kFilteredVectors>(home, bytes.begin, bytes.end);
            at = sum_vectors<2>(home, at, bytes.end);
            at = sum_vectors<1>(home, at, bytes.end);
            if (at < bytes.end) sum_vectors<1>(home, bytes.end - kVectorBytes, bytes.end);
        });
    }

  private:
    using Input = FilterInput<Sum>;

    template <Index Vectors>
    using Sums = Vector<Sum>[kFilteredRows][Vectors];

    template <Index Vectors>
    __attribute__((noinline)) Index sum_vectors(Home home, Index at, Index stop) const {
        constexpr Index step = Vectors * kVectorBytes;
        const Index skipped = phase.skipped_in(home);
        const Rows& outputs = phase.outputs;
        for (; at + step <= stop; at += step) {
            const Span asked = phase.upcoming_for({at, at + step});
            Sums<Vectors> sums;
            UNROLLED for (auto& row : sums) UNROLLED for (auto& sum : row) sum = Vector<Sum>{};
            for (const Input* input = phase.inputs; input < phase.inputs_end; ++input) {
                if (const Byte* const row = input->upcoming) {
                    for (Index i = asked.begin; i < asked.end; i += kCacheLine) prefetch<1>(row, i);
                }
                const Byte* const row = input->data[home] + (at - skipped);
                if (input->has_gaps)
                    add_row<0, kFilteredRows, true>(*input, row, sums);
                else
                    add_row_to_its_outputs(*input, row, sums);
            }
            UNROLLED for (Index o = 0; o < kFilteredRows; ++o) {
                Byte* const to = outputs.data + o * outputs.stride + at;
                UNROLLED for (Index v = 0; v < Vectors; ++v)
                    write(to + v * kVectorBytes, sums[o][v]);
            }
        }
        return at;
    }

    // Each span of outputs has a loop of its own, so that the taps need no tests.
    template <Index First = 0, Index Stop = kFilteredRows, Index Vectors>
    ALWAYS_INLINE void add_row_to_its_outputs(const Input& input, const Byte* row,
                                              Sums<Vectors>& sums) const {
        if constexpr (Stop - First > 1) {
            if constexpr (Stop == kFilteredRows) {
                if (input.outputs.begin > First)
                    return add_row_to_its_outputs<First + 1>(input, row, sums);
            }
            if (input.outputs.end < Stop) {
                return add_row_to_its_outputs<First, Stop - 1>(input, row, sums);
            }
        }
        add_row<First, Stop, false>(input, row, sums);
    }

    template <Index First, Index Stop, bool HasGaps, Index Vectors>
    ALWAYS_INLINE void add_row(const Input input, const Byte* row, Sums<Vectors>& sums) const {
        const Index* offset = phase.offsets;
        for (Index tap = phase.first_tap; tap < phase.taps; tap += phase.tap_step) {
            const Byte* const from = opaque(row + *offset++);
            Vector<Sum> values[Vectors];
            UNROLLED for (Index v = 0; v < Vectors; ++v) {
                auto value = read<Vector<Sum>>(from + v * kVectorBytes);
                if constexpr (Stop - First > 1) keep_in_register(value);
                values[v] = value;
            }
            UNROLLED for (Index o = First; o < Stop; ++o) {
                if (HasGaps && __builtin_expect(!is_term(input.weights[o] + tap), false)) continue;
                const Vector<Sum> weight = splat(opaque(input.weights[o])[tap]);
                UNROLLED for (Index v = 0; v < Vectors; ++v) {
                    sums[o][v] = multiply_add(values[v], weight, sums[o][v]);
                }
            }
        }
    }
};
