#include "gaps.h"

#include <atomic>
#include <bitset>
#include <unordered_map>

#include "rcache/fork_gate.h"

namespace rcache {

// Nothing is forgotten, since a load that has noted a gap must still find it when it is confirmed.
struct Gaps::Notes final : ProductNotes {
  static constexpr std::int64_t kGroup = 512;

  std::int64_t bytes() const override { return 256 + 128 * groups; }

  std::atomic<std::int64_t> groups = 0;
  std::mutex mutex;
  std::unordered_map<std::int64_t, std::bitset<kGroup>> chunks;
};

Gaps::Gaps(const SourceVariable& source, Rule rule, ProductCache& product, const std::string& variable)
    : source_(source), rule_(rule), notes_(product.notes<Notes>("gaps of " + variable)) {}

const std::vector<std::byte>& Gaps::values() {
  const ForkGate::Pass pass;
  const std::scoped_lock lock(mutex_);
  if (!values_ && !source_.file->on_request_thread())
    throw UseSourceDriver("the nodata value has not been asked for yet");
  if (!values_) values_ = rule_(*source_.file, source_.bands());
  return *values_;
}

void Gaps::note(std::int64_t chunk) {
  const std::scoped_lock lock(notes_->mutex);
  notes_->chunks[chunk / Notes::kGroup].set(static_cast<std::size_t>(chunk % Notes::kGroup));
  notes_->groups = std::ssize(notes_->chunks);
}

std::uint64_t Gaps::version_of(std::int64_t chunk) {
  if (notes_->groups == 0) return 0;
  {
    const ForkGate::Pass pass;
    const std::scoped_lock lock(notes_->mutex);
    const auto group = notes_->chunks.find(chunk / Notes::kGroup);
    if (group == notes_->chunks.end() || !group->second.test(static_cast<std::size_t>(chunk % Notes::kGroup))) return 0;
  }
  const std::vector<std::byte>& bytes = values();
  const std::uint64_t hash = ChunkStore::Key::of({reinterpret_cast<const char*>(bytes.data()), bytes.size()}).low;
  return (hash & ~CacheDataProvider::kLocalVersion) | 1U;
}

}  // namespace rcache
