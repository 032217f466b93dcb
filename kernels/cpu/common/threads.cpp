// A pool of sleeping threads, and the numbering of blocks that they claim.
//
// Blocks are numbered in memory order: batch, z, y, x. A thread claims a run of them, long at first
// and short near the end, so that threads seldom share a page and still finish together.
#include "threads.h"

#include <pthread.h>

#include <atomic>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <system_error>
#include <thread>

#include "simd.h"

namespace {

constexpr Index kBlocksPerThread = 4;

class Pool {
  public:
    // Never destroyed: its threads may outlive static destructors. A forked child has none of them,
    // and perhaps a locked mutex, so it starts a new pool.
    static Pool& shared() { return *shared_; }

    // Runs `work` here, and on as many helpers as come free before it returns. It must not throw.
    void run(int helpers, const std::function<void()>& work) {
        Job job{work, helpers};
        std::unique_lock lock(mutex_);
        grow_to(helpers);
        open_jobs_.push_back(&job);
        lock.unlock();
        for (int i = 0; i < helpers; ++i) has_job_.notify_one();
        work();
        lock.lock();
        close(job);
        has_finished_.wait(lock, [&] { return job.running == 0; });
    }

  private:
    struct Job {
        const std::function<void()>& work;
        int wanted, running = 0;
    };

    void grow_to(int size) {
        try {
            for (; size_ < size; ++size_) std::thread([this] { serve(); }).detach();
        } catch (const std::system_error&) {
            // At the system's limit on threads, those that there are do the work.
        }
    }

    void close(Job& job) {
        open_jobs_.erase(std::remove(open_jobs_.begin(), open_jobs_.end(), &job), open_jobs_.end());
    }

    [[noreturn]] void serve() {
        std::unique_lock lock(mutex_);
        for (;;) {
            has_job_.wait(lock, [&] { return !open_jobs_.empty(); });
            Job& job = *open_jobs_.front();
            if (--job.wanted == 0) close(job);
            ++job.running;
            lock.unlock();
            job.work();
            lock.lock();
            if (--job.running == 0) has_finished_.notify_all();
        }
    }

    static Pool* shared_;

    std::mutex mutex_;
    std::condition_variable has_job_, has_finished_;
    std::vector<Job*> open_jobs_;
    int size_ = 0;
};

// It is made as the module loads, since a fork could catch another thread halfway through that.
Pool* Pool::shared_ = (pthread_atfork(nullptr, nullptr, [] { shared_ = new Pool; }), new Pool);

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

void for_each_in_parallel(Index count, int threads, const std::function<void(Index)>& work) {
    std::atomic<Index> unclaimed{0};
    const auto claim = [&] {
        for (Index number; (number = unclaimed++) < count;) work(number);
    };
    threads = int(std::min<Index>(threads, count));
    threads > 1 ? Pool::shared().run(threads - 1, claim) : claim();
}

PathSet run_kernel(const Kernel& kernel, const Tile& source, const Tile& target, int threads) {
    const Blocks blocks(target, kernel, threads);
    const Index count = blocks.count();
    threads = int(std::min<Index>(threads, count));
    std::atomic<Index> unclaimed{0};
    std::atomic<bool> has_failed{false};
    std::atomic<PathSet> taken{0};
    std::exception_ptr failure;

    const auto work = [&] {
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
    };
    if (threads == 1)
        work();
    else
        Pool::shared().run(threads - 1, work);
    if (failure) std::rethrow_exception(failure);
    return taken;
}
