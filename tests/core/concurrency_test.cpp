#include <sys/wait.h>
#include <unistd.h>

#include <latch>
#include <random>
#include <thread>

#include "fake_source.h"

namespace rcache {
namespace {

void on_threads(int count, const std::function<void(int)>& work) {
  std::vector<std::jthread> threads;
  threads.reserve(static_cast<std::size_t>(count));
  for (int number = 0; number < count; ++number) threads.emplace_back(work, number);
}

TEST(Concurrency, RacingMissesLoadEachChunkOnce) {
  CacheManager manager;
  manager.set_threads(4);
  FakeSource source({4, 200, 200}, {2, 25, 25});
  source.threads = 4;
  source.before_load = [](std::int64_t /*index*/) { std::this_thread::yield(); };
  std::latch start(8);
  on_threads(8, [&](int /*number*/) {
    FakeHandle handle(manager, "file", source);
    start.arrive_and_wait();
    handle.read({3, 0}, {0, 200}, {0, 200});
  });
  EXPECT_EQ(source.loads, 128);
  EXPECT_EQ(source.loads_by_chunk().size(), 128);
}

TEST(Concurrency, TheMissesOfOneRequestLoadTogether) {
  CacheManager manager;
  manager.set_threads(3);
  FakeSource source({30, 10}, {10, 10});
  source.threads = 3;
  std::latch all_loading(3);
  source.before_load = [&](std::int64_t /*index*/) { all_loading.arrive_and_wait(); };
  FakeHandle(manager, "file", source).read({0}, {0, 30}, {0, 10});
  EXPECT_EQ(source.loads, 3);
}

TEST(Concurrency, WhatFailsOnAWorkerIsTriedOnTheCallersThread) {
  CacheManager manager;
  manager.set_threads(4);
  FakeSource source({400, 10}, {10, 10});
  source.threads = 4;
  source.before_load = [caller = std::this_thread::get_id()](std::int64_t /*index*/) {
    std::this_thread::yield();
    if (std::this_thread::get_id() != caller) throw std::runtime_error("not here");
  };
  FakeHandle(manager, "file", source).read({0}, {0, 400}, {0, 10});
  EXPECT_EQ(source.loads, 40);
}

TEST(Concurrency, TheAccountsSurviveEverythingAtOnce) {
  CacheManager manager;
  manager.set_threads(3);
  FakeSource source({6, 300, 300}, {3, 40, 50});
  source.threads = 3;
  std::atomic<int> attempts = 0;
  source.before_load = [&](std::int64_t /*index*/) {
    if (++attempts % 97 == 0) throw std::runtime_error("flaky");
  };
  std::atomic<int> failures = 0;
  on_threads(6, [&](int number) {
    std::mt19937_64 random(static_cast<std::uint64_t>(number));
    const auto below = [&](std::int64_t end) {
      return std::uniform_int_distribution<std::int64_t>(0, end - 1)(random);
    };
    for (int step = 0; step < 150; ++step) {
      const std::string name = std::to_string(below(3));
      FakeHandle handle(manager, name, source);
      try {
        const std::int64_t top = below(200);
        for (std::int64_t row = top; row < top + 100; row += 20) handle.read({below(6)}, {row, 20}, {10, 120}, name);
      } catch (const std::runtime_error&) {
        ++failures;
      }
      const std::int64_t action = below(20);
      if (action == 0) manager.clear();
      if (action == 1) manager.invalidate(name);
      if (action == 2) manager.clear_accessor(name);
      if (action == 3) manager.advance_accessor(name);
      if (action == 4) set_budget(manager, below(2 * kMiB));
    }
  });
  EXPECT_GT(failures, 0);
  std::int64_t resident = 0;
  for (const char* name : {"0", "1", "2"}) resident += resident_bytes(FakeHandle(manager, name, source).variable());
  EXPECT_EQ(manager.statistics().bytes_cached, resident);
  manager.dispose();
  EXPECT_EQ(manager.statistics().bytes_charged, 0);
}

#ifndef __SANITIZE_THREAD__  // which cannot follow a child's new threads
TEST(Concurrency, AForkedChildKeepsChunksAndForgetsLoadsInFlight) {
  CacheManager& manager = CacheManager::instance();
  manager.set_threads(2);
  FakeSource source({100, 10}, {10, 10});
  source.threads = 2;
  FakeHandle(manager, "file", source).read({0}, {0, 50}, {0, 10});
  std::latch loading(1);
  std::latch forked(1);
  source.before_load = [&](std::int64_t /*index*/) {
    loading.count_down();
    forked.wait();
  };
  const std::jthread other([&] { FakeHandle(manager, "file", source).read({0}, {95, 1}, {0, 10}); });
  loading.wait();

  const pid_t child = fork();
  if (child == 0) {
    FakeSource own({100, 10}, {10, 10});
    own.threads = 2;
    FakeHandle(manager, "file", own).read({0}, {0, 100}, {0, 10});
    _exit(HasFailure() ? 100 : static_cast<int>(own.loads));
  }
  forked.count_down();
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_TRUE(WIFEXITED(status));
  EXPECT_EQ(WEXITSTATUS(status), 5);
}
#endif

}  // namespace
}  // namespace rcache
