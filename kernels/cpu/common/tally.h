// Sums weights by label and names the winner, at a cost that follows the taps and not the labels.
//
// The table is open-addressed, at most half full, and a weight of zero marks a free slot. If one
// neighbourhood holds more labels than fit, they are split by their low bits and counted in turns.
#pragma once

#include "kernel.h"

class Tally {
  public:
    using Label = std::uint64_t;

    Tally(Type type, double most_taps, Scratch& scratch)
        : sign_bit_(type.kind == 'i' ? Label(1) << (8 * type.bytes - 1) : 0),
          room_(Index(std::min(most_taps, type.bytes == 1 ? 256.0 : 65536.0))),
          mask_(power_of_two_from(std::max<Index>(2 * room_, 512)) - 1),
          slots_(scratch.take<Entry>(mask_ + 1)),
          used_(scratch.take<std::uint32_t>(room_)) {
        std::fill_n(slots_, mask_ + 1, Entry{});
    }

    // `for_each_tap(add)` calls add(label, weight) for each tap, and may be run again.
    // A tie goes to `nearest` if that is tied, and else to the smallest.
    template <class ForEachTap>
    Label winner(Label nearest, ForEachTap for_each_tap) {
        Entry best{};
        count_class(0, 0, nearest, best, for_each_tap);
        return best.label;
    }

  private:
    struct Entry {
        Label label;
        Index weight;
    };

    template <class ForEachTap>
    void count_class(Label low_bits, Label value, Label nearest, Entry& best,
                     ForEachTap& for_each_tap) {
        Entry* const slots = slots_;
        const Label mask = mask_;
        Index used = 0;
        bool overflows = false;
        for_each_tap([&](Label label, Index weight) {
            if (weight == 0 || (label & low_bits) != value) return;
            Label slot = (label * kHashFactor >> 46) & mask;
            while (slots[slot].label != label && slots[slot].weight) slot = (slot + 1) & mask;
            if (slots[slot].weight == 0) {
                overflows |= used == room_;
                if (overflows) return;
                slots[slot].label = label;
                used_[used++] = std::uint32_t(slot);
            }
            slots[slot].weight += weight;
        });
        for (Index i = 0; i < used; ++i) {
            Entry& entry = slots[used_[i]];
            if (!overflows && beats(entry, best, nearest)) best = entry;
            entry.weight = 0;
        }
        if (!overflows) return;
        count_class(2 * low_bits + 1, value, nearest, best, for_each_tap);
        count_class(2 * low_bits + 1, value + low_bits + 1, nearest, best, for_each_tap);
    }

    bool beats(Entry a, Entry b, Label nearest) const {
        if (a.weight != b.weight) return a.weight > b.weight;
        if (a.label == nearest || b.label == nearest) return a.label == nearest;
        return (a.label ^ sign_bit_) < (b.label ^ sign_bit_);
    }

    Label sign_bit_;
    Index room_, mask_;
    Entry* slots_;
    std::uint32_t* used_;
};
