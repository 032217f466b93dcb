// The order of a separable operation's passes, chosen by a rough model of their cost.
//
// The order decides how sums are rounded, so changing a number here can change an output's last
// bits. The numbers are cycles for a vector of AVX2, fitted to timed jobs.
#pragma once

#include "shuffle_sum.h"

using Order = std::vector<Axis>;

// The inputs that an axis's pass draws on for each output. Only x cannot skip those in between.
template <class Sum>
double inputs_per_output(const Taps<Sum>& taps, Axis axis) {
    // A tile is about this deep, and must compute the halo of its z pass again.
    constexpr Index kTilePlanes = 16;
    const double ratio = double(taps.source_span({0, taps.length()}).size()) / taps.length();
    if (axis == X) return ratio;
    const double halo = axis == Z ? taps.mean_count() / kTilePlanes : 0;
    return std::min(ratio + halo, taps.mean_count());
}

template <class Sum>
class PassOrder {
  public:
    Order order;       // It lists the axes that change.
    bool is_shuffled;  // The x pass is a ShuffleSum.
    double cycles_per_voxel;

    PassOrder(const Format& format, const std::array<Taps<Sum>, 3>& taps)
        : format_(format), taps_(taps) {
        const bool skips[] = {taps[Z].is_identity(), taps[Y].is_identity(), taps[X].is_identity()};
        // Shuffles gain over 1,000% on grey voxels.
        is_shuffled = can_shuffle() && (skips[X] || takes(FastPath::shuffled_sums));
        for (bool is_first : {false, true}) x_cycles_[is_first] = skips[X] ? 0 : x_cycles(is_first);
        double least = INFINITY;
        for (Order tried : {Order{Z, Y, X}, Order{Y, X, Z}, Order{X, Y, Z}, Order{Z, X, Y}}) {
            tried.erase(
                std::remove_if(tried.begin(), tried.end(), [&](Axis a) { return skips[a]; }),
                tried.end());
            const double cycles = cycles_per_vector(tried);
            if (cycles < least) least = cycles, order = tried;
        }
        cycles_per_voxel = least * format.samples / kModelLanes<Sum>;
    }

    // The type that a shuffled x pass reads.
    Type shuffled_type(bool is_first) const {
        return is_first && ShuffleSum<Sum>::can_read(format_.source) ? format_.source : format_.sum;
    }

  private:
    // Past these, shuffles would take too much memory or waste their lanes.
    static constexpr Index kMostShuffledSamples = 15;
    static constexpr Index kMostShuffledTaps = 1 << 24;
    static constexpr Index kMostShuffledReach = 1 << 16;

    // Each pass stores its sums once.
    static constexpr double kStore = 1;
    // A tap that the first pass reads from the tile costs more if it must be converted.
    static constexpr double kPlainTap = 0.7, kTapToFloat = 1.1, kTapToDouble = 2.5;
    // A later pass reads from a ring, which leaves the first-level cache if it is long.
    static constexpr double kRingTap = 0.6, kLongRingTap = 1.5;
    static constexpr Index kLongRing = 24;
    // Taps along z lie far apart. Those along y are read once for two outputs, if there are this
    // many of them for each new input.
    static constexpr double kZTapFactor = 1.4, kSharedTapFactor = 0.7, kTapsWorthSharing = 1.5;
    // An x pass without shuffles works on one voxel at a time.
    static constexpr double kVoxelTap = 2, kVoxelStart = 20;
    // An x pass that comes first fetches the tile's rows, and may have to convert them beforehand.
    static constexpr double kFetchPerByte = 0.3, kConversion = 1.5;
    // A short y pass that comes first does little but wait for memory, which then idles during the
    // x pass. With x first, the sums hide that wait. For volumes, counting this gained nothing.
    static constexpr double kWaitForMemory = 2.4;

    bool can_shuffle() const {
        const Index samples = format_.samples;
        return samples <= kMostShuffledSamples &&
               Index(taps_[X].sources.size()) * samples <= kMostShuffledTaps &&
               longest(taps_[X].strip_spans(kModelLanes<Sum>)) * samples <= kMostShuffledReach;
    }

    double x_cycles(bool is_first) const {
        const Index samples = format_.samples, lanes = kModelLanes<Sum>;
        if (is_shuffled)
            return ShuffleSum<Sum>::cycles_per_group(taps_[X], samples, shuffled_type(is_first));
        return (taps_[X].mean_count() * kVoxelTap + kVoxelStart) * lanes / std::min(samples, lanes);
    }

    double tap_cycles(Axis axis, bool is_first) const {
        const Taps<Sum>& taps = taps_[axis];
        const double converted = sizeof(Sum) == 4 ? kTapToFloat : kTapToDouble;
        const double from_tile = format_.source == format_.sum ? kPlainTap : converted;
        const double from_ring = taps.widest > kLongRing ? kLongRingTap : kRingTap;
        const double tap = is_first ? from_tile : from_ring;
        if (axis == Z) return tap * kZTapFactor;
        const bool is_shared =
            is_first && taps.mean_count() > kTapsWorthSharing * inputs_per_output(taps, Y);
        return is_shared ? tap * kSharedTapFactor : tap;
    }

    // For each vector of the final output. The walk goes from the last pass back to the first.
    double cycles_per_vector(const Order& tried) const {
        // An x pass never writes to the target itself, so a copy follows it.
        double cycles = (tried.empty() || tried.back() == X ? 2 : 1) * kStore, vectors = 1;
        for (Index i = Index(tried.size()) - 1; i >= 0; --i) {
            const Axis axis = tried[i];
            const Taps<Sum>& taps = taps_[axis];
            cycles += vectors * (axis == X ? x_cycles_[i == 0]
                                           : kStore + tap_cycles(axis, i == 0) * taps.mean_count());
            vectors *= inputs_per_output(taps, axis);
            if (axis == X && i == 0) {
                const bool is_converted = shuffled_type(true) != format_.source;
                cycles +=
                    vectors * (is_converted ? kConversion : kFetchPerByte * format_.source.bytes);
            }
        }
        if (tried == Order{Y, X}) cycles += kWaitForMemory * inputs_per_output(taps_[X], X);
        return cycles;
    }

    const Format& format_;
    const std::array<Taps<Sum>, 3>& taps_;
    double x_cycles_[2];  // The cost of the x pass, indexed by whether it comes first.
};
