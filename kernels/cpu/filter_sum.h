// The inner loop of the 2-D filter: one phase of several output rows, from dealt input rows.
// filter2d.cpp defines the terms. Each input is loaded once for all the rows, as loads limit a sum.
#pragma once

#include "simd.h"

// With these, the sums fill most of the registers.
constexpr Index kFilteredRows = kVectorBytes == 64 ? 4 : 2;
constexpr Index kFilteredVectors = 5;

// Asks for rows a little at a time, so that memory works while the core sums.
class Prefetcher {
  public:
    Prefetcher() = default;
    Prefetcher(const Byte* first, Index rows, Index row_bytes, Index stride, Index steps)
        : row_(std::uintptr_t(first)),
          rows_left_(rows),
          row_bytes_(row_bytes),
          stride_(stride),
          step_bytes_(round_up(ceil_div(row_bytes, std::max<Index>(steps / rows, 1)), kCacheLine)) {
    }

    ALWAYS_INLINE void step(Index count = 1) {
        if (rows_left_ == 0) return;
        const auto* const row = reinterpret_cast<const Byte*>(row_);
        const Index stop = std::min(done_ + count * step_bytes_, row_bytes_);
        for (Index at = done_; at < stop; at += kCacheLine) prefetch<1>(row, at);
        done_ = stop;
        if (stop == row_bytes_) done_ = 0, row_ += stride_, --rows_left_;
    }

  private:
    std::uintptr_t row_ = 0;
    Index rows_left_ = 0, row_bytes_ = 0, stride_ = 0, step_bytes_ = 0, done_ = 0;
};

template <class Sum>
struct FilterSum {
    struct Input {
        const Byte* piles;
        std::array<const Sum*, kFilteredRows> weights;  // a row of the filter for each output
    };

    const Input *inputs, *inputs_end;
    Index first_tap, tap_step, taps;
    const Index* offsets;  // in a dealt row, of the input that each of those taps meets
    Rows outputs;          // whole vectors long

    static Index steps_for(Index length) {
        return ceil_div(length, kFilteredVectors * kLanes<Sum>);
    }

    // Takes about steps_for(length) steps of `upcoming` for each input.
    void run(Index length, Prefetcher& upcoming) const {
        const Index bytes = round_up(length, kLanes<Sum>) * sizeof(Sum);
        Index done = sum_vectors<kFilteredVectors>(0, bytes, upcoming);
        done = sum_vectors<2>(done, bytes, upcoming);
        sum_vectors<1>(done, bytes, upcoming);
    }

  private:
    template <Index Vectors>
    __attribute__((noinline)) Index sum_vectors(Index at, Index stop, Prefetcher& upcoming) const {
        for (; at + Vectors * kVectorBytes <= stop; at += Vectors * kVectorBytes) {
            Vector<Sum> sums[kFilteredRows][Vectors];
            UNROLLED for (auto& row : sums) UNROLLED for (auto& sum : row) sum = Vector<Sum>{};
            for (const Input* input = inputs; input < inputs_end; ++input) {
                upcoming.step();
                add_row(*input, at, sums);
            }
            UNROLLED for (Index o = 0; o < kFilteredRows; ++o) {
                UNROLLED for (Index v = 0; v < Vectors; ++v) {
                    write(outputs.data + o * outputs.stride + at + v * kVectorBytes, sums[o][v]);
                }
            }
        }
        return at;
    }

    template <Index Vectors>
    ALWAYS_INLINE void add_row(const Input input, Index at,
                               Vector<Sum> (&sums)[kFilteredRows][Vectors]) const {
        using Bits = std::conditional_t<sizeof(Sum) == 4, std::uint32_t, std::uint64_t>;
        const Index* offset = offsets;
        for (Index tap = first_tap; tap < taps; tap += tap_step) {
            const Byte* from = opaque(input.piles + at + *offset++);
            Vector<Sum> values[Vectors];
            UNROLLED for (Index v = 0; v < Vectors; ++v) {
                values[v] = read<Vector<Sum>>(from + v * kVectorBytes);
                keep_in_register(values[v]);
            }
            UNROLLED for (Index o = 0; o < kFilteredRows; ++o) {
                // Plus zero is no term. Testing the bits leaves the vector units to the sums.
                if (__builtin_expect(read<Bits>(input.weights[o] + tap) == 0, false)) continue;
                const Vector<Sum> weight = splat(opaque(input.weights[o])[tap]);
                UNROLLED for (Index v = 0; v < Vectors; ++v) {
                    sums[o][v] = multiply_add(values[v], weight, sums[o][v]);
                }
            }
        }
    }
};
