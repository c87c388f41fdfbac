#include "rcache/worker_pool.h"

#include <algorithm>
#include <csignal>
#include <memory>
#include <system_error>
#include <utility>

namespace rcache {
namespace {

thread_local bool is_worker = false;

// The items of one for_each. Helpers may turn up after it has returned, and then find nothing to do.
class Batch {
 public:
  Batch(std::int64_t count, const std::function<void(std::int64_t)>& work) : count_(count), work_(work) {}

  std::int64_t take() { return next_++; }

  void help() {
    std::unique_lock lock(mutex_);
    ++helpers_;
    lock.unlock();
    std::int64_t item = take();
    try {
      for (; item < count_; item = take()) work_(item);
      lock.lock();
    } catch (...) {
      lock.lock();
      failed_.push_back(item);
    }
    if (--helpers_ == 0) left_.notify_all();
  }

  // Returns the items that helpers gave up on.
  std::vector<std::int64_t> close() {
    next_ = count_;
    std::unique_lock lock(mutex_);
    left_.wait(lock, [this] { return helpers_ == 0; });
    std::ranges::sort(failed_);
    return failed_;
  }

 private:
  const std::int64_t count_;
  const std::function<void(std::int64_t)>& work_;
  std::atomic<std::int64_t> next_ = 0;
  std::mutex mutex_;  // guards all below
  std::condition_variable left_;
  int helpers_ = 0;
  std::vector<std::int64_t> failed_;
};

// Signals are the program's: a thread that it does not know of must not take them.
std::thread start_without_signals(const std::function<void()>& body) {
  struct Mask {
    sigset_t saved{};
    Mask() {
      sigset_t all;
      sigfillset(&all);
      for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&all, fault);
      pthread_sigmask(SIG_BLOCK, &all, &saved);
    }
    ~Mask() { pthread_sigmask(SIG_SETMASK, &saved, nullptr); }
  } const mask;
  return std::thread(body);
}

}  // namespace

void WorkerPool::for_each(std::int64_t count, const std::function<int()>& width,
                          const std::function<void(std::int64_t)>& work,
                          const std::function<void(std::int64_t)>& progress) {
  const auto batch = std::make_shared<Batch>(count, work);
  try {
    std::int64_t working = 1;
    for (std::int64_t item = batch->take(); item < count; item = batch->take()) {
      for (const auto wanted = std::min<std::int64_t>({threads(), width(), count - item}); working < wanted;
           ++working) {
        post(requests_, [batch] { batch->help(); });
      }
      work(item);
      progress(item + 1);
    }
  } catch (...) {
    batch->close();
    throw;
  }
  for (const std::int64_t item : batch->close()) work(item);
}

void WorkerPool::post(std::deque<Task>& queue, Task task) {
  {
    const std::lock_guard lock(mutex_);
    if (stopping_) return;
    const auto wanted = std::min<std::int64_t>(threads(), busy_ + std::ssize(requests_) + std::ssize(background_) + 1);
    try {
      if (std::ssize(workers_) < wanted) workers_.push_back(start_without_signals([this] { serve(); }));
    } catch (const std::system_error&) {
      if (workers_.empty()) return;  // out of threads: the caller does the work itself
    }
    queue.push_back(std::move(task));
  }
  changed_.notify_one();
}

bool WorkerPool::on_worker() { return is_worker; }

void WorkerPool::serve() {
  is_worker = true;
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return stopping_ || !requests_.empty() || !background_.empty(); });
    if (stopping_) return;
    std::deque<Task>& queue = requests_.empty() ? background_ : requests_;
    Task task = std::move(queue.front());
    queue.pop_front();
    ++busy_;
    lock.unlock();
    task();
    task = nullptr;
    lock.lock();
    --busy_;
  }
}

void WorkerPool::stop() {
  std::unique_lock lock(mutex_);
  if (stopping_) return;
  stopping_ = true;
  std::vector<std::thread> workers = std::exchange(workers_, {});
  lock.unlock();
  changed_.notify_all();
  for (std::thread& worker : workers) worker.join();
  lock.lock();
  requests_.clear();
  background_.clear();
  stopping_ = false;
}

void WorkerPool::after_fork(bool in_child) {
  if (in_child) {
    // These stand for threads that the child does not have, so they can be neither joined nor destroyed.
    for (std::thread& worker : workers_) std::construct_at(&worker);
    std::construct_at(&changed_);
    workers_.clear();
    busy_ = 0;
    stopping_ = false;
    requests_.clear();
    background_.clear();
  }
  mutex_.unlock();
}

}  // namespace rcache
