// A row dealt like cards: its voxel i is voxel i / count of pile i % count.
#pragma once

#include "common/simd.h"

template <class Sum>
struct Piles {
    Sum* data;  // aligned to a vector
    Index count;
    Index length;  // of each, in elements: whole vectors
    Index samples;

    // `row` starts with the first of these voxels.
    void deal(Byte* row, Span voxels) const { move<true>(row, voxels); }
    void interleave(Byte* row, Index voxels) const { move<false>(row, {0, voxels}); }

  private:
    template <bool Deals>
    void move(Byte* row, Span voxels) const {
        // Loops for a fixed number of piles gain 74% and 81%.
        if (samples == 1 && voxels.size() >= count && 2 <= count && count <= 4 &&
            takes(FastPath::grey_piles)) {
            if (count == 2) return move_greys<Deals, 2>(row, voxels);
            if (count == 3) return move_greys<Deals, 3>(row, voxels);
            if (count == 4) return move_greys<Deals, 4>(row, voxels);
        }
        const Index stop = std::min(voxels.begin + count, voxels.end), step = count * samples;
        for (Index first = voxels.begin; first < stop; ++first) {
            Sum* const pile = data + first % count * length + first / count * samples;
            for (Index sample = 0; sample < samples; ++sample) {
                Sum* element = pile + sample;
                for (Index i = (first - voxels.begin) * samples + sample;
                     i < voxels.size() * samples; i += step, element += samples) {
                    move_element<Deals>(row + i * sizeof(Sum), element);
                }
            }
        }
    }

    // A *round* is one voxel for each pile.
    template <bool Deals, Index Count>
    void move_greys(Byte* row, Span voxels) const {
        constexpr Index lanes = kLanes<Sum>;
        Sum* const piles = data;
        const Index pile_length = length;
        const auto in_row = [=](Index voxel) { return row + (voxel - voxels.begin) * sizeof(Sum); };
        const auto move_voxels = [=](Index first, Index stop) {
            for (Index i = first; i < stop; ++i) {
                move_element<Deals>(in_row(i), piles + i % Count * pile_length + i / Count);
            }
        };
        // With a constant count, the compiler vectorises this.
        const auto move_rounds = [=](Index first, Index stop) {
            for (Index round = first; round < stop; ++round) {
                UNROLLED for (Index p = 0; p < Count; ++p) {
                    move_element<Deals>(in_row(round * Count + p), piles + p * pile_length + round);
                }
            }
        };
        const Span rounds{ceil_div(voxels.begin, Count), voxels.end / Count};
        move_voxels(voxels.begin, rounds.begin * Count);
        // The first vector overlaps the rest, which then never straddle a pile's cache lines.
        if (rounds.begin % lanes)
            move_rounds(rounds.begin, std::min(rounds.begin + lanes, rounds.end));
        move_rounds(round_up(rounds.begin, lanes), rounds.end);
        move_voxels(rounds.end * Count, voxels.end);
    }

    template <bool Deals>
    static ALWAYS_INLINE void move_element(Byte* in_row, Sum* in_pile) {
        if constexpr (Deals)
            *in_pile = read<Sum>(in_row);
        else
            write(in_row, *in_pile);
    }
};
