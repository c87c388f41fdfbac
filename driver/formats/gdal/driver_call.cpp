#include "driver_call.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <limits>
#include <optional>

#include "options.h"

namespace rcache {
namespace {

// Drivers may take a file that they cannot open for one that is absent, and give fill values.
bool system_has_failed() {
  return std::ranges::count(std::array{EIO, EMFILE, ENFILE, ENOMEM, EACCES, ESTALE}, errno) > 0;
}

int handles_that_fit(std::int64_t limit, std::int64_t retained_bytes, std::int64_t heap_bytes) {
  const std::int64_t handles = (limit / 16 + (std::int64_t{2} << 20)) / (retained_bytes + 1);
  const std::int64_t threads = (limit / 4 + (std::int64_t{8} << 20)) / (heap_bytes + 1);
  return static_cast<int>(std::clamp<std::int64_t>(std::min(handles, threads), 1, std::numeric_limits<int>::max()));
}

// The C library keeps twice the size of the largest block that it has freed. Otherwise a decoder's arrays would go
// back to the system after each chunk, and be touched afresh for the next.
void let_heaps_keep(std::int64_t bytes) {
  constexpr std::int64_t kLargestThatCounts = std::int64_t{31} << 20;
  VSIFree(VSIMalloc(static_cast<std::size_t>(std::min(bytes, kLargestThatCounts))));
}

CPLStringList joined(const CPLStringList& some, const CPLStringList& more) {
  return CPLStringList(CSLMerge(CSLDuplicate(some.List()), more.List()));
}

}  // namespace

DriverCaller::DriverCaller(const Route& route, const SourceVariable& source, std::int64_t retained_bytes,
                           std::int64_t heap_bytes)
    : source_(source),
      key_(route.key),
      imposed_options_(joined(source.late_option, route.options_for_loads)),
      server_(source.file->server()),
      retained_bytes_(retained_bytes),
      most_handles_(handles_that_fit(source.file->cache().statistics().memory_limit, retained_bytes, heap_bytes)) {
  if (most_handles_ > 1) let_heaps_keep(heap_bytes);
}

void DriverCaller::prepare() {
  worker_options_ =
      server_ != nullptr ? Server::options_for_helpers() : CPLStringList(CPLGetThreadLocalConfigOptions());
  // The plugin's threads fill the cores already, and GDAL's own pool would hang a forked child.
  worker_options_.SetNameValue("GDAL_NUM_THREADS", "1");
}

int DriverCaller::most_handles() const {
  return workers_are_welcome_ && (server_ == nullptr || server_->bears_company()) ? most_handles_ : 1;
}

void DriverCaller::charge_for_handles() {
  const std::scoped_lock lock(mutex_);
  while (reservations_.size() < calls_) reservations_.emplace_back(source_.file->cache().table(), retained_bytes_);
}

void DriverCaller::as_owner(const std::function<void()>& load) {
  const bool on_worker = !on_owner_thread();
  std::optional<BorrowedOptions> borrowed;
  std::optional<Server::Visit> visit;
  if (on_worker) {
    if (most_handles() < 2) throw UseSourceDriver("workers may not call the driver");
    borrowed.emplace(worker_options_);
    if (server_ != nullptr) visit.emplace(*server_);
  }
  const ImposedOptions imposed(imposed_options_);
  ++calls_;
  try {
    charge_for_handles();
    load();
    --calls_;
  } catch (...) {
    --calls_;
    if (on_worker) workers_are_welcome_ = false;
    throw;
  }
}

void DriverCaller::require_clean(const std::function<bool()>& read) {
  const QuietErrors quiet;
  errno = 0;
  if (!read() || !quiet.messages().empty() || system_has_failed()) throw DriverTrouble(quiet.messages());
}

}  // namespace rcache
