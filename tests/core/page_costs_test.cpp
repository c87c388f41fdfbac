#include "rcache/page_costs.h"

#include <gtest/gtest.h>

namespace rcache {
namespace {

constexpr std::int64_t kHugePage = 2 << 20;

// How many of a thousand pages' worth come on huge pages, where each kind costs these milliseconds.
int huge_of_a_thousand(PageCosts& costs, double huge_ms, double small_ms) {
  int count = 0;
  for (int page = 0; page < 1000; ++page) {
    const bool huge = costs.prefers_huge();
    costs.note(huge, kHugePage, (huge ? huge_ms : small_ms) / 1000);
    count += huge ? 1 : 0;
  }
  return count;
}

TEST(PageCosts, FollowsTheCheaperKindBothWays) {
  PageCosts costs;
  EXPECT_EQ(huge_of_a_thousand(costs, 0.2, 0.8), 1000);
  EXPECT_LT(huge_of_a_thousand(costs, 3, 0.8), 30);
  EXPECT_GT(huge_of_a_thousand(costs, 0.2, 0.8), 800);
}

TEST(PageCosts, StaysWithHugePagesWhereSmallOnesAreSlowerStill) {
  PageCosts costs;
  EXPECT_GT(huge_of_a_thousand(costs, 3, 4), 980);
}

}  // namespace
}  // namespace rcache
