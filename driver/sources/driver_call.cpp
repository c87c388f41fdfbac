#include "sources/driver_call.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <limits>
#include <optional>

#include "sources/borrowed_options.h"
#include "sources/quiet_errors.h"

namespace rcache {
namespace {

constexpr const char* kTrouble = "the source driver had trouble with a chunk";

// Drivers may take a file that they cannot open for one that is absent, and give fill values.
bool system_has_failed() {
  return std::ranges::count(std::array{EIO, EMFILE, ENFILE, ENOMEM, EACCES, ESTALE}, errno) > 0;
}

int handles_that_fit(std::int64_t bytes_each) {
  constexpr std::int64_t kBudgetDivisor = 16;
  constexpr std::int64_t kAlwaysAllowed = std::int64_t{2} << 20;
  const std::int64_t allowed = CacheManager::instance().statistics().memory_limit / kBudgetDivisor + kAlwaysAllowed;
  return static_cast<int>(std::clamp<std::int64_t>(allowed / (bytes_each + 1), 1, std::numeric_limits<int>::max()));
}

}  // namespace

DriverCaller::DriverCaller(std::int64_t retained_bytes)
    : retained_bytes_(retained_bytes),
      most_handles_(handles_that_fit(retained_bytes)),
      owner_(std::this_thread::get_id()),
      thread_options_(CPLGetThreadLocalConfigOptions()),
      decoding_options_(decoding_options()) {
  // The plugin's threads fill the cores already, and GDAL's own pool would hang a forked child.
  thread_options_.SetNameValue("GDAL_NUM_THREADS", "1");
}

void DriverCaller::charge_for_handles() {
  const std::lock_guard lock(mutex_);
  while (reservations_.size() < calls_) reservations_.emplace_back(CacheManager::instance(), retained_bytes_);
}

void DriverCaller::call_driver(const std::function<void(const Verdict&)>& read) {
  const bool on_worker = !on_owner_thread();
  if (!on_worker && owner_had_trouble_) throw UseSourceDriver(kTrouble, UseSourceDriver::For::kGood);
  std::optional<BorrowedOptions> options;
  if (on_worker) options.emplace(thread_options_);
  if ((on_worker || !options_checked_.exchange(true)) && decoding_options() != decoding_options_) {
    throw UseSourceDriver("a setting that could alter pixels has changed since the first read",
                          UseSourceDriver::For::kGood);
  }
  std::vector<QuietErrors::Message> warnings;
  ++calls_;
  try {
    charge_for_handles();
    const QuietErrors quiet;
    errno = 0;
    read([&](bool succeeded) {
      if (succeeded && quiet.messages().empty() && !system_has_failed()) return;
      // A driver may give a warning only once for a handle, so the request would not meet it again.
      const auto is_warning = [](const QuietErrors::Message& message) { return message.level == CE_Warning; };
      if (!on_worker && succeeded) std::ranges::copy_if(quiet.messages(), std::back_inserter(warnings), is_warning);
      if (!on_worker) owner_had_trouble_ = true;
      throw UseSourceDriver(kTrouble, UseSourceDriver::For::kGood);
    });
    --calls_;
  } catch (...) {
    --calls_;
    if (on_worker) workers_are_welcome_ = false;
    for (const auto& [level, number, text] : warnings) CPLError(level, number, "%s", text.c_str());
    throw;
  }
}

}  // namespace rcache
