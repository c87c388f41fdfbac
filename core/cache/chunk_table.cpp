#include "chunk_table.h"

#include <malloc.h>

#include <chrono>
#include <stdexcept>
#include <utility>

namespace rcache {
namespace {

// An entry, with its nodes in the map, the lists and an accessor.
constexpr std::int64_t kEntryOverhead = 512;
// Products without chunks keep their descriptors and notes in this part of the budget.
constexpr std::int64_t kEmptyProductDivisor = 16;
// The lock is held for far less time than it takes to sleep and be woken.
constexpr int kLockAttempts = 200;
// No neighbour fills faster.
constexpr std::int64_t kFillBytesPerMicrosecond = 3000;

// Asking about a shortage takes about a hundredth of the time in which this much is decoded.
constexpr std::int64_t kBytesPerGauging = std::int64_t{16} << 20;
constexpr auto kTimePerGauging = std::chrono::seconds(1);

void require_size(std::int64_t bytes) {
  if (bytes < 0 || bytes >= std::int64_t{1} << 60) throw std::invalid_argument("a size must be from 0 to 2^60 bytes");
}

void give_memory_back() {
  Buffer::release_spares();
  malloc_trim(0);
}

}  // namespace

ChunkTable::Lock::Lock(ChunkTable& table) : table_(table), lock_(table.mutex_, std::defer_lock) {
  for (int attempt = 0; attempt < kLockAttempts; ++attempt) {
    if (lock_.try_lock()) return;
  }
  lock_.lock();
}

ChunkTable::Lock::~Lock() {
  if (table_.to_free_.empty()) return;
  const auto garbage = std::exchange(table_.to_free_, {});
  lock_.unlock();
}

ChunkTable::Reservation::Reservation(ChunkTable& table, std::int64_t bytes) : table_(table), bytes_(bytes) {
  const Lock lock(table_);
  table_.budget_.reserved += bytes_;
  table_.make_room();
}

ChunkTable::Reservation::~Reservation() {
  const Lock lock(table_);
  table_.budget_.reserved -= bytes_;
}

ChunkTable::~ChunkTable() {
  while (!products_.empty()) remove(*products_.begin()->second);
  to_free_.clear();
}

void ChunkTable::stop_watching() {
  {
    const Lock lock(*this);
    watching_ = false;
    may_watch_ = false;
  }
  watch_ended_.notify_all();
  watcher_.stop();
  const Lock lock(*this);
  may_watch_ = true;
}

void ChunkTable::set_memory_limit(std::int64_t bytes, MemoryBudget::Neighbour neighbour) {
  require_size(bytes);
  {
    const Lock lock(*this);
    budget_.limit = bytes;
    budget_.neighbour = neighbour;
    policy_.set_budget(budget_.now());
    if (charged() <= budget_.now() + budget_.threshold) return;
    if (policy_.history_bytes() > bytes / kEmptyProductDivisor) policy_.forget_history();
    make_room();
  }
  give_memory_back();
}

void ChunkTable::set_dispose_threshold(std::int64_t bytes) {
  require_size(bytes);
  const Lock lock(*this);
  budget_.threshold = bytes;
  make_room();
}

void ChunkTable::set_shortage_gauge(ShortageGauge gauge) {
  const Lock lock(*this);
  shortage_gauge_ = gauge;
}

void ChunkTable::heed_shortage() {
  std::optional<Lock> lock(*this);
  const ShortageGauge gauge = budget_.neighbour != nullptr ? shortage_gauge_ : nullptr;
  const auto now = std::chrono::steady_clock::now();
  if (gauge == nullptr || (admitted_since_gauging_ < kBytesPerGauging && now < gauged_at_ + kTimePerGauging)) return;
  admitted_since_gauging_ = 0;
  gauged_at_ = now;
  lock.reset();
  std::int64_t shortage = gauge();
  lock.emplace(*this);
  const std::pmr::list<CacheEntry*>& entries = policy_.not_held();
  for (auto next = entries.begin(); shortage > 0 && next != entries.end();) {
    CacheEntry& entry = **next++;
    const ProductAccount& product = entry.variable->product;
    if ((product.is_open() && entry.last_use > product.opened_at) || entry.chunk->elements.file() != nullptr) continue;
    shortage -= entry.charge;
    drop(entry, /*for_room=*/true);
  }
}

CacheStatistics ChunkTable::statistics() {
  const Lock lock(*this);
  totals_.bytes_charged = charged();
  totals_.memory_limit = budget_.limit;
  totals_.dispose_threshold = budget_.threshold;
  totals_.products = std::ssize(products_);
  CacheStatistics statistics = totals_;
  for (const HitCounter& counter : unlocked_hits_) statistics.hits += counter.hits;
  return statistics;
}

void ChunkTable::count_unlocked_hits(std::int64_t hits) {
  static std::atomic<std::size_t> threads = 0;
  thread_local const std::size_t number = threads++;
  unlocked_hits_[number % unlocked_hits_.size()].hits += hits;
}

void ChunkTable::advance_accessor(std::string_view name) {
  const Lock lock(*this);
  let_go(accessor(name).advance());
}

void ChunkTable::clear_accessor(std::string_view name) {
  const Lock lock(*this);
  const auto known = accessors_.find(name);
  if (known == accessors_.end()) return;
  let_go(known->second.release_all());
  accessors_.erase(known);
}

void ChunkTable::clear() {
  {
    const Lock lock(*this);
    while (CacheEntry* entry = policy_.victim_for(EvictionPolicy::Miss::kFirst)) drop(*entry);
    accessors_.clear();
    policy_.forget_history();
    for (auto next = empty_products_.begin(); next != empty_products_.end();) {
      ProductAccount& product = **next++;
      if (!product.is_open()) remove(product);
    }
  }
  give_memory_back();
}

std::int64_t ChunkTable::charged() const {
  return entry_bytes_ + product_bytes_ + policy_.history_bytes() + arriving_bytes_ +
         budget_.overhead(working_bytes_, budget_.now());
}

// The neighbour also grows while nobody calls here. So a thread looks in, before it can have outgrown its room by much.
void ChunkTable::watch_neighbour() {
  const auto matters = [this] { return budget_.neighbour != nullptr && entry_bytes_ > budget_.least(); };
  if (watching_ || !may_watch_ || pool_.threads() < 2 || !matters()) return;
  watching_ = true;
  watcher_.post_background([this, matters] {
    for (bool goes_on = true; goes_on;) {
      {
        std::unique_lock lock(mutex_);
        const std::int64_t room = std::max<std::int64_t>(budget_.now() - charged(), 0) + budget_.least() / 2;
        watch_ended_.wait_for(lock, std::chrono::microseconds(std::min(room / kFillBytesPerMicrosecond, 1'000'000L)),
                              [this] { return !watching_; });
      }
      heed_shortage();
      const Lock lock(*this);
      make_room();
      goes_on = watching_ = watching_ && matters();
    }
  });
}

bool ChunkTable::may_start_load(std::int64_t bytes) const {
  return loading_.empty() || arriving_bytes_ + working_bytes_ + bytes <= budget_.most_in_flight();
}

void ChunkTable::begin_load(const Arrival& arrival, EvictionPolicy::Miss miss) {
  loading_.emplace(arrival.variable, arrival.index);
  arriving_bytes_ += arrival.bytes;
  working_bytes_ += arrival.working_bytes;
  make_room(miss);
}

void ChunkTable::end_load(const Arrival& arrival, const VariableCounts& done) {
  loading_.erase({arrival.variable, arrival.index});
  arriving_bytes_ -= arrival.bytes;
  working_bytes_ -= arrival.working_bytes;
  load_ended_.notify_all();
  totals_ += done;
  arrival.variable->counts += done;
  arrival.variable->counts.distinct_bytes += done.distinct_bytes;
  if (arrival.variable->observer) arrival.variable->observer(done, arrival.index);
}

void ChunkTable::make_room(EvictionPolicy::Miss miss) {
  const std::int64_t limit = budget_.now();
  if (charged() <= limit + budget_.threshold) return;
  policy_.set_budget(limit);
  while (charged() > limit) {
    CacheEntry* const victim = policy_.victim_for(miss);
    if (victim == nullptr) break;
    drop(*victim, /*for_room=*/true);
    forget_empty_products();
  }
}

CacheEntry& ChunkTable::admit(VariableAccount& variable, std::int64_t index, ChunkRef chunk,
                              EvictionPolicy::Miss miss) {
  if (const auto old = variable.entries.find(index); old != variable.entries.end()) drop(old->second);
  CacheEntry& entry = variable.entries.try_emplace(index, &records_).first->second;
  entry.variable = &variable;
  entry.index = index;
  entry.charge = Buffer::footprint(chunk->elements.size()) + kEntryOverhead;
  entry.chunk = std::move(chunk);
  ++changes_;
  policy_.add(entry, miss);
  entry_bytes_ += entry.charge;
  admitted_since_gauging_ += entry.charge;
  totals_.bytes_cached += entry.chunk->elements.size();
  ++variable.product.chunks;
  recharge(variable.product);
  watch_neighbour();
  return entry;
}

void ChunkTable::use(CacheEntry& entry, Accessor& accessor, EvictionPolicy::Use use) {
  accessor.hold(entry);
  policy_.set_held(entry, Accessor::is_shielded(entry));
  policy_.touch(entry, use);
}

void ChunkTable::drop(CacheEntry& entry, bool for_room) {
  totals_.evictions += for_room ? 1 : 0;
  ++changes_;
  Accessor::release_every_hold(entry);
  policy_.remove(entry);
  entry_bytes_ -= entry.charge;
  totals_.bytes_cached -= entry.chunk->elements.size();
  to_free_.push_back(std::move(entry.chunk));
  VariableAccount& variable = *entry.variable;
  variable.entries.erase(std::int64_t{entry.index});
  if (variable.entries.empty()) variable.entries.rehash(0);
  if (--variable.product.chunks == 0) recharge(variable.product);
}

void ChunkTable::let_go(const std::vector<CacheEntry*>& entries) {
  ++changes_;
  for (CacheEntry* const entry : entries) {
    if (entry->holds.empty()) {
      drop(*entry);
    } else {
      policy_.set_held(*entry, Accessor::is_shielded(*entry));
    }
  }
}

Accessor& ChunkTable::accessor(std::string_view name) {
  const auto known = accessors_.find(name);
  if (known != accessors_.end()) return known->second;
  return accessors_.try_emplace(std::string(name), name != kDefaultAccessor, &records_).first->second;
}

void ChunkTable::add(ProductAccount& product, std::shared_ptr<void> owner) {
  products_.emplace(product.key, &product);
  product.owner = std::move(owner);
  recharge(product);
  forget_empty_products();
}

void ChunkTable::recharge(ProductAccount& product) {
  product_bytes_ -= product.charge;
  if (product.among_empty) {
    empty_product_bytes_ -= product.charge;
    empty_products_.erase(*product.among_empty);
    product.among_empty.reset();
  }
  product.charge = product.removed ? 0 : product.bookkeeping_bytes();
  product_bytes_ += product.charge;
  if (!product.removed && product.chunks == 0) {
    empty_product_bytes_ += product.charge;
    product.among_empty = empty_products_.insert(empty_products_.end(), &product);
  }
}

void ChunkTable::remove(ProductAccount& product) {
  if (product.removed.exchange(true)) return;
  for (VariableAccount* const variable : product.variables) {
    while (!variable->entries.empty()) drop(variable->entries.begin()->second);
  }
  recharge(product);
  products_.erase(product.key);
  to_free_.push_back(std::move(product.owner));
}

void ChunkTable::forget_empty_products() {
  // Products that are open go to the back. Stopping at the second keeps each call short however many there are.
  for (int open = 0; open < 2 && empty_product_bytes_ > budget_.limit / kEmptyProductDivisor;) {
    ProductAccount& product = *empty_products_.front();
    if (!product.is_open()) {
      remove(product);
    } else {
      recharge(product);
      ++open;
    }
  }
}

void ChunkTable::before_fork() {
  mutex_.lock();
  watcher_.before_fork();
}

void ChunkTable::after_fork(bool in_child) {
  if (in_child) {
    loading_.clear();
    arriving_bytes_ = working_bytes_ = 0;
    watching_ = false;
    std::construct_at(&load_ended_);
    std::construct_at(&watch_ended_);
  }
  watcher_.after_fork(in_child);
  mutex_.unlock();
}

}  // namespace rcache
