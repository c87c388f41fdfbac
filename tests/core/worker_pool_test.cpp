#include "rcache/worker_pool.h"

#include <gtest/gtest.h>

#include <future>
#include <latch>
#include <vector>

namespace rcache {
namespace {

void for_each(WorkerPool& pool, std::int64_t count, const std::function<void(std::int64_t)>& work) {
  pool.for_each(count, [] { return 99; }, work, [](std::int64_t /*begun*/) {});
}

TEST(WorkerPool, RunsEachItemOnceAndAsManyTogetherAsItHasThreads) {
  WorkerPool pool(4);
  std::latch together(4);
  std::vector<int> runs(1000);
  for_each(pool, 1000, [&](std::int64_t item) {
    if (item < 4) together.arrive_and_wait();
    ++runs[static_cast<std::size_t>(item)];
  });
  EXPECT_EQ(runs, std::vector(1000, 1));
}

TEST(WorkerPool, StartsNoThreadIfItHasOne) {
  WorkerPool pool(1);
  for_each(pool, 100, [](std::int64_t /*item*/) { EXPECT_FALSE(WorkerPool::on_worker()); });
}

TEST(WorkerPool, RunsAgainHereWhatFailsOnAWorkerAndThrowsWhatFailsHere) {
  WorkerPool pool(3);
  int done = 0;
  for_each(pool, 200, [&](std::int64_t /*item*/) {
    if (WorkerPool::on_worker()) throw std::runtime_error("not here");
    ++done;
  });
  EXPECT_EQ(done, 200);
  EXPECT_THROW(for_each(pool, 9, [](std::int64_t /*item*/) { throw std::domain_error("nowhere"); }), std::domain_error);
}

TEST(WorkerPool, WorksAgainAfterItHasBeenStopped) {
  for (const auto when_idle : {WorkerPool::WhenIdle::kWait, WorkerPool::WhenIdle::kEnd}) {
    WorkerPool pool(2, when_idle);
    for (int round = 0; round < 3; ++round) {
      std::promise<bool> on_worker;
      pool.post_background([&] { on_worker.set_value(WorkerPool::on_worker()); });
      EXPECT_TRUE(on_worker.get_future().get());
      pool.stop();
    }
  }
}

}  // namespace
}  // namespace rcache
