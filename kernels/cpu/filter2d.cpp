// Filter2D, as sums of shifted rows (filter_sum.h), with no work spent on the inserted zeros.
//
// Along x, outputs that lie `period` apart use the same taps, on inputs that lie `advance` apart
// (up and down, over their common factor). So each input row of a block is dealt into `advance`
// *piles*, zero past the image's edges, and kept in a ring. Every tap of one output *phase* is then
// a contiguous run of one pile. The phases of a row are summed apart and then interleaved.
#include <numeric>

#include "filter_sum.h"
#include "operations.h"
#include "row_sum.h"

namespace {

constexpr Index kPileBytes = 8 << 10;
constexpr Index kRowBytes = 64 << 10;
constexpr Index kRingBytes = 384 << 10;
constexpr Index kBandRows = 256;

// Moves element (i, sample) of a row to or from element (i / piles, sample) of pile i % piles.
template <class Sum, bool Deals>
void move_piles(Byte* row, Index voxels, Sum* piles, Index count, Index pile_length,
                Index samples) {
    const auto move = [row](Index in_row, Sum* in_pile) {
        if constexpr (Deals)
            *in_pile = read<Sum>(row + in_row * sizeof(Sum));
        else
            write(row + in_row * sizeof(Sum), *in_pile);
    };
    // With a constant count, the compiler vectorises this.
    const auto move_greys = [=](auto constant) {
        const Index whole = voxels / constant;
        for (Index i = 0; i < whole; ++i) {
            for (Index p = 0; p < constant; ++p)
                move(constant * i + p, piles + p * pile_length + i);
        }
        for (Index p = 0; p < voxels % constant; ++p)
            move(constant * whole + p, piles + p * pile_length + whole);
    };
    if (samples == 1 && count == 2) return move_greys(std::integral_constant<Index, 2>{});
    if (samples == 1 && count == 3) return move_greys(std::integral_constant<Index, 3>{});
    if (samples == 1 && count == 4) return move_greys(std::integral_constant<Index, 4>{});
    for (Index pile = 0; pile < std::min(count, voxels); ++pile) {
        for (Index sample = 0; sample < samples; ++sample) {
            Sum* element = piles + pile * pile_length + sample;
            for (Index i = pile; i < voxels; i += count, element += samples) {
                move(i * samples + sample, element);
            }
        }
    }
}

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
          advance(down[X] / std::gcd(up[X], down[X])) {
        for (Sum& weight : weights) weight += Sum(0);  // only plus zero means no term
        weights.resize(weights.size() + taps[X]);      // for an output that does not meet an input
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
        input_pile_length = round_up(ceil_div(most_inputs, advance) * format.samples, kLanes<Sum>);
        output_pile_length = round_up(ceil_div(width, period) * format.samples, kLanes<Sum>);
        for (Index i = 0; i < most_inputs; ++i) {
            const Index element = i % advance * input_pile_length + i / advance * format.samples;
            input_offsets.push_back(element * sizeof(Sum));
        }
        cycles_per_voxel = (3.0 + taps_met(Y) * taps_met(X)) * format.samples / kLanes<Sum>;
    }

    Index taps_met(Axis axis) const { return ceil_div(taps[axis], up[axis]); }
    Index inputs_for(Index outputs) const {
        return ((outputs - 1) * down[X] + taps[X] - 1) / up[X] + 1;
    }
    const Sum* weights_of(Index row) const {
        return &weights[(0 <= row && row < taps[Y] ? row : taps[Y]) * taps[X]];
    }
    Phase phase(Axis axis, Index output) const {
        const Index start = output * down[axis] - pad[axis], input = ceil_div(start, up[axis]);
        return {input * up[axis] - start, input};
    }

    std::unique_ptr<Worker> make_worker(Scratch& scratch) const override;

    Format format;
    Triple taps, up, down, pad;
    std::vector<Sum> weights;
    Index period, advance;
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
          store_(filter.format.sum, filter.format.target) {
        const Index width = filter.block_shape[X], phases = std::min(filter.period, width);
        const Index piles = std::min(filter.advance, filter.most_inputs);
        const Index rows = filter.ring_rows;
        ring_ = scratch.take_rows(rows, piles * filter.input_pile_length * sizeof(Sum));
        // Lanes past a row's end sum what lies here, and stray subnormals would be slow.
        std::memset(ring_.data, 0, rows * ring_.stride - kCacheLine);
        held_ = scratch.take<Index>(rows);
        rows_ = scratch.take<Row>(rows);
        phases_ = scratch.take<Phase>(phases);
        sums_ = scratch.take_rows(kFilteredRows, phases * filter.output_pile_length * sizeof(Sum));
        line_ = scratch.take<Byte>(std::max(filter.most_inputs, width) * samples_ * sizeof(Sum));
    }

    void fill(const Tile& source, const Tile& target, const Block& block) override {
        const Index first = filter_.phase(X, block.x.begin).input;
        inputs_ = {first, first + filter_.inputs_for(block.x.size())};
        for (Index p = 0; p < std::min(filter_.period, block.x.size()); ++p) {
            phases_[p] = filter_.phase(X, block.x.begin + p);
        }
        std::fill_n(held_, filter_.ring_rows, -1);
        const Rows to = target.rows(block.batch, block.z.begin, block.x.begin);
        for (Index y = block.y.begin; y < block.y.end; y += filter_.rows_at_once) {
            const Span ys = block.y & Span{y, y + filter_.rows_at_once};
            fetch_rows(source, block, ys);
            look_ahead(source, block, ys);
            sum_rows(to, ys, block.x.size());
        }
    }

  private:
    using Row = typename FilterSum<Sum>::Input;

    // A tile holds every input that its outputs meet, so whatever it lacks is past the edge.
    void fetch_rows(const Tile& source, const Block& block, Span ys) {
        const Index up = filter_.up[Y], down = filter_.down[Y], taps = filter_.taps[Y];
        row_count_ = 0;
        auto [tap, input] = filter_.phase(Y, ys.begin);
        for (; tap - (ys.size() - 1) * down < taps; tap += up, ++input) {
            if (!source.box[Y].holds({input, input + 1})) continue;
            const Index slot = input % filter_.ring_rows;
            if (held_[slot] != input) deal_row(source, block, input, ring_[slot]);
            held_[slot] = input;
            Row& row = rows_[row_count_++];
            row.piles = ring_[slot];
            for (Index o = 0; o < kFilteredRows; ++o) {
                row.weights[o] = filter_.weights_of(o < ys.size() ? tap - o * down : -1);
            }
        }
        next_input_ = input;
    }

    // Plans to ask for the inputs that come after the next outputs' own, while those are dealt.
    void look_ahead(const Tile& source, const Block& block, Span ys) {
        const Index added =
            std::min(ceil_div(ys.size() * filter_.down[Y], filter_.up[Y]), filter_.ring_rows);
        const Index first =
            std::max(next_input_ + added, filter_.phase(Y, ys.end + ys.size()).input);
        const Span rows = Span{first, first + added} & source.box[Y], xs = inputs_ & source.box[X];
        upcoming_ = {};
        if (rows.size() <= 0 || xs.size() <= 0 || row_count_ == 0) return;
        // Summing takes these steps for each input. Moving a row takes as long as two of its taps.
        const Index steps = FilterSum<Sum>::steps_for(block.x.size() * samples_);
        steps_for_a_row_ = std::max<Index>(2 * steps / filter_.taps_met(X), 1);
        upcoming_ = {source.at(block.batch, block.z.begin, rows.begin, xs.begin), rows.size(),
                     xs.size() * source.strides[X], source.strides[Y],
                     row_count_ * steps + (added + ys.size()) * steps_for_a_row_};
    }

    void deal_row(const Tile& source, const Block& block, Index y, Byte* piles) {
        upcoming_.step(steps_for_a_row_);
        const Span real = inputs_ & source.box[X];
        Byte* const from =
            real.size() > 0 ? source.at(block.batch, block.z.begin, y, real.begin) : nullptr;
        const Index advance = filter_.advance, first = inputs_.begin;
        // What is of the sums' type already is dealt straight from the tile, less its ragged ends.
        const Span direct{first + round_up(real.begin - first, advance),
                          first + floor_div(real.end - first, advance) * advance};
        if (advance == 1 || direct.size() <= 0 || !(filter_.format.source == filter_.format.sum)) {
            return deal_by_line(from, real, inputs_, piles);
        }
        deal_by_line(from, real, {first, direct.begin}, piles);
        deal(from + (direct.begin - real.begin) * source.strides[X], direct, piles);
        deal_by_line(from, real, {direct.end, inputs_.end}, piles);
    }

    // `from` holds the `real` inputs, and the rest are zero.
    void deal_by_line(Byte* from, Span real, Span xs, Byte* piles) {
        const Index voxel_bytes = samples_ * sizeof(Sum);
        const Span part = real & xs;
        Byte* const line = filter_.advance == 1 ? piles : line_;
        if (part.size() > 0) {
            Byte* const start = line + (part.begin - xs.begin) * voxel_bytes;
            from += (part.begin - real.begin) * samples_ * filter_.format.source.bytes;
            std::memset(line, 0, start - line);
            load_.convert({from, 0}, {start, 0}, 0, part.size() * samples_);
            std::memset(start + part.size() * voxel_bytes, 0, (xs.end - part.end) * voxel_bytes);
        } else {
            std::memset(line, 0, xs.size() * voxel_bytes);
        }
        if (filter_.advance > 1) deal(line, xs, piles);
    }

    // The first of `xs` belongs in the first pile.
    void deal(Byte* from, Span xs, Byte* piles) const {
        Sum* const to =
            reinterpret_cast<Sum*>(piles) + (xs.begin - inputs_.begin) / filter_.advance * samples_;
        move_piles<Sum, true>(from, xs.size(), to, filter_.advance, filter_.input_pile_length,
                              samples_);
    }

    void sum_rows(const Rows& to, Span ys, Index voxels) {
        const Index period = filter_.period, pile_length = filter_.output_pile_length;
        sums_.origin = ys.begin;
        for (Index p = 0; p < std::min(period, voxels); ++p) {
            const Index* offsets =
                filter_.input_offsets.data() + (phases_[p].input - inputs_.begin);
            const Rows piles{sums_.data + p * pile_length * sizeof(Sum), sums_.stride};
            const FilterSum<Sum> sum{rows_,         rows_ + row_count_, phases_[p].tap,
                                     filter_.up[X], filter_.taps[X],    offsets,
                                     piles};
            sum.run(ceil_div(voxels - p, period) * samples_, upcoming_);
        }
        for (Index y = ys.begin; y < ys.end; ++y) {
            upcoming_.step(steps_for_a_row_);
            if (period > 1) {
                move_piles<Sum, false>(line_, voxels, reinterpret_cast<Sum*>(sums_[y]), period,
                                       pile_length, samples_);
            }
            store_.convert(period > 1 ? Rows{line_, 0} : sums_, to, y, voxels * samples_);
        }
    }

    const Polyphase<Sum>& filter_;
    Index samples_;
    RowSum<Sum> load_, store_;
    Span inputs_;  // of the block along x, those past the edges included
    Rows ring_{};
    Index* held_;  // the input row in each slot of the ring
    Row* rows_;
    Index row_count_ = 0, next_input_ = 0;
    Prefetcher upcoming_;
    Index steps_for_a_row_ = 0;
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
