// Blocks are numbered in memory order: batch, z, y, x. A thread claims a run of them, long at first
// and short near the end, so that threads seldom share a page and still finish together.
#include "run_kernel.h"

#include <atomic>
#include <exception>

#include "simd.h"
#include "threads.h"

namespace {

constexpr Index kBlocksPerThread = 4;

class Blocks {
  public:
    Blocks(const Tile& target, const Kernel& kernel, int threads)
        : target_(target), shape_(kernel.block_shape), batches_(kernel.block_batches) {
        for (Axis axis : {Z, Y}) shape_[axis] = std::min(shape_[axis], target.box[axis].size());
        if (threads == 1) return;
        // Each cut repeats a halo, so thin blocks are only for threads that would otherwise idle.
        cut(Y, 32, threads * kBlocksPerThread);
        cut(Z, 16, threads * kBlocksPerThread);
        cut(Y, 8, threads * 2);
        cut(Z, 1, threads * 2);
        cut(Y, 1, threads * 2);
    }

    Index count() const {
        return ceil_div(target_.batches, batches_) * along(Z) * along(Y) * along(X);
    }

    Block operator[](Index number) const {
        Span spans[3];
        for (Axis axis : {X, Y, Z}) {
            const Index count = along(axis), first = corner(axis) + number % count * shape_[axis];
            spans[axis] = target_.box[axis] & Span{first, first + shape_[axis]};
            number /= count;
        }
        const Index batch = number * batches_;
        return {batch, spans[Z], spans[Y], spans[X], std::min(batches_, target_.batches - batch)};
    }

  private:
    Index corner(Axis axis) const {
        const Index begin = target_.box[axis].begin;
        return axis == X ? begin - begin % shape_[X] : begin;
    }
    Index along(Axis axis) const {
        return ceil_div(target_.box[axis].end - corner(axis), shape_[axis]);
    }
    void cut(Axis axis, Index thinnest, Index wanted) {
        while (count() < wanted && shape_[axis] >= 2 * thinnest) {
            shape_[axis] = ceil_div(shape_[axis], 2);
        }
    }

    const Tile& target_;
    Triple shape_;
    Index batches_;
};

}  // namespace

PathSet run_kernel(const Kernel& kernel, const Tile& source, const Tile& target, int threads) {
    const Blocks blocks(target, kernel, threads);
    const Index count = blocks.count();
    threads = int(std::min<Index>(threads, count));
    std::atomic<Index> unclaimed{0};
    std::atomic<bool> has_failed{false};
    std::atomic<PathSet> taken{0};
    std::exception_ptr failure;

    run_on_threads(threads, [&] {
        try {
            if (unclaimed >= count) return;
            path_log = kernel.paths;
            Scratch scratch;
            const auto worker = kernel.make_worker(scratch);
            for (Index first; (first = unclaimed) < count;) {
                const Index end = first + ceil_div(count - first, 2 * threads);
                if (!unclaimed.compare_exchange_weak(first, end)) continue;
                for (Index n = first; n < end; ++n) worker->fill(source, target, blocks[n]);
            }
            finish_streams();
            taken |= path_log.taken;
        } catch (...) {
            unclaimed = count;
            if (!has_failed.exchange(true)) failure = std::current_exception();
        }
    });
    if (failure) std::rethrow_exception(failure);
    return taken;
}
