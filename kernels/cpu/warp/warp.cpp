// Warp: the walk over a block. warp.h defines the terms.
// Blocks are near cubes, so that the input they cross stays in cache however the grid is turned.
#include "warp.h"

// Lists where the row's outputs lie in the input. Without `points`, each starts from its own index.
void WarpWorker::list_centres(const PointRow* points, Index z, Index y, Span xs) {
    for (Axis axis : {Z, Y, X}) {
        const Index* row = (*frame_)[axis].matrix;
        if (!points) {
            lists_[0][axis].take_steps(dot(row, {z, y, xs.begin}) + row[3], row[X], xs.size());
            continue;
        }
        alignas(kCacheLine) double positions[kLongestRun];
        points->times({double(row[Z]), double(row[Y]), double(row[X]), double(row[3])}, xs.size(),
                      positions);
        lists_[0][axis].take_doubles(positions, xs.size());
    }
}

// Marks the centres that lie outside the input. If the warp holds its edges, they are instead moved
// onto the edge, unless they come from a NaN.
void WarpWorker::mark_outside(Index length, Byte* __restrict is_outside) {
    std::fill_n(is_outside, length, 0);
    // Snapping moves both edges down by its reach.
    const auto to_nearest = std::uint32_t(kHalfVoxel + warp_.snap);
    for (Axis axis : {Z, Y, X}) {
        AxisPositions& along = lists_[0][axis];
        const auto first = std::int32_t(warp_.margin[axis]);
        const auto count = std::uint32_t(warp_.source_shape[axis] - 2 * first);
        const auto lies_outside = [&](Index i) {
            const bool rounds_up = along.fractions[i] + to_nearest < to_nearest;
            return std::uint32_t(along.voxels[i] + rounds_up - first) >= count;
        };
        for (Index i = 0; warp_.holds_edges && i < length; ++i) {
            if (!lies_outside(i) || along.voxels[i] == kNowhere) continue;
            along.voxels[i] = along.voxels[i] < first ? first : first + count - 1;
            along.fractions[i] = 0;
        }
        for (Index i = 0; i < length; ++i) is_outside[i] |= lies_outside(i);
    }
}

Positions& WarpWorker::positions_of(Span run, Triple shift) {
    const Index radius = std::max<Index>(warp_.curve.taps / 2, 1);
    for (Axis axis : {Z, Y, X}) {
        AxisPositions& along = lists_[1][axis];
        along.take_snapped(lists_[0][axis], run, shift[axis], std::uint32_t(warp_.snap));
        if (!held_) continue;
        const Span voxels = along.voxel_span(run.size()), image{0, warp_.source_shape[axis]};
        const Span taps{std::min(voxels.begin + 1, image.end) - radius,
                        std::max<Index>(voxels.end, 0) + radius};
        if (!(*held_)[axis].holds(taps & image)) throw_missing_inputs();
    }
    return lists_[1];
}

void WarpWorker::fill_row(const Volume& volume, Index length, Byte* to) {
    const Index voxel_bytes = format_.samples * format_.target.bytes;
    Byte is_outside[kLongestRun];
    mark_outside(length, is_outside);
    for (Span run; run.begin < length; run.begin = run.end) {
        const Byte* const first = is_outside + run.begin;
        const void* const other = std::memchr(first, !*first, length - run.begin);
        run.end = other ? static_cast<const Byte*>(other) - is_outside : length;
        if (*first)
            write_fill(to + run.begin * voxel_bytes, run.size());
        else
            sample(volume, run, to + run.begin * voxel_bytes);
    }
}

void WarpWorker::write_fill(Byte* to, Index voxels) const {
    const Index elements = voxels * format_.samples;
    with_unsigned_type(format_.target, [&](auto bits) {
        bits = read<decltype(bits)>(warp_.fill.data());
        for (Index i = 0; i < elements; ++i) write(to + i * sizeof bits, bits);
    });
}

void WarpWorker::fill(const Tile& source, const Tile& target, const Block& block) {
    Volume volume{nullptr, 0, source.strides, warp_.source_shape, warp_.margin, source.box};
    for (Axis axis : {Z, Y, X}) volume.corner += source.box[axis].begin * source.strides[axis];
    const Triple held_shape{source.box[Z].size(), source.box[Y].size(), source.box[X].size()};
    const PointRow* const points = target.given.points ? rows_ : nullptr;
    held_ = points && held_shape != warp_.source_shape ? &source.box : nullptr;
    for (Index z = block.z.begin; z < block.z.end; ++z) {
        for (Index y = block.y.begin; y < block.y.end; ++y) {
            if (points) rows_->take(target, z, y, block.x);
            for (Index batch = block.batch; batch < block.batch + block.batches; ++batch) {
                volume.data = source.data + batch * source.batch_stride;
                frame_ = &warp_.frames[target.given.item(batch)];
                list_centres(points, z, y, block.x);
                fill_row(volume, block.x.size(), target.at(batch, z, y, block.x.begin));
            }
        }
    }
}

namespace {

class WarpKernel : public Kernel {
  public:
    WarpKernel(const Format& format, const Warp& warp) : format_(format), warp_(warp) {
        if (*std::max_element(warp.source_shape.begin(), warp.source_shape.end()) >= kFarthest) {
            throw std::invalid_argument("the point sampler cannot take so long an axis");
        }
        block_shape = {16, 32, strip_width(warp.shape[X], kLongestRun, 8)};
        // Points are more bytes than voxels are, so a few images share each reading of them.
        block_batches = warp.has_points ? 8 : 1;
        cycles_per_voxel = 8;
        if (!warp.curve.taps && !warp.label_bits) return;
        const Index taps = std::max<Index>(warp.curve.taps, 2);
        cycles_per_voxel = 4.0 * taps * taps * format.samples;
        for (Index count : warp.subsamples) cycles_per_voxel *= count;
    }

    std::unique_ptr<Worker> make_worker(Scratch& scratch) const override {
        return (warp_.curve.taps ? make_interpolator : make_picker)(format_, warp_, scratch);
    }

  private:
    Format format_;
    Warp warp_;
};

}  // namespace

std::unique_ptr<Kernel> make_warp(const Format& format, const Warp& warp) {
    return std::make_unique<WarpKernel>(format, warp);
}
