#include "accessor.h"

#include <algorithm>

namespace rcache {

void Accessor::hold(CacheEntry& entry) {
  for (const auto hold : entry.holds) {
    if (hold->accessor != this) continue;
    if (hold->batch != batch_) {
      hold->batch = batch_;
      holds_.splice(holds_.end(), holds_, hold);
    }
    return;
  }
  entry.holds.push_back(holds_.insert(holds_.end(), {this, &entry, batch_}));
}

std::vector<CacheEntry*> Accessor::advance() { return release_before(batch_++); }

std::vector<CacheEntry*> Accessor::release_all() { return release_before(batch_ + 1); }

std::vector<CacheEntry*> Accessor::release_before(std::uint64_t batch) {
  std::vector<CacheEntry*> released;
  for (; !holds_.empty() && holds_.front().batch < batch; holds_.pop_front()) {
    released.push_back(holds_.front().entry);
    std::erase(released.back()->holds, holds_.begin());
  }
  return released;
}

void Accessor::release_every_hold(CacheEntry& entry) {
  for (const auto hold : entry.holds) hold->accessor->holds_.erase(hold);
  entry.holds.clear();
}

bool Accessor::is_shielded(const CacheEntry& entry) {
  return std::ranges::any_of(entry.holds, [](const auto& hold) { return hold->accessor->shields_; });
}

}  // namespace rcache
