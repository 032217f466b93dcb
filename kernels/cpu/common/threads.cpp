// A pool of sleeping threads, which every call shares.
#include "threads.h"

#include <pthread.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>

namespace {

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

}  // namespace

void run_on_threads(int threads, const std::function<void()>& work) {
    threads > 1 ? Pool::shared().run(threads - 1, work) : work();
}

void for_each_in_parallel(Index count, int threads, const std::function<void(Index)>& work) {
    std::atomic<Index> unclaimed{0};
    run_on_threads(int(std::min<Index>(threads, count)), [&] {
        for (Index number; (number = unclaimed++) < count;) work(number);
    });
}
