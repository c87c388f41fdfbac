#include "rcache/cache_manager.h"

#include <malloc.h>
#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <stdexcept>

#include "rcache/fork_gate.h"
#include "rcache/product_cache.h"

namespace rcache {
namespace {

// Working memory that is not charged, so that a budget which just fits the data evicts none of it.
constexpr std::int64_t kFreeWorkingBytes = std::int64_t{6} << 20;
// Products without chunks keep their descriptors and notes in this part of the budget.
constexpr std::int64_t kEmptyProductDivisor = 16;
// The lock is held for far less time than it takes to sleep and be woken.
constexpr int kLockAttempts = 200;
// Beside a full neighbour, a tenth of the limit and this much remain.
constexpr std::int64_t kLeastBudgetBytes = std::int64_t{8} << 20;
// No neighbour fills faster.
constexpr std::int64_t kFillBytesPerMicrosecond = 3000;

void require_size(std::int64_t bytes) {
  if (bytes < 0 || bytes >= std::int64_t{1} << 60) throw std::invalid_argument("a size must be from 0 to 2^60 bytes");
}

bool is_within(std::string_view path, std::string_view place) {
  return path.starts_with(place) && (path.size() == place.size() || place.ends_with('/') || path[place.size()] == '/');
}

// Whether the path, or a folder above it, is among `places`.
bool is_within_any(std::string_view path, const std::set<std::string, std::less<>>& places) {
  for (std::size_t end = path.size(); !places.empty() && end > 0; --end) {
    if (is_within(path, path.substr(0, end)) && places.contains(path.substr(0, end))) return true;
  }
  return false;
}

void give_memory_back() {
  Buffer::release_spares();
  malloc_trim(0);
}

}  // namespace

CacheManager::Lock::Lock(CacheManager& manager) : manager_(manager), lock_(manager.mutex_, std::defer_lock) {
  for (int attempt = 0; attempt < kLockAttempts; ++attempt) {
    if (lock_.try_lock()) return;
  }
  lock_.lock();
}

CacheManager::Lock::~Lock() {
  if (manager_.to_free_.empty()) return;
  const auto garbage = std::exchange(manager_.to_free_, {});
  lock_.unlock();
}

CacheManager::Reservation::Reservation(CacheManager& manager, std::int64_t bytes) : manager_(manager), bytes_(bytes) {
  const Lock lock(manager_);
  manager_.reserved_bytes_ += bytes_;
  manager_.make_room(EvictionPolicy::Miss::kFirst);
}

CacheManager::Reservation::~Reservation() {
  const Lock lock(manager_);
  manager_.reserved_bytes_ -= bytes_;
}

CacheManager& CacheManager::instance() {
  static auto* const manager = [] {
    // Fork handlers run in reverse: the buffers' lock must be taken after the gate has closed.
    Buffer::release_spares();
    pthread_atfork([] { instance().before_fork(); }, [] { instance().after_fork(false); },
                   [] { instance().after_fork(true); });
    return new CacheManager;
  }();
  return *manager;
}

CacheManager::CacheManager() {
  totals_.memory_limit = kDefaultMemoryLimit;
  totals_.dispose_threshold = kDefaultDisposeThreshold;
  policy_.set_budget(kDefaultMemoryLimit);
}

CacheManager::~CacheManager() { stop_threads(); }

void CacheManager::stop_threads() {
  pool_.stop();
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

void CacheManager::set_memory_limit(std::int64_t bytes, Neighbour neighbour) {
  require_size(bytes);
  {
    const Lock lock(*this);
    totals_.memory_limit = bytes;
    neighbour_ = neighbour;
    policy_.set_budget(budget());
    if (charged() <= budget() + totals_.dispose_threshold) return;
    if (policy_.history_bytes() > bytes / kEmptyProductDivisor) policy_.forget_history();
    make_room(EvictionPolicy::Miss::kFirst);
  }
  give_memory_back();
}

void CacheManager::set_dispose_threshold(std::int64_t bytes) {
  require_size(bytes);
  const Lock lock(*this);
  totals_.dispose_threshold = bytes;
  make_room(EvictionPolicy::Miss::kFirst);
}

CacheStatistics CacheManager::statistics() {
  const Lock lock(*this);
  totals_.bytes_charged = charged();
  totals_.products = std::ssize(products_);
  CacheStatistics statistics = totals_;
  for (const HitCounter& counter : unlocked_hits_) statistics.hits += counter.hits;
  return statistics;
}

void CacheManager::count_unlocked_hits(std::int64_t hits) {
  static std::atomic<std::size_t> threads = 0;
  thread_local const std::size_t number = threads++;
  unlocked_hits_[number % unlocked_hits_.size()].hits += hits;
}

VariableCounts CacheManager::snapshot(const VariableCounts& live) {
  const Lock lock(*this);
  return live;
}

std::shared_ptr<ProductCache> CacheManager::register_product(const std::string& path, const std::string& version,
                                                             Scope scope) {
  std::string key = path + '\0' + version;
  const Lock lock(*this);
  if (const auto known = products_.find(key); known != products_.end()) return known->second;
  if (is_within_any(path, invalidated_)) scope = Scope::kProcess;
  auto product = std::make_shared<ProductCache>(*this, path, key, scope);
  products_.emplace(std::move(key), product);
  recharge(*product);
  forget_empty_products(totals_.memory_limit / kEmptyProductDivisor);
  return product;
}

void CacheManager::remove_product(ProductCache& product) {
  const Lock lock(*this);
  unregister(product);
}

void CacheManager::invalidate(std::string_view path, bool in_store) {
  const Lock lock(*this);
  for (auto next = products_.begin(); next != products_.end();) {
    ProductCache& product = *(next++)->second;
    if (is_within(product.path(), path)) unregister(product);
  }
  if (in_store) invalidated_.emplace(path);
}

void CacheManager::advance_accessor(std::string_view name) {
  const Lock lock(*this);
  let_go(accessor(name).advance());
}

void CacheManager::clear_accessor(std::string_view name) {
  const Lock lock(*this);
  const auto known = accessors_.find(name);
  if (known == accessors_.end()) return;
  let_go(known->second.release_all());
  accessors_.erase(known);
}

void CacheManager::clear() {
  {
    const Lock lock(*this);
    while (CacheEntry* entry = policy_.victim_for(EvictionPolicy::Miss::kFirst)) drop(*entry);
    accessors_.clear();
    policy_.forget_history();
    for (auto next = empty_products_.begin(); next != empty_products_.end();) {
      ProductCache& product = **next++;
      if (products_.at(product.key()).use_count() == 1) unregister(product);
    }
  }
  give_memory_back();
}

void CacheManager::dispose() {
  stop_threads();
  clear();
}

std::int64_t CacheManager::charged() const {
  return entry_bytes_ + product_bytes_ + policy_.history_bytes() + arriving_bytes_ + overhead(working_bytes_, budget());
}

std::int64_t CacheManager::least_budget() const {
  return std::min(totals_.memory_limit, totals_.memory_limit / 10 + kLeastBudgetBytes);
}

std::int64_t CacheManager::budget() const {
  return neighbour_ == nullptr ? totals_.memory_limit : std::max(totals_.memory_limit - neighbour_(), least_budget());
}

// The neighbour also grows while nobody calls here. So a thread looks in, before it can have outgrown its room by much.
void CacheManager::watch_neighbour() {
  const auto matters = [this] { return neighbour_ != nullptr && entry_bytes_ > least_budget(); };
  if (watching_ || !may_watch_ || pool_.threads() < 2 || !matters()) return;
  watching_ = true;
  watcher_.post_background([this, matters] {
    for (bool goes_on = true; goes_on;) {
      {
        std::unique_lock lock(mutex_);
        const std::int64_t room = std::max<std::int64_t>(budget() - charged(), 0) + least_budget() / 2;
        watch_ended_.wait_for(lock, std::chrono::microseconds(std::min(room / kFillBytesPerMicrosecond, 1'000'000L)),
                              [this] { return !watching_; });
      }
      const Lock lock(*this);
      make_room(EvictionPolicy::Miss::kFirst);
      goes_on = watching_ = watching_ && matters();
    }
  });
}

std::int64_t CacheManager::room_for_chunks(std::int64_t working_bytes_each, int threads) const {
  const std::int64_t limit = std::max(budget(), totals_.dispose_threshold);
  const std::int64_t together = std::min(working_bytes_each * threads, most_bytes_in_flight());
  return limit - overhead(std::max(working_bytes_each, together), limit);
}

// A chunk that cannot be decoded within the limit at all must not push out the parts of it that are worth keeping.
std::int64_t CacheManager::overhead(std::int64_t working_bytes, std::int64_t limit) const {
  return std::clamp<std::int64_t>((working_bytes > limit ? 0 : working_bytes) + reserved_bytes_ - kFreeWorkingBytes, 0,
                                  limit / 4 * 3);
}

std::int64_t CacheManager::most_bytes_in_flight() const { return budget() / 4 + 2 * kFreeWorkingBytes; }

bool CacheManager::may_start_load(std::int64_t bytes) const {
  return loading_.empty() || arriving_bytes_ + working_bytes_ + bytes <= most_bytes_in_flight();
}

void CacheManager::make_room(EvictionPolicy::Miss miss) {
  const std::int64_t limit = budget();
  if (charged() <= limit + totals_.dispose_threshold) return;
  policy_.set_budget(limit);
  while (charged() > limit) {
    CacheEntry* const victim = policy_.victim_for(miss);
    if (victim == nullptr) break;
    drop(*victim);
    ++totals_.evictions;
    forget_empty_products(totals_.memory_limit / kEmptyProductDivisor);
  }
}

void CacheManager::admit(CacheEntry& entry, EvictionPolicy::Miss miss) {
  ++changes_;
  policy_.add(entry, miss);
  entry_bytes_ += entry.charge;
  totals_.bytes_cached += entry.chunk->elements.size();
  ProductCache& product = entry.variable->product_;
  ++product.chunk_count_;
  recharge(product);
  watch_neighbour();
}

void CacheManager::use(CacheEntry& entry, Accessor& accessor, EvictionPolicy::Use use) {
  accessor.hold(entry);
  policy_.set_held(entry, Accessor::is_shielded(entry));
  policy_.touch(entry, use);
}

void CacheManager::drop(CacheEntry& entry) {
  ++changes_;
  Accessor::release_every_hold(entry);
  policy_.remove(entry);
  entry_bytes_ -= entry.charge;
  totals_.bytes_cached -= entry.chunk->elements.size();
  to_free_.push_back(std::move(entry.chunk));
  VariableCache& variable = *entry.variable;
  variable.entries_.erase(std::int64_t{entry.index});
  if (variable.entries_.empty()) variable.entries_.rehash(0);
  if (--variable.product_.chunk_count_ == 0) recharge(variable.product_);
}

void CacheManager::let_go(const std::vector<CacheEntry*>& entries) {
  ++changes_;
  for (CacheEntry* const entry : entries) {
    if (entry->holds.empty()) {
      drop(*entry);
    } else {
      policy_.set_held(*entry, Accessor::is_shielded(*entry));
    }
  }
}

Accessor& CacheManager::accessor(std::string_view name) {
  const auto known = accessors_.find(name);
  if (known != accessors_.end()) return known->second;
  return accessors_.try_emplace(std::string(name), name != kDefaultAccessor, &records_).first->second;
}

// Brings the accounts up to date with the product's size, and with whether it is empty or removed.
void CacheManager::recharge(ProductCache& product) {
  product_bytes_ -= product.charge_;
  if (product.among_empty_) {
    empty_product_bytes_ -= product.charge_;
    empty_products_.erase(*product.among_empty_);
    product.among_empty_.reset();
  }
  product.charge_ = product.removed() ? 0 : product.bookkeeping_bytes();
  product_bytes_ += product.charge_;
  if (!product.removed() && product.chunk_count_ == 0) {
    empty_product_bytes_ += product.charge_;
    product.among_empty_ = empty_products_.insert(empty_products_.end(), &product);
  }
}

void CacheManager::unregister(ProductCache& product) {
  if (product.removed_.exchange(true)) return;
  for (const auto& [name, variable] : product.variables_) {
    while (!variable->entries_.empty()) drop(variable->entries_.begin()->second);
  }
  recharge(product);
  to_free_.push_back(std::move(products_.extract(product.key()).mapped()));
}

void CacheManager::forget_empty_products(std::int64_t allowance) {
  // Products that are open go to the back. Stopping at the second keeps each call short however many there are.
  for (int open = 0; open < 2 && empty_product_bytes_ > allowance;) {
    ProductCache& product = *empty_products_.front();
    if (products_.at(product.key()).use_count() == 1) {
      unregister(product);
    } else {
      recharge(product);
      ++open;
    }
  }
}

void CacheManager::before_fork() {
  ForkGate::close();
  pool_.before_fork();
  mutex_.lock();
  watcher_.before_fork();
}

void CacheManager::after_fork(bool in_child) {
  if (in_child) {
    loading_.clear();
    arriving_bytes_ = working_bytes_ = 0;
    watching_ = false;
    std::construct_at(&load_ended_);
    std::construct_at(&watch_ended_);
  }
  watcher_.after_fork(in_child);
  mutex_.unlock();
  pool_.after_fork(in_child);
  ForkGate::open(in_child);
}

}  // namespace rcache
