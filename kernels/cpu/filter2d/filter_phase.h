// The work of the 2-D filter's inner loops: one phase of several output rows. filter2d.cpp defines
// the terms.
#pragma once

#include "common/simd.h"

constexpr Index kFilteredRows = kVectorBytes == 64 ? 4 : 2;

// Where an input row is read.
enum Home { InRing, InTile };

template <class Sum>
struct FilterInput {
    std::array<const Byte*, 2> data;                // in each Home
    std::array<const Sum*, kFilteredRows> weights;  // a row of the filter for each output
    Span outputs;                                   // those that meet this input
    bool has_gaps;                                  // some of their weights are no term
    const Byte* upcoming;  // a row of the tile to ask for meanwhile, or null
};

template <class Sum>
struct FilterPhase {
    const FilterInput<Sum>*inputs, *inputs_end;
    Index first_tap, tap_step, taps;
    const Index* offsets;  // in a row of the ring, of the input that each of those taps meets
    Rows outputs;          // at least a vector long
    Index length;          // in elements
    Span in_place;         // the elements that are summed from the tile, and not from the ring
    Index skipped;         // the tile's rows lack this many of the first bytes of the ring's
    Index upcoming_bytes, upcoming_bytes_per_output;

    // Calls sum(home, bytes) for parts of the output rows, each at least a vector long.
    template <class Work>
    ALWAYS_INLINE void for_each_part(Work sum) const {
        const auto part = [&](Home home, Span elements) {
            if (elements.size() == 0) return;
            sum(home, Span{elements.begin * Index(sizeof(Sum)),
                           std::max(elements.end, kLanes<Sum>) * Index(sizeof(Sum))});
        };
        part(InRing, {0, in_place.begin});
        part(InRing, {in_place.end, length});
        part(InTile, in_place);
    }

    Index skipped_in(Home home) const { return home == InTile ? skipped : 0; }

    // The bytes of an upcoming row to ask for while these of the outputs are summed.
    Span upcoming_for(Span bytes) const {
        const auto at = [&](Index byte) {
            return std::min(byte / Index(sizeof(Sum)) * upcoming_bytes_per_output, upcoming_bytes);
        };
        return {at(bytes.begin), at(bytes.end)};
    }
};
