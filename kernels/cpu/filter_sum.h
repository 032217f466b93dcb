// The inner loop of the 2-D filter: one phase of several output rows. filter2d.cpp defines the
// terms. Each input is loaded once for all the rows, as loads limit a sum.
#pragma once

#include "simd.h"

// With these, the sums fill most of the registers.
constexpr Index kFilteredRows = kVectorBytes == 64 ? 4 : 2;
constexpr Index kFilteredVectors = 5, kUnzippedVectors = kVectorBytes == 64 ? 4 : 3;

template <class Sum>
struct FilterInput {
    const Byte *in_ring, *in_tile;
    std::array<const Sum*, kFilteredRows> weights;  // a row of the filter for each output
    Span outputs;                                   // those that meet this input
    bool has_gaps;                                  // some of their weights are no term
    const Byte* upcoming;  // a row of the tile to ask for meanwhile, or null
};

template <class Sum>
struct FilterSum {
    using Input = FilterInput<Sum>;

    const Input *inputs, *inputs_end;
    Index first_tap, tap_step, taps;
    bool unzips;           // outputs lie two inputs apart
    const Index* offsets;  // in a row of the ring, of the input that each of those taps meets
    Rows outputs;          // at least a vector long
    Index upcoming_bytes, upcoming_bytes_per_output;

    // Outputs are counted in elements. Unless they are all there are, they fill a vector.
    void from_ring(Span elements) const { run({&Input::in_ring, 0}, elements); }
    // The tile's rows lack the first `skipped` bytes of the ring's.
    void from_tile(Span elements, Index skipped) const {
        run({&Input::in_tile, skipped}, elements);
    }

  private:
    struct Source {
        const Byte* Input::* row;
        Index skipped;
    };

    template <Index Vectors>
    using Sums = Vector<Sum>[kFilteredRows][Vectors];

    void run(Source source, Span elements) const {
        if (elements.size() == 0) return;
        const Span bytes{elements.begin * Index(sizeof(Sum)),
                         std::max(elements.end, kLanes<Sum>) * Index(sizeof(Sum))};
        unzips ? sum_bytes<true, kUnzippedVectors>(source, bytes)
               : sum_bytes<false, kFilteredVectors>(source, bytes);
    }

    template <bool Unzips, Index Vectors>
    void sum_bytes(Source source, Span bytes) const {
        Index at = sum_vectors<Unzips, Vectors>(source, bytes.begin, bytes.end);
        at = sum_vectors<Unzips, 2>(source, at, bytes.end);
        at = sum_vectors<Unzips, 1>(source, at, bytes.end);
        if (at < bytes.end) sum_vectors<Unzips, 1>(source, bytes.end - kVectorBytes, bytes.end);
    }

    Index upcoming_at(Index at) const {
        return std::min(at / Index(sizeof(Sum)) * upcoming_bytes_per_output, upcoming_bytes);
    }

    template <bool Unzips, Index Vectors>
    __attribute__((noinline)) Index sum_vectors(Source source, Index at, Index stop) const {
        constexpr Index step = Vectors * kVectorBytes;
        for (; at + step <= stop; at += step) {
            const Span asked{upcoming_at(at), upcoming_at(at + step)};
            const Index start = (Unzips ? 2 * at : at) - source.skipped;
            Sums<Vectors> sums;
            UNROLLED for (auto& row : sums) UNROLLED for (auto& sum : row) sum = Vector<Sum>{};
            for (const Input* input = inputs; input < inputs_end; ++input) {
                if (const Byte* const row = input->upcoming) {
                    for (Index i = asked.begin; i < asked.end; i += kCacheLine) prefetch<1>(row, i);
                }
                const Byte* const row = input->*source.row + start;
                if (input->has_gaps)
                    add_row<Unzips, 0, kFilteredRows, true>(*input, row, sums);
                else
                    add_row_to_its_outputs<Unzips>(*input, row, sums);
            }
            UNROLLED for (Index o = 0; o < kFilteredRows; ++o) {
                Byte* const to = outputs.data + o * outputs.stride + at;
                if (outputs.ahead) prefetch<step>(to, outputs.ahead);
                UNROLLED for (Index v = 0; v < Vectors; ++v) {
                    const auto sum = Bytes(sums[o][v]);
                    write(to + v * kVectorBytes, Unzips ? in_order(sum) : sum);
                }
            }
        }
        return at;
    }

    // Each span of outputs has a loop of its own, so that the taps need no tests.
    template <bool Unzips, Index First = 0, Index Stop = kFilteredRows, Index Vectors>
    ALWAYS_INLINE void add_row_to_its_outputs(const Input& input, const Byte* row,
                                              Sums<Vectors>& sums) const {
        if constexpr (Stop - First > 1) {
            if constexpr (Stop == kFilteredRows) {
                if (input.outputs.begin > First)
                    return add_row_to_its_outputs<Unzips, First + 1>(input, row, sums);
            }
            if (input.outputs.end < Stop) {
                return add_row_to_its_outputs<Unzips, First, Stop - 1>(input, row, sums);
            }
        }
        add_row<Unzips, First, Stop, false>(input, row, sums);
    }

    template <bool Unzips, Index First, Index Stop, bool HasGaps, Index Vectors>
    ALWAYS_INLINE void add_row(const Input input, const Byte* row, Sums<Vectors>& sums) const {
        const auto add = [&](const auto& values, Index tap) __attribute__((always_inline)) {
            UNROLLED for (Index o = First; o < Stop; ++o) {
                if (HasGaps && __builtin_expect(!is_term(input.weights[o] + tap), false)) continue;
                const Vector<Sum> weight = splat(opaque(input.weights[o])[tap]);
                UNROLLED for (Index v = 0; v < Vectors; ++v) {
                    sums[o][v] = multiply_add(values[v], weight, sums[o][v]);
                }
            }
        };
        const auto load = [](const Byte* from) __attribute__((always_inline)) {
            auto value = read<Vector<Sum>>(from);
            if constexpr (Unzips || Stop - First > 1) keep_in_register(value);
            return value;
        };
        const Index* offset = offsets;
        for (Index tap = first_tap; tap < taps; tap += tap_step) {
            const Byte* from = opaque(row + *offset++);
            Vector<Sum> values[Vectors];
            if constexpr (Unzips) {
                Vector<Sum> next_values[Vectors];
                UNROLLED for (Index v = 0; v < Vectors; ++v, from += 2 * kVectorBytes) {
                    const auto [even, odd] = unzip(load(from), load(from + kVectorBytes));
                    values[v] = even, next_values[v] = odd;
                }
                add(values, tap);
                tap += tap_step, ++offset;
                if (tap < taps) add(next_values, tap);
            } else {
                UNROLLED for (Index v = 0; v < Vectors; ++v) values[v] =
                    load(from + v * kVectorBytes);
                add(values, tap);
            }
        }
    }
};
