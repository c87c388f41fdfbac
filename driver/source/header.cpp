#include "header.h"

#include <utility>

#include "rcache/fork_gate.h"

namespace rcache {

const Answer* Header::find(const std::string& question) {
  const ForkGate::Pass pass;
  const std::scoped_lock lock(mutex_);
  const auto known = answers_.find(question);
  return known == answers_.end() ? nullptr : &known->second;
}

const Answer& Header::keep(const std::string& question, Answer answer) {
  const ForkGate::Pass pass;
  const std::scoped_lock lock(mutex_);
  return add(question, std::move(answer));
}

const Answer& Header::add(const std::string& question, Answer answer) {
  const auto [kept, is_new] = answers_.try_emplace(question, std::move(answer));
  if (is_new) bytes_ += std::ssize(question) + kept->second.bytes();
  return kept->second;
}

Crs Header::copy_of_crs(const Answer& answer) {
  const ForkGate::Pass pass;
  const std::scoped_lock lock(mutex_);
  if (!answer.crs && answer.crs_text) answer.crs = crs_from_text(*answer.crs_text);
  return Crs(answer.crs ? answer.crs->Clone() : nullptr);
}

void Header::load(ChunkStore& store, const ChunkStore::Key& key, std::int64_t most_bytes) {
  const ForkGate::Pass pass;
  const std::scoped_lock lock(mutex_);
  if (std::exchange(loaded_from_, &store) == &store) return;
  const bool is_new = answers_.empty();
  std::optional<HeaderRecord> record = HeaderRecord::read(store.get(key, most_bytes).value_or(""));
  if (record) {
    if (is_new) seconds_to_open = record->seconds_to_open;
    for (auto& [question, answer] : record->answers) add(question, std::move(answer));
  }
  bytes_in_store_ = is_new ? bytes_.load() : 0;
}

void Header::save(ChunkStore& store, const ChunkStore::Key& key) {
  // A larger one must grow by an eighth, so that the time for writing does not grow with the square of its size.
  constexpr std::int64_t kSmall = 256 << 10;
  const ForkGate::Pass pass;
  const std::scoped_lock lock(mutex_);
  if (has_caused_messages) return;
  if (bytes_ <= bytes_in_store_ + (bytes_in_store_ > kSmall ? bytes_in_store_ / 8 : 0)) return;
  bytes_in_store_ = bytes_;
  store.put(key, HeaderRecord::write(seconds_to_open, answers_));
}

std::shared_ptr<Header> HeaderNotes::header_for(const std::string& sidecars_version,
                                                const std::function<std::shared_ptr<Header>()>& make) {
  const ForkGate::Pass pass;
  std::unique_lock lock(mutex_);
  if (header_ && version_ == sidecars_version) return header_;
  lock.unlock();
  std::shared_ptr<Header> other = make();
  lock.lock();
  if (!header_ || version_ != sidecars_version) header_.swap(other);
  version_ = sidecars_version;
  return header_;
}

std::int64_t HeaderNotes::bytes() const {
  const std::scoped_lock lock(mutex_);
  return header_ ? header_->bytes() : 0;
}

}  // namespace rcache
