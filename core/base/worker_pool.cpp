#include "worker_pool.h"

#include <algorithm>
#include <csignal>
#include <memory>
#include <system_error>
#include <utility>
#include <vector>

#include "address_space.h"

namespace rcache {
namespace {

// The C library sets 64 MiB aside for each thread's heap, and never gives it back.
constexpr std::int64_t kAddressSpaceForThreads = std::int64_t{1} << 30;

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

}  // namespace

std::thread start_thread(const std::function<void()>& body) {
  if (!has_address_space(kAddressSpaceForThreads)) throw std::system_error(ENOMEM, std::generic_category());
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
  return std::thread([body] {
    is_worker = true;
    body();
  });
}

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

// The first idle worker takes the task, so that few threads' heaps grow by what decoders allocate.
void WorkerPool::post(std::deque<Task>& queue, Task task) {
  using enum Worker::State;
  const std::scoped_lock lock(mutex_);
  if (stopping_) return;
  queue.push_back(std::move(task));
  if (const auto idle = std::ranges::find(workers_, kIdle, &Worker::state); idle != workers_.end()) {
    idle->state = kBusy;
    idle->woken.notify_one();
    return;
  }
  workers_.remove_if([](Worker& worker) {
    if (worker.state == kEnded) worker.thread.join();
    return worker.state == kEnded;
  });
  if (std::ssize(workers_) >= threads()) return;
  Worker& worker = workers_.emplace_back();
  try {
    worker.thread = start_thread([this, &worker] { serve(worker); });
  } catch (const std::exception&) {
    workers_.pop_back();
    if (workers_.empty()) drop_tasks();  // the caller does the work itself
  }
}

bool WorkerPool::on_worker() { return is_worker; }

void WorkerPool::serve(Worker& self) {
  using enum Worker::State;
  std::unique_lock lock(mutex_);
  while (!stopping_ && self.state != kEnded) {
    std::deque<Task>& queue = requests_.empty() ? background_ : requests_;
    if (queue.empty()) {
      if (when_idle_ == WhenIdle::kEnd) break;
      self.state = kIdle;
      self.woken.wait(lock, [&] { return stopping_ || self.state != kIdle; });
      continue;
    }
    Task task = std::move(queue.front());
    queue.pop_front();
    lock.unlock();
    task();
    task = nullptr;
    lock.lock();
  }
  self.state = kEnded;
}

void WorkerPool::drop_tasks() {
  requests_.clear();
  background_.clear();
  ++generation_;
}

void WorkerPool::stop() {
  std::unique_lock lock(mutex_);
  if (std::exchange(stopping_, true)) return;
  std::list<Worker> workers = std::exchange(workers_, {});
  lock.unlock();
  for (Worker& worker : workers) worker.woken.notify_one();
  for (Worker& worker : workers) worker.thread.join();
  lock.lock();
  drop_tasks();
  stopping_ = false;
}

void WorkerPool::end_idle_threads() {
  std::list<Worker> ending;
  {
    const std::scoped_lock lock(mutex_);
    for (auto next = workers_.begin(); next != workers_.end();) {
      const auto worker = next++;
      if (worker->state != Worker::State::kIdle) continue;
      worker->state = Worker::State::kEnded;
      worker->woken.notify_one();
      ending.splice(ending.end(), workers_, worker);
    }
  }
  for (Worker& worker : ending) worker.thread.join();
}

void WorkerPool::after_fork(bool in_child) {
  if (in_child) {
    // These stand for threads that the child does not have, so they can be neither joined nor destroyed.
    for (Worker& worker : workers_) std::construct_at(&worker);
    workers_.clear();
    stopping_ = false;
    drop_tasks();
  }
  mutex_.unlock();
}

}  // namespace rcache
