// Compiling and running the steps of shuffle_sum.h, which defines the terms.
#include "shuffle_sum.h"

#include <limits>

namespace {

constexpr Index kNoTap = std::numeric_limits<Index>::max();
constexpr Index kSampledGroups = 8;
// Prefetches lag by this much, so as not to evict the lines in use. `prefetch` says why.
constexpr Index kPrefetchLag = 512;

// The taps that one output element has yet to add.
template <class Sum>
struct Lane {
    const Index* source = nullptr;
    const Index* stop = nullptr;
    const Sum* weight = nullptr;
    Index voxel_bytes = 0, offset = 0;

    Index next_byte() const { return source == stop ? kNoTap : *source * voxel_bytes + offset; }
};

// Gives the lanes of `Count` consecutive elements, with bytes counted from the input `origin`.
template <Index Count, class Sum>
std::array<Lane<Sum>, Count> lanes_of(const Taps<Sum>& taps, Index samples, Index bytes,
                                      Index first_element, Index origin) {
    std::array<Lane<Sum>, Count> lanes;
    Index o = first_element / samples, sample = first_element % samples;
    for (Index i = 0; i < Count && o < taps.length(); ++i) {
        lanes[i] = {taps.sources_of(o), taps.sources_of(o + 1), taps.weights_of(o), bytes * samples,
                    (sample - origin * samples) * bytes};
        if (++sample == samples) sample = 0, ++o;
    }
    return lanes;
}

template <class Sum>
Index first_byte(const Lane<Sum>* lanes, Index count) {
    Index first = kNoTap;
    for (Index i = 0; i < count; ++i) first = std::min(first, lanes[i].next_byte());
    return first;
}

// Estimates the cycles that AVX2 takes for a group, from a few in the middle of the row.
template <class Sum>
double model_cycles(const Taps<Sum>& taps, Index samples, Type input, bool shares_window) {
    constexpr Index width = kModelLanes<Sum>;
    const Index groups = ceil_div(taps.length() * samples, width);
    const Index count = std::min(groups, kSampledGroups), first = (groups - count) / 2;
    const Index per_window = shares_window ? width : width / 2;
    Index steps = 0;
    for (Index g = first; g < first + count; ++g) {
        auto lanes = lanes_of<width>(taps, samples, input.bytes, g * width, 0);
        for (; first_byte(lanes.data(), width) != kNoTap; ++steps) {
            for (auto* window = lanes.data(); window < lanes.data() + width; window += per_window) {
                const Index start = first_byte(window, per_window);
                for (auto* lane = window; start != kNoTap && lane < window + per_window; ++lane) {
                    lane->source += lane->next_byte() - start <= kModelWindowBytes - input.bytes;
                }
            }
        }
    }
    return 1 + ((shares_window ? 0.65 : 1) + (input.kind != 'f') * 0.25) * steps / count;
}

}  // namespace

template <class Sum>
ShuffleSum<Sum>::ShuffleSum(const Taps<Sum>& taps, Index samples, Type input, Index strip_width)
    : samples_(samples),
      input_(input),
      // One window for both halves of a vector gains 23% on Zen 3. Only AVX2 has two.
      shares_window_(model_cycles(taps, samples, input, true) <
                         model_cycles(taps, samples, input, false) &&
                     kWindows > 1 && takes(FastPath::shared_windows)) {
    Index first_voxel = 0;
    for (Span inputs : taps.strip_spans(strip_width)) {
        const Index stop = std::min(first_voxel + strip_width, taps.length()) * samples;
        for (Index element = first_voxel * samples; element < stop; element += kLanes<Sum>) {
            add_group(taps, element, inputs);
        }
        first_voxel += strip_width;
    }
}

template <class Sum>
double ShuffleSum<Sum>::cycles_per_group(const Taps<Sum>& taps, Index samples, Type input) {
    return std::min(model_cycles(taps, samples, input, true),
                    model_cycles(taps, samples, input, false));
}

template <class Sum>
void ShuffleSum<Sum>::add_group(const Taps<Sum>& taps, Index first_element, Span strip) {
    const Index bytes = input_.bytes, voxel_bytes = bytes * samples_;
    auto lanes = lanes_of<kLanes<Sum>>(taps, samples_, bytes, first_element, strip.begin);
    Index taps_left = 0;
    for (const Lane<Sum>& lane : lanes) taps_left += lane.stop - lane.source;

    // A signed integer goes to the top of its lane, where its sign counts; the weight undoes that.
    using Picks = std::conditional_t<sizeof(Sum) == 4, std::uint32_t, std::uint64_t>;
    const Index shift = input_.kind == 'i' ? 8 * (Index(sizeof(Sum)) - bytes) : 0;
    const Sum scale = Sum(1) / Sum(Index(1) << shift);
    const Picks used = (~Picks(0) >> 8 * (sizeof(Sum) - bytes)) << shift;
    const Picks ones = ~Picks(0) / 255, zeros = ones * kPickZero;
    const Picks rising = Picks(0x0706050403020100) << shift;

    const Index lanes_per_window = shares_window_ ? kLanes<Sum> : kLanes<Sum> / kWindows;
    const Index last_start = std::max<Index>(strip.size() * voxel_bytes - kWindowBytes, 0);
    Group group{std::uint32_t(windows_.size()), 0};
    for (; taps_left > 0; ++group.steps) {
        WindowStarts starts{};
        Picks picks[kLanes<Sum>];
        Sum weights[kLanes<Sum>] = {};
        for (Index first = 0, window = 0; first < kLanes<Sum>;
             first += lanes_per_window, ++window) {
            const Index start = std::min(last_start, first_byte(&lanes[first], lanes_per_window));
            starts[window] = std::uint32_t(start);
            for (Index i = first; i < first + lanes_per_window; ++i) {
                const Index place = lanes[i].next_byte() - start;
                picks[i] = zeros;
                if (place > kWindowBytes - bytes) continue;
                picks[i] = ((Picks(place) * ones + rising) & used) | (zeros & ~used);
                weights[i] = *lanes[i].weight++ * scale;
                ++lanes[i].source;
                --taps_left;
            }
        }
        windows_.push_back(starts);
        patterns_.push_back({read<Bytes>(picks), read<Vector<Sum>>(weights)});
    }
    groups_.push_back(group);
}

template <class Sum>
template <Index RowCount, bool Integers, bool Shared>
void ShuffleSum<Sum>::sum_groups(Rows input, Rows output, Index y, Span elements) const {
    const Byte* from[RowCount];
    Byte* to[RowCount];
    Index ahead[RowCount];
    UNROLLED for (Index r = 0; r < RowCount; ++r) {
        from[r] = input[y + r];
        ahead[r] = input.ahead_of(y + r);
        to[r] = output[y + r] - elements.begin % kLanes<Sum> * sizeof(Sum);
    }
    const WindowStarts* const windows = windows_.data();
    const Pattern* const patterns = patterns_.data();
    const Group* const stop = groups_.data() + ceil_div(elements.end, kLanes<Sum>);
    const Group* group = groups_.data() + elements.begin / kLanes<Sum>;
    Index fetched = 0, reached = 0;
    const auto fetch_to = [&](Index last) __attribute__((always_inline)) {
        for (; input.ahead && fetched <= last; fetched += kCacheLine) {
            UNROLLED for (Index r = 0; r < RowCount; ++r) prefetch<1>(from[r], ahead[r] + fetched);
        }
    };
    for (Index offset = 0; group < stop; ++group, offset += kVectorBytes) {
        Vector<Sum> sums[RowCount];
        UNROLLED for (Index r = 0; r < RowCount; ++r) sums[r] = Vector<Sum>{};
        const WindowStarts* starts = windows + group->first_step;
        const Pattern* pattern = patterns + group->first_step;
        if (group->steps) reached = (*starts)[0];
        fetch_to(reached - kPrefetchLag);
        for (const Pattern* const end = pattern + group->steps; pattern < end;
             ++pattern, ++starts) {
            UNROLLED for (Index r = 0; r < RowCount; ++r) {
                const Bytes taps = shuffle(read_windows<Shared>(from[r], *starts), pattern->picks);
                Vector<Sum> values = Vector<Sum>(taps);
                if constexpr (Integers) {
                    values = __builtin_convertvector(Vector<std::int32_t>(taps), Vector<Sum>);
                }
                sums[r] = multiply_add(values, pattern->weights, sums[r]);
            }
        }
        UNROLLED for (Index r = 0; r < RowCount; ++r) write(to[r] + offset, sums[r]);
    }
    fetch_to(reached);
}

template <class Sum>
template <bool Integers, bool Shared>
void ShuffleSum<Sum>::sum_rows(Rows input, Rows output, Span ys, Span elements) const {
    Index y = ys.begin;
    for (; y + 8 <= ys.end; y += 8) sum_groups<8, Integers, Shared>(input, output, y, elements);
    for (; y + 4 <= ys.end; y += 4) sum_groups<4, Integers, Shared>(input, output, y, elements);
    for (; y + 2 <= ys.end; y += 2) sum_groups<2, Integers, Shared>(input, output, y, elements);
    if (y < ys.end) sum_groups<1, Integers, Shared>(input, output, y, elements);
}

template <class Sum>
void ShuffleSum<Sum>::operator()(Rows input, Rows output, Span ys, Span xs) const {
    const Span elements{xs.begin * samples_, xs.end * samples_};
    constexpr bool can_share = kWindows > 1;
    if constexpr (std::is_same_v<Sum, float>) {
        if (input_.kind != 'f') {
            return shares_window_ ? sum_rows<true, can_share>(input, output, ys, elements)
                                  : sum_rows<true, false>(input, output, ys, elements);
        }
    }
    return shares_window_ ? sum_rows<false, can_share>(input, output, ys, elements)
                          : sum_rows<false, false>(input, output, ys, elements);
}

template class ShuffleSum<float>;
template class ShuffleSum<double>;
