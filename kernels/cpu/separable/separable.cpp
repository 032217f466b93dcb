// Separable: fixes, once for a job, the order of the passes and the shape of a block, and builds
// a chain (passes.h) for each thread. A block is a strip of x and a band of y, through all of z.
//
// Only the order decides the bytes: however a pass is cut up, each output adds its own taps from
// first to last.
#include <optional>

#include "halve.h"
#include "pass_order.h"
#include "passes.h"

namespace {

// Memory streams best in whole rows, so strips are wide.
constexpr Index kRowBytes = 48 << 10;    // a row of sums, at the widest point of a chain
constexpr Index kRingBytes = 384 << 10;  // a ring should stay in the second-level cache
constexpr Index kBandRows = 256;

template <class Sum>
class Separable : public Kernel {
  public:
    Separable(const Format& format, const Tables<double>& tables)
        : format_(format), taps_{Taps<Sum>(tables[Z]), Taps<Sum>(tables[Y]), Taps<Sum>(tables[X])} {
        const PassOrder<Sum> chosen(format, taps_);
        order_ = chosen.order, is_shuffled_ = chosen.is_shuffled;
        cycles_per_voxel = chosen.cycles_per_voxel;
        choose_block();
        used_ys_ = taps_[Y].drop_skipped_inputs();
        if (!used_ys_.empty())
            used_ys_.resize(used_ys_.size() + kRowsAhead, Index(used_ys_.back()));
        if (filters(X) && is_shuffled_) {
            shuffle_sum_.emplace(taps_[X], format.samples, chosen.shuffled_type(order_[0] == X),
                                 block_shape[X]);
        }
    }

    std::unique_ptr<Worker> make_worker(Scratch& scratch) const override {
        return std::make_unique<Chain>(*this, build_passes(scratch));
    }

  private:
    struct Chain : Worker {
        Chain(const Separable& kernel, std::unique_ptr<Pass> last)
            : kernel(kernel), last(std::move(last)) {}

        void fill(const Tile& source, const Tile& target, const Block& block) override {
            const Index width = kernel.block_shape[X];
            const Span strip = kernel.strips_[block.x.begin / width];
            const Span inputs =
                block.x.size() == width ? strip : kernel.taps_[X].source_span(block.x);
            const Span input_ys = kernel.taps_[Y].source_span(block.y);
            const Index* used_ys = kernel.used_ys_.empty() ? nullptr : kernel.used_ys_.data();
            const Place place{&source, block.batch, inputs, block.x, input_ys, strip, used_ys};
            last->begin(place);
            for (Index z = block.z.begin; z < block.z.end; ++z) {
                last->produce(z, block.y, target.rows(block.batch, z, block.x.begin));
            }
        }

        const Separable& kernel;
        std::unique_ptr<Pass> last;
    };

    bool filters(Axis axis) const {
        return std::find(order_.begin(), order_.end(), axis) != order_.end();
    }
    bool has_ring(Axis axis) const { return filters(axis) && order_[0] != axis; }

    void choose_block() {
        const Index voxel_bytes = format_.samples * sizeof(Sum);
        Index row_bytes = kRowBytes;
        if (has_ring(Y))
            row_bytes = std::min(row_bytes, kRingBytes / YPass<Sum>::ring_rows(taps_[Y]));
        if (has_ring(Z)) row_bytes = std::min(row_bytes, kRingBytes / 16 / taps_[Z].widest);
        const double widest = double(std::max<Index>(row_bytes, 1024)) / voxel_bytes /
                              std::max(inputs_per_output(taps_[X], X), 1.0);
        // A strip far narrower than the filter would be mostly halo.
        const double narrowest =
            4 * taps_[X].widest / std::max(inputs_per_output(taps_[X], X), 1.0);
        const Index width =
            strip_width(taps_[X].length(), Index(std::max(widest, narrowest)),
                        is_shuffled_ ? 8 * kLanes<Sum> / (widest < 256 ? 8 : 1) : 1);
        strips_ = taps_[X].strip_spans(width);

        Index rows = kBandRows;
        if (filters(Z)) {
            const Index plane_row = (has_ring(Z) ? width : longest(strips_)) * voxel_bytes;
            rows = kRingBytes / (taps_[Z].widest * plane_row) / 8 * 8;
            rows = std::clamp<Index>(rows, has_ring(Z) ? 8 : 64, kBandRows);
        }
        block_shape = {taps_[Z].length(), std::min(rows, taps_[Y].length()), width};
    }

    std::unique_ptr<Pass> build_passes(Scratch& scratch) const {
        std::unique_ptr<Pass> chain;
        Link link{format_.source, format_.source, format_.samples, false, 0};
        const auto next_link = [&](Type output) -> const Link& {
            const Index voxels = link.is_after_x ? block_shape[X] : longest(strips_);
            link.input = link.output;
            link.output = output;
            link.input_row_bytes = voxels * format_.samples * link.input.bytes;
            return link;
        };
        const auto convert_to = [&](Type output) {
            chain =
                std::make_unique<ConvertPass<Sum>>(std::move(chain), next_link(output), scratch);
        };

        for (Axis axis : order_) {
            const Taps<Sum>& taps = taps_[axis];
            const bool can_finish = axis == order_.back() && link.output == format_.sum;
            const Type output = can_finish ? format_.target : format_.sum;
            if (axis == Z) {
                chain = std::make_unique<ZPass<Sum>>(std::move(chain), next_link(output), taps,
                                                     block_shape[Y], scratch);
            } else if (axis == Y) {
                chain = std::make_unique<YPass<Sum>>(std::move(chain), next_link(output), taps,
                                                     scratch);
            } else if (!is_shuffled_) {
                chain = std::make_unique<VoxelXPass<Sum>>(std::move(chain), next_link(output), taps,
                                                          scratch);
            } else {
                if (!chain && !ShuffleSum<Sum>::can_read(format_.source)) convert_to(format_.sum);
                chain = std::make_unique<ShuffledXPass<Sum>>(
                    std::move(chain), next_link(format_.sum), *shuffle_sum_, scratch);
            }
            link.is_after_x |= axis == X;
        }
        if (!chain) convert_to(format_.sum);
        const bool ends_in_shuffles = shuffle_sum_ && order_.back() == X;
        if (ends_in_shuffles || link.output != format_.target) convert_to(format_.target);
        return chain;
    }

    Format format_;
    std::array<Taps<Sum>, 3> taps_;
    bool is_shuffled_ = false;
    Order order_;  // It lists the axes that change.
    std::vector<Span> strips_;
    std::vector<Index> used_ys_;  // the input rows that taps_[Y] counts, if not all
    std::optional<ShuffleSum<Sum>> shuffle_sum_;
};

}  // namespace

std::unique_ptr<Kernel> make_separable(const Format& format, const Tables<double>& tables) {
    if (auto kernel = make_halve(format, tables)) return kernel;
    if (format.sum.bytes == 4) return std::make_unique<Separable<float>>(format, tables);
    return std::make_unique<Separable<double>>(format, tables);
}
