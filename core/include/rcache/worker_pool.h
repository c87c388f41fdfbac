#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace rcache {

// Threads that help with requests and, when there are none, read ahead. None starts before there is work for it.
class WorkerPool {
 public:
  using Task = std::function<void()>;

  WorkerPool() = default;
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;
  ~WorkerPool() { stop(); }

  // The most threads that work on one request, its own included. With 1, nothing runs on a worker.
  void set_threads(int threads) { threads_ = threads; }
  int threads() const { return threads_; }
  // Whether this thread belongs to a pool.
  static bool on_worker();

  // Calls `work` for 0 to `count` - 1, on this thread and on as many others as `width` allows at the time.
  // An item that throws on another thread is run again here, so every exception comes from this thread.
  // `progress` runs here only, with the number of items begun.
  void for_each(std::int64_t count, const std::function<int()>& width, const std::function<void(std::int64_t)>& work,
                const std::function<void(std::int64_t)>& progress);

  // Queues a task that must not throw and may never run.
  void post_background(Task task) { post(background_, std::move(task)); }

  // Drops what is queued and joins the threads. Later work starts new ones.
  void stop();

  // The child starts with no thread and no task.
  void before_fork() { mutex_.lock(); }
  void after_fork(bool in_child);

 private:
  void post(std::deque<Task>& queue, Task task);
  void serve();

  std::atomic<int> threads_ = 1;
  std::mutex mutex_;  // guards all below
  std::condition_variable changed_;
  std::deque<Task> requests_;
  std::deque<Task> background_;
  std::vector<std::thread> workers_;
  int busy_ = 0;
  bool stopping_ = false;
};

}  // namespace rcache
