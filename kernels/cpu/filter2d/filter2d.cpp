// Filter2D, as sums of shifted rows (filter_sum.h), with no work spent on the inserted zeros.
//
// Along x, outputs that lie `period` apart use the same taps, on inputs that lie `advance` apart
// (up and down, over their common factor). So each input row of a block is dealt into `advance`
// *piles*, zero past the image's edges, and kept in a ring. Every tap of one output *phase* is then
// a contiguous run of one pile. The phases of a row are summed apart and then interleaved.
//
// With an advance of two and few taps, grey rows stay whole, and pair_sum.h sums them.
#include <numeric>

#include "common/operations.h"
#include "common/row_sum.h"
#include "filter_sum.h"
#include "pair_sum.h"
#include "piles.h"

namespace {

constexpr Index kPileBytes = 8 << 10;
constexpr Index kRowBytes = 64 << 10;
constexpr Index kRingBytes = 384 << 10;
constexpr Index kBandRows = 256;
// With more taps, loading the inputs anew for each output row costs more than dealing them once.
constexpr Index kMostPairedTaps = 4;

// The first filter tap of an output that meets an input, and that input. The next is `up` taps on.
struct Phase {
    Index tap, input;
};

template <class Sum>
struct Polyphase : Kernel {
    Polyphase(const Format& format, const Filter2D& filter)
        : format(format),
          taps(filter.taps),
          up(filter.up),
          down(filter.down),
          pad(filter.pad),
          weights(filter.weights, filter.weights + taps[Y] * taps[X]),
          period(up[X] / std::gcd(up[X], down[X])),
          advance(down[X] / std::gcd(up[X], down[X])),
          // Pairs of taps gain 63% and 34%.
          sums_pairs(advance == 2 && format.samples == 1 &&
                     period * taps_met(X) <= kMostPairedTaps && takes(FastPath::paired_taps)),
          input_piles(sums_pairs ? 1 : advance) {
        // Only plus zero stands for a missing term, so minus zero is turned into it.
        for (Sum& weight : weights) weight += Sum(0);
        // A last row of zeros serves an output that does not meet some input row.
        weights.resize(weights.size() + taps[X]);
        for (auto row = weights.begin(); Index(has_gaps.size()) < taps[Y]; row += taps[X]) {
            has_gaps.push_back(std::count(row, row + taps[X], Sum(0)) > 0);
        }
        rows_at_once = down[Y] <= taps[Y] ? kFilteredRows : 1;
        ring_rows = taps_met(Y) + ceil_div((rows_at_once - 1) * down[Y], up[Y]);
        const Index voxel_bytes = format.samples * sizeof(Sum);
        const Index row_bytes = std::clamp<Index>(kRingBytes / ring_rows, 2 << 10, kRowBytes);
        const Index pile_bytes =
            std::clamp<Index>(row_bytes / std::max(period, advance), 1, kPileBytes);
        const Index widest = std::min(ceil_div(pile_bytes, voxel_bytes) * period, kRowBytes);
        const Index width = strip_width(filter.shape[X], widest, widest < 256 ? 1 : 64);
        block_shape = {1, kBandRows, width};
        most_inputs = inputs_for(width);
        input_pile_length =
            round_up(ceil_div(most_inputs, input_piles) * format.samples, kLanes<Sum>);
        if (sums_pairs) input_pile_length += kLanes<Sum>;  // a short row is overrun by two vectors
        output_pile_length = round_up(ceil_div(width, period) * format.samples, kLanes<Sum>);
        for (Index i = 0; i < most_inputs; ++i) {
            const Index element =
                i % input_piles * input_pile_length + i / input_piles * format.samples;
            input_offsets.push_back(element * sizeof(Sum));
        }
        cycles_per_voxel = (3.0 + taps_met(Y) * taps_met(X)) * format.samples / kLanes<Sum>;
    }

    Index taps_met(Axis axis) const { return ceil_div(taps[axis], up[axis]); }
    Index inputs_for(Index outputs) const {
        return ((outputs - 1) * down[X] + taps[X] - 1) / up[X] + 1;
    }
    Phase phase(Axis axis, Index output) const {
        const Index start = output * down[axis] - pad[axis], input = ceil_div(start, up[axis]);
        return {input * up[axis] - start, input};
    }

    // Gives an input row its weights for each of `outputs` rows. The first of those meets it with
    // the filter's row `tap`.
    void weigh(FilterInput<Sum>& input, Index tap, Index outputs) const {
        Span met{kFilteredRows, 0};
        bool some_are_gaps = false;
        for (Index o = 0; o < kFilteredRows; ++o, tap -= down[Y]) {
            const bool meets = o < outputs && 0 <= tap && tap < taps[Y];
            input.weights[o] = &weights[(meets ? tap : taps[Y]) * taps[X]];
            if (meets) met = {std::min(met.begin, o), o + 1}, some_are_gaps |= has_gaps[tap];
        }
        input.outputs = met, input.has_gaps = some_are_gaps;
    }

    std::unique_ptr<Worker> make_worker(Scratch& scratch) const override;

    Format format;
    Triple taps, up, down, pad;
    std::vector<Sum> weights;
    std::vector<Byte> has_gaps;  // for each row of the filter
    Index period, advance;
    bool sums_pairs;
    Index input_piles;
    Index rows_at_once, ring_rows;
    Index most_inputs, input_pile_length, output_pile_length;
    std::vector<Index> input_offsets;  // where a block's input i lies in a dealt row
};

template <class Sum>
class Filterer : public Worker {
  public:
    Filterer(const Polyphase<Sum>& filter, Scratch& scratch)
        : filter_(filter),
          samples_(filter.format.samples),
          load_(filter.format.source, filter.format.sum),
          store_(filter.format.sum, filter.format.target),
          sum_pairs_(filter.ring_rows, filter.sums_pairs ? filter.taps_met(X) : 0, scratch) {
        const Index width = filter.block_shape[X], phases = std::min(filter.period, width);
        const Index piles = std::min(filter.input_piles, filter.most_inputs);
        const Index rows = filter.ring_rows;
        ring_ = scratch.take_rows(rows, piles * filter.input_pile_length * sizeof(Sum));
        held_ = scratch.take<Index>(rows);
        rows_ = scratch.take<FilterInput<Sum>>(rows);
        phases_ = scratch.take<Phase>(phases);
        sums_ = scratch.take_rows(kFilteredRows, phases * filter.output_pile_length * sizeof(Sum));
        line_ = scratch.take<Byte>(std::max(filter.most_inputs, width) * samples_ * sizeof(Sum));
    }

    void fill(const Tile& source, const Tile& target, const Block& block) override {
        const Index first = filter_.phase(X, block.x.begin).input;
        const Span real = Span{first, first + filter_.inputs_for(block.x.size())} & source.box[X];
        real_ = {real.begin - first, real.end - first};
        for (Index p = 0; p < std::min(filter_.period, block.x.size()); ++p) {
            phases_[p] = filter_.phase(X, block.x.begin + p);
            phases_[p].input -= first;
        }
        plan_in_place(block.x.size());
        std::fill_n(held_, filter_.ring_rows, -1);
        const Rows to = target.rows(block.batch, block.z.begin, block.x.begin);
        for (Index y = block.y.begin; y < block.y.end; y += filter_.rows_at_once) {
            const Span ys = block.y & Span{y, y + filter_.rows_at_once};
            row_count_ = 0;
            // A tile holds every input that its outputs meet, so what it lacks is past the edge.
            if (real.size() > 0 && source.box[Y].size() > 0) {
                fetch_rows(source.rows(block.batch, block.z.begin, real.begin), source.box[Y], ys);
            }
            sum_rows(to, ys, block.x.size());
        }
    }

  private:
    // A row that needs neither converting nor dealing is summed where it lies in the tile. Only its
    // two ends go through the ring, which adds the zeros past the edges.
    void plan_in_place(Index voxels) {
        constexpr Index lanes = kLanes<Sum>;
        const Index advance = filter_.advance, reach = advance + filter_.taps_met(X);
        const Index shortest = voxels / filter_.period * samples_;
        in_place_ = {
            round_up(ceil_div(real_.begin * samples_, advance), lanes),
            std::min(floor_div((real_.end - reach) * samples_, advance), shortest - lanes)};
        // Summing rows where they lie gains 19% and 21%.
        if (filter_.input_piles == 1 && filter_.format.source == filter_.format.sum &&
            in_place_.size() >= 4 * lanes && takes(FastPath::filter_in_place)) {
            ring_parts_ = {real_ & Span{0, ceil_div(in_place_.begin * advance, samples_) + reach},
                           real_ & Span{in_place_.end * advance / samples_, real_.end}};
        } else {
            in_place_ = {}, ring_parts_ = {real_, Span{}};
        }
    }

    void fetch_rows(const Rows& from, Span present, Span ys) {
        const Index up = filter_.up[Y], down = filter_.down[Y], taps = filter_.taps[Y];
        auto [tap, input] = filter_.phase(Y, ys.begin);
        const Index stop = input + ceil_div(taps + (ys.size() - 1) * down - tap, up);
        // The rows that the next outputs add are prefetched while these outputs are summed.
        const Index onward = filter_.phase(Y, ys.end).input - input;
        const Span inputs = Span{input, stop} & present;
        tap += (inputs.begin - input) * up;
        Index slot = inputs.begin % filter_.ring_rows;
        for (input = inputs.begin; input < inputs.end; tap += up, ++input) {
            const Index next = input + onward;
            // The zeros past the edges stand at the same places in every row of a block, so each
            // slot of the ring is cleared only once.
            if (held_[slot] < 0) std::memset(ring_[slot], 0, ring_.stride - kCacheLine);
            if (held_[slot] != input) {
                for (Span part : ring_parts_) deal(from[input], part, ring_[slot]);
            }
            held_[slot] = input;
            FilterInput<Sum>& row = rows_[row_count_++];
            row.data = {ring_[slot], from[input]};
            row.upcoming = stop <= next && next < present.end ? from[next] : nullptr;
            filter_.weigh(row, tap, ys.size());
            if (++slot == filter_.ring_rows) slot = 0;
        }
    }

    void deal(Byte* real_row, Span inputs, Byte* piles) {
        if (inputs.size() <= 0) return;
        const Format& format = filter_.format;
        const Index length = inputs.size() * samples_;
        Byte* from = real_row + (inputs.begin - real_.begin) * samples_ * format.source.bytes;
        if (filter_.input_piles == 1) {
            Byte* const to = piles + inputs.begin * samples_ * sizeof(Sum);
            if (format.source == format.sum)
                std::memcpy(to, from, length * sizeof(Sum));
            else
                load_.convert({from, 0}, {to, 0}, 0, length);
            return;
        }
        if (format.source != format.sum) {
            load_.convert({from, 0}, {line_, 0}, 0, length);
            from = line_;
        }
        const Piles<Sum> dealt{reinterpret_cast<Sum*>(piles), filter_.input_piles,
                               filter_.input_pile_length, samples_};
        dealt.deal(from, inputs);
    }

    void sum_rows(const Rows& to, Span ys, Index voxels) {
        const Index period = filter_.period, pile_length = filter_.output_pile_length;
        sums_.origin = ys.begin;
        for (Index p = 0; p < std::min(period, voxels); ++p) {
            const Rows pile{sums_.data + p * pile_length * sizeof(Sum), sums_.stride};
            sum_phase(p, pile, ys.size(), ceil_div(voxels - p, period));
        }
        for (Index y = ys.begin; y < ys.end; ++y) {
            if (period > 1) {
                const Piles<Sum> phases{reinterpret_cast<Sum*>(sums_[y]), period, pile_length,
                                        samples_};
                phases.interleave(line_, voxels);
            }
            store_.convert(period > 1 ? Rows{line_, 0} : sums_, to, y, voxels * samples_);
        }
    }

    void sum_phase(Index p, const Rows& outputs, Index rows, Index voxels) {
        const Index input_bytes = filter_.format.source.bytes, voxel_bytes = samples_ * input_bytes;
        const FilterPhase<Sum> phase{rows_,
                                     rows_ + row_count_,
                                     phases_[p].tap,
                                     filter_.up[X],
                                     filter_.taps[X],
                                     filter_.input_offsets.data() + phases_[p].input,
                                     outputs,
                                     voxels * samples_,
                                     in_place_,
                                     real_.begin * voxel_bytes,
                                     p == 0 ? real_.size() * voxel_bytes : 0,
                                     filter_.advance * input_bytes};
        filter_.sums_pairs ? sum_pairs_(phase, rows) : FilterSum<Sum>{phase}();
    }

    const Polyphase<Sum>& filter_;
    Index samples_;
    RowSum<Sum> load_, store_;
    PairSum<Sum> sum_pairs_;
    // Along x, inputs count from the block's first, which may lie past the edge.
    Span real_;                       // those that do not
    std::array<Span, 2> ring_parts_;  // those that the ring takes
    Span in_place_;                   // the elements of each phase that are summed from the tile
    Rows ring_{};
    Index* held_;  // the input row in each slot of the ring
    FilterInput<Sum>* rows_;
    Index row_count_ = 0;
    Phase* phases_;
    Rows sums_{};
    Byte* line_;
};

template <class Sum>
std::unique_ptr<Worker> Polyphase<Sum>::make_worker(Scratch& scratch) const {
    return std::make_unique<Filterer<Sum>>(*this, scratch);
}

}  // namespace

std::unique_ptr<Kernel> make_filter2d(const Format& format, const Filter2D& filter) {
    if (format.sum.bytes == 4) return std::make_unique<Polyphase<float>>(format, filter);
    return std::make_unique<Polyphase<double>>(format, filter);
}
