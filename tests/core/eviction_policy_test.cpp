#include "rcache/eviction_policy.h"

#include <gtest/gtest.h>

#include <deque>

namespace rcache {
namespace {

using enum EvictionPolicy::Miss;

class Eviction : public testing::Test {
 protected:
  void SetUp() override { policy_.set_budget(1000); }

  CacheEntry* add(bool finished = false) {
    CacheEntry& entry = entries_.emplace_back(std::pmr::new_delete_resource());
    entry.history_key = entries_.size();
    entry.charge = 100;
    policy_.add(entry, kFirst);
    policy_.touch(entry, {.finishes = finished});
    return &entry;
  }

  std::deque<CacheEntry> entries_;
  EvictionPolicy policy_;
};

TEST_F(Eviction, TakesTheLeastRecentlyUsedAndHeldChunksLast) {
  EXPECT_EQ(policy_.victim_for(kFirst), nullptr);
  CacheEntry* const held = add();
  CacheEntry* const used_again = add();
  CacheEntry* const idle = add();
  policy_.set_held(*held, true);
  policy_.touch(*used_again, {});
  for (CacheEntry* const expected : {idle, used_again, held}) {
    ASSERT_EQ(policy_.victim_for(kFirst), expected);
    policy_.remove(*expected);
  }
}

TEST_F(Eviction, AScanLivesOnItsOwnChunksOnceTheyFillAQuarter) {
  CacheEntry* const popular = add();
  CacheEntry* const oldest_spent = add(true);
  add(true);
  EXPECT_EQ(policy_.victim_for(kFirst), popular);
  CacheEntry* const newest_spent = add(true);
  EXPECT_EQ(policy_.victim_for(kFirst), oldest_spent);
  EXPECT_EQ(policy_.victim_for(kLooping), newest_spent);
  EXPECT_EQ(policy_.victim_for(kPremature), popular);
}

TEST_F(Eviction, TellsAPrematureEvictionFromALoop) {
  for (int chunk = 0; chunk < 12; ++chunk) add();
  for (std::size_t chunk = 0; chunk < 10; ++chunk) policy_.remove(entries_[chunk]);
  policy_.remove(entries_.back());
  EXPECT_EQ(policy_.classify(99), kFirst);
  EXPECT_EQ(policy_.classify(12), kPremature);
  for (std::uint64_t key = 1; key <= 10; ++key) EXPECT_EQ(policy_.classify(key), key < 8 ? kDistant : kLooping);
  policy_.forget_history();
  EXPECT_EQ(policy_.classify(1), kFirst);
}

}  // namespace
}  // namespace rcache
