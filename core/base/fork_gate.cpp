#include "fork_gate.h"

#include <atomic>
#include <chrono>
#include <thread>

namespace rcache {
namespace {

constexpr auto kLongestWait = std::chrono::seconds(10);
constexpr auto kPause = std::chrono::microseconds(100);

// No mutex, which would itself have to survive the fork. Each side announces itself before it looks at the other.
std::atomic<int> forks = 0;
std::atomic<int> threads_inside = 0;
thread_local int passes = 0;
thread_local bool forking = false;

}  // namespace

ForkGate::Pass::Pass() {
  if (passes++ > 0) return;
  for (++threads_inside; forks > 0 && !forking; ++threads_inside) {
    --threads_inside;
    while (forks > 0) std::this_thread::sleep_for(kPause);
  }
}

ForkGate::Pass::~Pass() {
  if (--passes == 0) --threads_inside;
}

void ForkGate::close() {
  forking = true;
  ++forks;
  const auto deadline = std::chrono::steady_clock::now() + kLongestWait;
  while (threads_inside > (passes > 0 ? 1 : 0) && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(kPause);
  }
}

void ForkGate::open(bool in_child) {
  forking = false;
  if (in_child) {
    threads_inside = passes > 0 ? 1 : 0;
    forks = 0;
  } else {
    --forks;
  }
}

}  // namespace rcache
