// Gather: each output row is picked from one input row (row_gather.h), or copied from the row above
// if that came from the same one. A block is a band of rows, so that the target is written in
// order.
#include "common/row_gather.h"

namespace {

constexpr Index kStripBytes = 64 << 10;
constexpr Index kLongestStagedRow = 2 * kStripBytes;
constexpr Index kBlockBytes = 256 << 10;

class Gather : public Kernel {
  public:
    Gather(Index voxel_bytes, std::array<Picks, 3> picks)
        : planes_(std::move(picks[Z].indices)),
          rows_(std::move(picks[Y].indices)),
          columns_(picks[X], voxel_bytes),
          voxel_bytes_(voxel_bytes) {
        const Index width = strip_width(picks[X].indices.size(), kStripBytes / voxel_bytes, 32);
        const Index rows = ceil_div(kBlockBytes, width * voxel_bytes);
        block_shape = {ceil_div(rows, rows_.size()), rows, width};
        cycles_per_voxel = 0.15 * voxel_bytes;
    }

    std::unique_ptr<Worker> make_worker(Scratch& scratch) const override {
        return std::make_unique<Copier>(
            *this, scratch.take<Byte>(std::min(block_shape[X] * voxel_bytes_, kLongestStagedRow)));
    }

  private:
    struct Copier : Worker {
        Copier(const Gather& kernel, Byte* staged) : kernel(kernel), staged(staged) {}

        void fill(const Tile& source, const Tile& target, const Block& block) override {
            const auto route = kernel.columns_.route(block.x, source.box[X]);
            const Index row_bytes = block.x.size() * target.strides[X];
            // Writing past the cache gains 23% and 100%.
            const bool streams = target.streams && kLeastStreamedBytes <= row_bytes &&
                                 row_bytes <= kLongestStagedRow && takes(FastPath::streamed_copies);
            const Index* rows = kernel.rows_.data();
            for (Index z = block.z.begin; z < block.z.end; ++z) {
                const Rows from = source.rows(block.batch, kernel.planes_[z], source.box[X].begin);
                const Rows to = target.rows(block.batch, z, block.x.begin);
                for (Index y = block.y.begin; y < block.y.end; ++y) {
                    // Copying a repeated row from the one above gains 30% and 20%.
                    const bool repeats = y > block.y.begin && rows[y] == rows[y - 1] &&
                                         takes(FastPath::repeated_rows);
                    if (streams) {
                        if (!repeats) kernel.columns_.copy(route, from[rows[y]], staged);
                        stream_row(to[y], staged, row_bytes, to.ahead);
                    } else if (repeats) {
                        std::memcpy(to[y], to[y - 1], row_bytes);
                    } else {
                        kernel.columns_.copy(route, from[rows[y]], to[y]);
                    }
                }
            }
        }

        const Gather& kernel;
        Byte* staged;  // a row on its way to a target that streams
    };

    std::vector<Index> planes_, rows_;
    RowGather columns_;
    Index voxel_bytes_;
};

}  // namespace

std::unique_ptr<Kernel> make_gather(const Format& format, std::array<Picks, 3> picks) {
    return std::make_unique<Gather>(format.source.bytes * format.samples, std::move(picks));
}
