// The passes of a separable operation, as a chain in which each pulls rows from the one before.
//
// A pass makes the rows `ys` of a plane `z`, across the current block. Along its own axis and
// those of the passes before it, indices are the output's; along the others they are still the
// input's. The first pass reads the source tile. Each later one keeps its input in the sums'
// type: a few rows for x, a ring of rows for y, a ring of partial planes for z.
#pragma once

#include "common/row_sum.h"
#include "shuffle_sum.h"

// The block that a chain is working on.
struct Place {
    const Tile* source;
    Index batch;
    Span inputs, outputs;  // along x
    Span input_ys;
    Span strip;            // the inputs of the whole strip
    const Index* used_ys;  // as in Rows
};

class Pass {
  public:
    virtual ~Pass() = default;
    virtual void produce(Index z, Span ys, Rows to) = 0;

    void begin(const Place& place) {
        place_ = &place;
        forget();
        if (before_) before_->begin(place);
    }

  protected:
    explicit Pass(std::unique_ptr<Pass> before) : before_(std::move(before)) {}
    virtual void forget() {}
    Rows source_rows(Index z) const {
        Rows rows = place_->source->rows(place_->batch, z, place_->inputs.begin);
        rows.used = place_->used_ys;
        return rows;
    }

    std::unique_ptr<Pass> before_;
    const Place* place_ = nullptr;
};

// What a pass needs to know of its position in the chain.
struct Link {
    Type input, output;
    Index samples;
    bool is_after_x;
    Index input_row_bytes;

    Index elements(const Place& place) const {
        return (is_after_x ? place.outputs : place.inputs).size() * samples;
    }
};

// Changes only the type: on the way in, on the way out, or not at all, as a copy after the x pass.
template <class Sum>
class ConvertPass : public Pass {
  public:
    ConvertPass(std::unique_ptr<Pass> before, const Link& link, Scratch& scratch)
        : Pass(std::move(before)), link_(link), sum_(link.input, link.output) {
        if (before_) rows_ = scratch.take_rows(kRows, link.input_row_bytes);
    }

    void produce(Index z, Span ys, Rows to) override {
        const Index length = link_.elements(*place_);
        for (Index first = ys.begin; first < ys.end; first += kRows) {
            const Span part = ys & Span{first, first + kRows};
            rows_.origin = first;
            if (before_) before_->produce(z, part, rows_);
            const Rows from = before_ ? rows_ : source_rows(z);
            for (Index y = part.begin; y < part.end; ++y) sum_.convert(from, to, y, length);
        }
    }

  private:
    static constexpr Index kRows = ShuffleSum<Sum>::kRows;
    Link link_;
    RowSum<Sum> sum_;
    Rows rows_{};
};

// The x pass with lanes along the row. It writes past the ends of its rows, so it is never last in
// a chain. When it is first, it reads the tile in place if that holds the whole strip.
template <class Sum>
class ShuffledXPass : public Pass {
  public:
    ShuffledXPass(std::unique_ptr<Pass> before, const Link& link, const ShuffleSum<Sum>& sum,
                  Scratch& scratch)
        : Pass(std::move(before)),
          sum_(sum),
          voxel_bytes_(link.input.bytes * link.samples),
          rows_(scratch.take_rows(kRows, link.input_row_bytes)) {
        // Lanes outside the tile sum what lies here, and stray subnormals would be slow.
        std::memset(rows_.data, 0, kRows * rows_.stride);
    }

    void produce(Index z, Span ys, Rows to) override {
        const Index bytes = place_->inputs.size() * voxel_bytes_;
        // Reading the tile without a copy gains 26% and 52%.
        if (!before_ && place_->inputs == place_->strip && bytes >= kWindowBytes &&
            takes(FastPath::x_in_place)) {
            return sum_(source_rows(z), to, ys, place_->outputs);
        }
        for (Index first = ys.begin; first < ys.end; first += kRows) {
            const Span part = ys & Span{first, first + kRows};
            rows_.origin = first;
            Rows within_strip = rows_;
            within_strip.data += (place_->inputs.begin - place_->strip.begin) * voxel_bytes_;
            if (before_) {
                before_->produce(z, part, within_strip);
            } else {
                const Rows from = source_rows(z);
                for (Index y = part.begin; y < part.end; ++y)
                    std::memcpy(within_strip[y], from[y], bytes);
            }
            sum_(rows_, to, part, place_->outputs);
        }
    }

  private:
    static constexpr Index kRows = ShuffleSum<Sum>::kRows;
    const ShuffleSum<Sum>& sum_;
    Index voxel_bytes_;
    Rows rows_;
};

// A pass whose taps each bring a run of elements.
template <class Sum>
class RowPass : public Pass {
  public:
    RowPass(std::unique_ptr<Pass> before, const Link& link, const Taps<Sum>& taps, Scratch& scratch)
        : Pass(std::move(before)),
          link_(link),
          taps_(taps),
          sum_(link.input, link.output),
          terms_(scratch.take<const Byte*>(taps.widest)) {}

  protected:
    template <class Locate>
    Terms<Sum> list_terms(Index o, Index ahead, Locate locate) {
        const Index* sources = taps_.sources_of(o);
        const Index count = taps_.count(o);
        for (Index tap = 0; tap < count; ++tap) terms_[tap] = locate(sources[tap]);
        return {terms_, taps_.weights_of(o), count, ahead};
    }

    Link link_;
    const Taps<Sum>& taps_;
    RowSum<Sum> sum_;
    const Byte** terms_;
};

// The x pass with lanes along the samples: for many samples, or a table too large to compile.
template <class Sum>
class VoxelXPass : public RowPass<Sum> {
  public:
    VoxelXPass(std::unique_ptr<Pass> before, const Link& link, const Taps<Sum>& taps,
               Scratch& scratch)
        : RowPass<Sum>(std::move(before), link, taps, scratch) {
        if (this->before_) row_ = {scratch.take<Byte>(link.input_row_bytes), 0};
    }

    void produce(Index z, Span ys, Rows to) override {
        const Place& place = *this->place_;
        const Link& link = this->link_;
        const Rows from = this->before_ ? row_ : this->source_rows(z);
        for (Index y = ys.begin; y < ys.end; ++y) {
            if (this->before_) this->before_->produce(z, {y, y + 1}, row_);
            const Rows inputs{from[y], link.samples * link.input.bytes, place.inputs.begin};
            const Rows outputs{to[y], link.samples * link.output.bytes, place.outputs.begin};
            for (Index x = place.outputs.begin; x < place.outputs.end; ++x) {
                const auto terms =
                    this->list_terms(x, 0, [&](Index input) { return inputs[input]; });
                this->sum_(terms, outputs, {x, x + 1}, link.samples);
            }
        }
    }

  private:
    Rows row_{};
};

template <class Sum>
class YPass : public RowPass<Sum> {
  public:
    static Index ring_rows(const Taps<Sum>& taps) {
        return power_of_two_from(std::min(taps.widest + kRows - 1, taps.source_length));
    }

    YPass(std::unique_ptr<Pass> before, const Link& link, const Taps<Sum>& taps, Scratch& scratch)
        : RowPass<Sum>(std::move(before), link, taps, scratch),
          pair_rows_(scratch.take<const Byte*>(2 * taps.widest)),
          pair_weights_(scratch.take<Sum>(4 * taps.widest)) {
        if (!this->before_) return;
        ring_ = scratch.take_rows(ring_rows(taps), link.input_row_bytes);
        ring_.mask = ring_rows(taps) - 1;
    }

    void produce(Index z, Span ys, Rows to) override {
        const Rows from = this->before_ ? ring_ : this->source_rows(z);
        const Index length = this->link_.elements(*this->place_);
        const auto& reach = this->taps_.reach;
        if (z != plane_) forget();
        plane_ = z;
        for (Index y = ys.begin; y < ys.end; ++y) {
            if (this->before_ && !held_.holds(reach[y])) fetch(y);
            const bool pairs = y + 1 < ys.end && pairs_with_next(y, length);
            auto terms = pairs ? list_pair(y, from)
                               : this->list_terms(y, ahead_of(y, from),
                                                  [&](Index input) { return from[input]; });
            if (y > 0) terms.repeated = (reach[y - 1] & reach[y]).size();
            this->sum_(terms, to, {y, y + 1 + pairs}, length);
            y += pairs;
        }
    }

  private:
    static constexpr Index kRows = ShuffleSum<Sum>::kRows;
    // Below this many elements read once for two outputs, merging their taps costs more than it
    // saves.
    static constexpr Index kLeastShared = 4096;

    void forget() override { held_ = {}; }

    // How far ahead to prefetch. Where outputs skip rows, a fixed distance would land on those.
    Index ahead_of(Index y, const Rows& from) const {
        const auto& reach = this->taps_.reach;
        if (!from.used || y + 2 >= this->taps_.length()) return from.ahead;
        return (from.used[reach[y + 2].begin] - from.used[reach[y].begin]) * from.stride;
    }

    bool pairs_with_next(Index y, Index length) const {
        const Span own = this->taps_.reach[y], next = this->taps_.reach[y + 1];
        // Summing two rows at once gains 16% and 34%.
        return (own & next).size() * length >= kLeastShared &&
               (!this->before_ || held_.holds(next)) && takes(FastPath::paired_rows);
    }

    // Merges the taps of outputs y and y + 1.
    Terms<Sum> list_pair(Index y, const Rows& from) {
        const Taps<Sum>& taps = this->taps_;
        Index next[] = {taps.starts[y], taps.starts[y + 1]};
        const auto source = [&](Index o) {
            return next[o] < taps.starts[y + o + 1] ? taps.sources[next[o]] : taps.source_length;
        };
        for (Index count = 0;; ++count) {
            const Index input = std::min(source(0), source(1));
            if (input == taps.source_length) return {pair_rows_, pair_weights_, count, from.ahead};
            pair_rows_[count] = from[input];
            for (Index o : {0, 1}) {
                pair_weights_[2 * count + o] = source(o) == input ? taps.weights[next[o]++] : 0;
            }
        }
    }

    // Brings in the inputs of output y. The x pass likes whole batches of rows, so it reads ahead.
    void fetch(Index y) {
        const auto& reach = this->taps_.reach;
        const Span needed = reach[y], next = reach[std::min(y + 1, this->taps_.length() - 1)];
        const Index first =
            std::max(std::min(needed.begin, next.begin), needed.end - ring_.mask - 1);
        if (needed.begin < held_.begin || first > held_.end) {
            held_.begin = held_.end = std::max(first, this->place_->input_ys.begin);
        }
        const Index end = std::min({held_.end + round_up(needed.end - held_.end, kRows),
                                    needed.begin + ring_.mask + 1, this->place_->input_ys.end});
        this->before_->produce(plane_, {held_.end, end}, ring_);
        held_ = {std::max(held_.begin, end - ring_.mask - 1), end};
    }

    const Byte** pair_rows_;
    Sum* pair_weights_;
    Rows ring_{};
    Index plane_ = -1;
    Span held_;
};

// The z pass is either first in its chain or last. When it is last, it is asked for the same
// `block_rows` of one plane after another, and keeps those of the input planes in a ring.
template <class Sum>
class ZPass : public RowPass<Sum> {
  public:
    ZPass(std::unique_ptr<Pass> before, const Link& link, const Taps<Sum>& taps, Index block_rows,
          Scratch& scratch)
        : RowPass<Sum>(std::move(before), link, taps, scratch),
          block_rows_(block_rows),
          planes_(scratch.take<Rows>(taps.widest)) {
        if (!this->before_) return;
        ring_ = scratch.take_rows(taps.widest * block_rows, link.input_row_bytes);
        held_ = scratch.take<Index>(taps.widest);
    }

    void produce(Index z, Span ys, Rows to) override {
        const Taps<Sum>& taps = this->taps_;
        const Index count = taps.count(z), length = this->link_.elements(*this->place_);
        for (Index tap = 0; tap < count; ++tap) planes_[tap] = plane(taps.sources_of(z)[tap], ys);
        const Index ahead = count > 0 ? planes_[0].ahead : 0;
        for (Index y = ys.begin; y < ys.end; ++y) {
            for (Index tap = 0; tap < count; ++tap) this->terms_[tap] = planes_[tap][y];
            this->sum_({this->terms_, taps.weights_of(z), count, ahead}, to, {y, y + 1}, length);
        }
    }

  private:
    void forget() override {
        if (held_) std::fill_n(held_, this->taps_.widest, -1);
    }

    Rows plane(Index z, Span ys) {
        if (!this->before_) return this->source_rows(z);
        const Index slot = z % this->taps_.widest;
        const Rows rows{ring_[slot * block_rows_], ring_.stride, ys.begin};
        if (held_[slot] != z) this->before_->produce(z, ys, rows);
        held_[slot] = z;
        return rows;
    }

    Index block_rows_;
    Rows* planes_;
    Rows ring_{};
    Index* held_ = nullptr;  // the input plane in each slot of the ring
};
