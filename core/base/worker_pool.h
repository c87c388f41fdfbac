#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <mutex>
#include <thread>

#include "pinned.h"

namespace rcache {

// Starts a thread that takes none of the program's signals. Throws std::system_error if there is none to be had, or if
// its stack and heap would eat into a limited address space.
std::thread start_thread(const std::function<void()>& body);

// Threads that help with requests and, when there are none, read ahead. None starts before there is work for it.
class WorkerPool : Pinned {
 public:
  using Task = std::function<void()>;
  // What a thread does when it runs out of work. Only one that ends lets go of its network connections.
  enum class WhenIdle : std::uint8_t { kWait, kEnd };

  explicit WorkerPool(int threads = 1, WhenIdle when_idle = WhenIdle::kWait)
      : threads_(threads), when_idle_(when_idle) {}
  ~WorkerPool() { stop(); }

  // The most threads that work on one request, its own included. With 1, nothing runs on a worker.
  void set_threads(int threads) { threads_ = threads; }
  int threads() const { return threads_; }
  // Whether start_thread() made this thread.
  static bool on_worker();

  // Calls `work` for 0 to `count` - 1, on this thread and on as many others as `width` allows at the time.
  // An item that throws on another thread is run again here, so every exception comes from this thread.
  // `progress` runs here only, with the number of items begun.
  void for_each(std::int64_t count, const std::function<int()>& width, const std::function<void(std::int64_t)>& work,
                const std::function<void(std::int64_t)>& progress);

  // Queues a task that must not throw and may never run.
  void post_background(Task task) { post(background_, std::move(task)); }
  // Changes whenever tasks have been dropped.
  std::uint64_t generation() const { return generation_; }

  // Drops what is queued and joins the threads. Later work starts new ones.
  void stop();

  // Python warns of a fork while there are other threads. Later work starts new ones.
  void end_idle_threads();
  // The child starts with no thread and no task.
  void before_fork() { mutex_.lock(); }
  void after_fork(bool in_child);

 private:
  struct Worker {
    enum class State : std::uint8_t { kBusy, kIdle, kEnded };
    State state = State::kBusy;
    std::condition_variable woken;
    std::thread thread;
  };

  void post(std::deque<Task>& queue, Task task);
  void serve(Worker& self);
  void drop_tasks();

  std::atomic<int> threads_;
  const WhenIdle when_idle_;
  std::atomic<std::uint64_t> generation_ = 0;
  std::mutex mutex_;  // guards all below
  std::deque<Task> requests_;
  std::deque<Task> background_;
  std::list<Worker> workers_;
  bool stopping_ = false;
};

}  // namespace rcache
