// Vote: start each output row as nearest's, and count only where labels meet.
//
// The z and y taps of an output row name a *bundle* of input rows, one of which is nearest's. A
// *column* is one x across the bundle. An output is *contested* if one of its columns is mixed, or
// if nearest's row changes between two of them; vectors find these. Most contests end at once,
// because nearest's label has half of the weight or a rival has more. The rest go to a Tally.
#include "common/elements.h"
#include "common/row_gather.h"
#include "common/tally.h"
#include "common/taps.h"

namespace {

constexpr Index kStripInputs = 4096;
constexpr Index kColumnsAtOnce = sizeof(Counts) / sizeof(Index);

struct Vote : Kernel {
    Vote(const Format& format, const Tables<Index>& tables, std::array<Picks, 3> nearest)
        : type(format.source),
          taps{Taps<Index>(tables[Z]), Taps<Index>(tables[Y]), Taps<Index>(tables[X])},
          nearest_planes(std::move(nearest[Z].indices)),
          nearest_rows(std::move(nearest[Y].indices)),
          nearest_columns(std::move(nearest[X]), type.bytes) {
        const Taps<Index>& xs = taps[X];
        const double step = std::max(1.0, double(xs.source_length) / xs.length());
        block_shape = {8, 64, strip_width(xs.length(), Index(kStripInputs / step), 32)};
        longest_strip = longest(xs.strip_spans(block_shape[X]));
        cycles_per_voxel = 0.5 + taps[Z].mean_count() * taps[Y].mean_count() * xs.mean_count() / 8;
        pad_column_weights();
        find_outputs_of_columns();
    }

    void pad_column_weights() {
        const Taps<Index>& xs = taps[X];
        padded_width = round_up(xs.widest, kColumnsAtOnce);
        padded_weights.resize(xs.length() * padded_width);
        totals.resize(xs.length());
        for (Index o = 0; o < xs.length(); ++o) {
            for (Index tap = 0; tap < xs.count(o); ++tap) {
                const Index column = xs.sources_of(o)[tap] - xs.reach[o].begin;
                padded_weights[o * padded_width + column] = xs.weights_of(o)[tap];
                totals[o] += xs.weights_of(o)[tap];
            }
        }
    }

    // Finds for each input column a span that holds every output that draws on it. Both ends of
    // the span rise with the column, even where the outputs' reaches do not.
    void find_outputs_of_columns() {
        const Taps<Index>& xs = taps[X];
        outputs_of.resize(xs.source_length + 1);
        for (Index x = 0, o = 0; x <= xs.source_length; ++x) {
            while (o < xs.length() && xs.reach[o].end <= x) ++o;
            outputs_of[x].begin = o;
        }
        for (Index x = xs.source_length, o = xs.length(); x >= 0; --x) {
            while (o > 0 && xs.reach[o - 1].begin > x) --o;
            outputs_of[x].end = o;
        }
    }

    std::unique_ptr<Worker> make_worker(Scratch& scratch) const override;

    Type type;
    std::array<Taps<Index>, 3> taps;
    std::vector<Index> nearest_planes, nearest_rows;
    RowGather nearest_columns;
    Index longest_strip, padded_width;
    std::vector<Index> padded_weights, totals;  // of each output along x
    std::vector<Span> outputs_of;               // each input column
};

template <class Label>
class Voter : public Worker {
  public:
    Voter(const Vote& vote, Scratch& scratch)
        : vote_(vote),
          tally_(vote.type, double(most_rows()) * vote.taps[X].widest, scratch),
          bundle_(scratch.take<Row>(most_rows())),
          nearest_row_(scratch.take<Byte>((vote.longest_strip + 1) * kSize)),
          contested_(scratch.take<Index>(vote.block_shape[X])) {}

    void fill(const Tile& source, const Tile& target, const Block& block) override {
        inputs_ = vote_.taps[X].source_span(block.x);
        readable_end_ = source.box[X].end;
        // Ending a contest by majority gains 240% and 260%.
        tries_majority_ = takes(FastPath::majority_labels);
        const auto route = vote_.nearest_columns.route(block.x, {inputs_.begin, readable_end_});
        for (Index z = block.z.begin; z < block.z.end; ++z) {
            const Rows nearest = source.rows(block.batch, vote_.nearest_planes[z], inputs_.begin);
            for (Index y = block.y.begin; y < block.y.end; ++y) {
                const Byte* nearest_row = nearest[vote_.nearest_rows[y]];
                Byte* const to = target.at(block.batch, z, y, block.x.begin);
                vote_.nearest_columns.copy(route, nearest_row, to);
                bundle_rows(source, block.batch, z, y);
                const Index count = find_contested(nearest_row, block.x);
                for (Index i = 0; i < count; ++i) {
                    Byte* const voxel = to + (contested_[i] - block.x.begin) * kSize;
                    write(voxel, winner(contested_[i], read<Label>(voxel)));
                }
            }
        }
    }

  private:
    static constexpr Index kSize = sizeof(Label);

    struct Row {
        const Byte* labels;  // from inputs_.begin
        Index weight;
    };

    Index most_rows() const { return vote_.taps[Z].widest * vote_.taps[Y].widest; }

    void bundle_rows(const Tile& source, Index batch, Index z, Index y) {
        const Taps<Index>&zs = vote_.taps[Z], &ys = vote_.taps[Y];
        const Index *rows = ys.sources_of(y), *weights = ys.weights_of(y), count = ys.count(y);
        Row* next = bundle_;
        Index total = 0;
        for (Index i = 0; i < zs.count(z); ++i) {
            const Rows plane = source.rows(batch, zs.sources_of(z)[i], inputs_.begin);
            const Index plane_weight = zs.weights_of(z)[i];
            for (Index j = 0; j < count; ++j) {
                *next++ = {plane[rows[j]], plane_weight * weights[j]};
                total += plane_weight * weights[j];
            }
        }
        bundle_end_ = next;
        bundle_weight_ = total;
    }

    // One bit for each label that is not zero, at the place of its first byte.
    static std::uint64_t nonzero_labels(Bytes bytes) {
        constexpr std::uint64_t all = ~std::uint64_t(0) >> (64 - kVectorBytes);
        return zero_bytes(Bytes(Vector<Label>(bytes) == 0)) & (all / ((1 << kSize) - 1));
    }

    Index find_contested(const Byte* nearest_row, Span outputs) {
        Index count = 0, next = outputs.begin;
        const auto contest = [&](Span span) {
            const Index end = std::min(span.end, outputs.end);
            for (next = std::max(next, span.begin); next < end; ++next) contested_[count++] = next;
        };
        const Index bytes = inputs_.size() * kSize;
        // Looking for contests, and counting only there, gains 130% and 140%.
        if (bytes < kVectorBytes || !takes(FastPath::uncontested_labels)) {
            contest(outputs);
            return count;
        }
        // The copy has a label to spare, so that the last column too has a neighbour.
        std::memcpy(nearest_row_, nearest_row, bytes);
        std::memcpy(nearest_row_ + bytes, nearest_row + bytes - kSize, kSize);
        for (Index step = 0; step < bytes; step += kVectorBytes) {
            const Index at = std::min(step, bytes - kVectorBytes);
            const auto nearest = read<Bytes>(nearest_row + at);
            Bytes differences{};
            for (const Row* row = bundle_; row < bundle_end_; ++row) {
                differences |= read<Bytes>(row->labels + at) ^ nearest;
            }
            const std::uint64_t mixed = nonzero_labels(differences);
            const std::uint64_t changes =
                nonzero_labels(read<Bytes>(nearest_row_ + at + kSize) ^ nearest);
            for (std::uint64_t left = mixed | changes; left; left &= left - 1) {
                const int bit = __builtin_ctzll(left);
                const Span* spans = &vote_.outputs_of[inputs_.begin + (at + bit) / kSize];
                // A mixed column contests all its outputs. A change of label contests only those
                // that draw on the next column too.
                contest({spans[~mixed >> bit & 1].begin, spans[0].end});
            }
        }
        return count;
    }

    Index weight_of(Label label, Index o) const {
        const Span reach = vote_.taps[X].reach[o];
        const Index* column_weights = &vote_.padded_weights[o * vote_.padded_width];
        const Counts wanted = Counts{} + Index(label);
        Index weight = 0;
        for (Index x = reach.begin; x < reach.end; x += kColumnsAtOnce) {
            const Index at = (x - inputs_.begin) * kSize;
            Counts sums{};
            for (const Row* row = bundle_; row < bundle_end_; ++row) {
                sums += (read_as_64_bits<Label>(row->labels + at) == wanted) & row->weight;
            }
            UNROLLED for (Index i = 0; i < kColumnsAtOnce; ++i) weight +=
                sums[i] * *column_weights++;
        }
        return weight;
    }

    template <class Visit>
    void for_each_tap(Index o, Visit visit) const {
        const Taps<Index>& xs = vote_.taps[X];
        const Index *columns = xs.sources_of(o), *weights = xs.weights_of(o), count = xs.count(o);
        for (const Row* row = bundle_; row < bundle_end_; ++row) {
            for (Index tap = 0; tap < count; ++tap) {
                const Byte* label = row->labels + (columns[tap] - inputs_.begin) * kSize;
                visit(read<Label>(label), row->weight * weights[tap]);
            }
        }
    }

    Label winner(Index o, Label nearest) {
        const Span reach = vote_.taps[X].reach[o];
        if (tries_majority_ && reach.begin + vote_.padded_width <= readable_end_) {
            const Index total = bundle_weight_ * vote_.totals[o];
            const Index own = weight_of(nearest, o);
            if (own >= total - own) return nearest;
            // Borders run on, so the label that last beat nearest's is likely to again.
            const Index rival = rival_ == nearest ? 0 : weight_of(rival_, o);
            if (rival > own && rival > total - own - rival) return rival_;
        }
        rival_ = Label(tally_.winner(nearest, [&](auto add) { for_each_tap(o, add); }));
        return rival_;
    }

    const Vote& vote_;
    Tally tally_;
    Row *bundle_, *bundle_end_ = nullptr;
    Index bundle_weight_ = 0;
    Byte* nearest_row_;
    Index* contested_;
    Span inputs_;
    Index readable_end_ = 0;
    bool tries_majority_ = false;
    Label rival_ = 0;
};

std::unique_ptr<Worker> Vote::make_worker(Scratch& scratch) const {
    return with_unsigned_type(type, [&](auto label) -> std::unique_ptr<Worker> {
        return std::make_unique<Voter<decltype(label)>>(*this, scratch);
    });
}

}  // namespace

std::unique_ptr<Kernel> make_vote(const Format& format, const Tables<Index>& tables,
                                  std::array<Picks, 3> nearest) {
    return std::make_unique<Vote>(format, tables, std::move(nearest));
}
