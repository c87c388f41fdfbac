#include "sources/driver_call.h"

#include <algorithm>
#include <optional>

#include "sources/quiet_errors.h"

namespace rcache {
namespace {

class BorrowedOptions {
 public:
  explicit BorrowedOptions(const CPLStringList& options) : own_(CPLGetThreadLocalConfigOptions()) {
    CPLSetThreadLocalConfigOptions(options.List());
  }
  BorrowedOptions(const BorrowedOptions&) = delete;
  BorrowedOptions& operator=(const BorrowedOptions&) = delete;
  ~BorrowedOptions() { CPLSetThreadLocalConfigOptions(own_.List()); }

 private:
  const CPLStringList own_;
};

}  // namespace

DriverCaller::DriverCaller()
    : owner_(std::this_thread::get_id()),
      thread_options_(CPLGetThreadLocalConfigOptions()),
      decoding_options_(decoding_options()) {
  // The plugin's threads fill the cores already, and GDAL's own pool would hang a forked child.
  thread_options_.SetNameValue("GDAL_NUM_THREADS", "1");
}

void DriverCaller::call_driver(const std::function<bool()>& read) {
  const bool on_worker = !on_owner_thread();
  std::optional<BorrowedOptions> options;
  if (on_worker) options.emplace(thread_options_);
  if (decoding_options() != decoding_options_) {
    throw UseSourceDriver("a setting that could alter pixels has changed since the first read",
                          UseSourceDriver::For::kGood);
  }
  std::vector<QuietErrors::Message> messages;
  bool succeeded = false;
  try {
    QuietErrors quiet;
    succeeded = read();
    messages = quiet.take();
  } catch (...) {
    if (on_worker) workers_are_welcome_ = false;
    throw;
  }
  if (on_worker && succeeded && !messages.empty()) workers_are_welcome_ = succeeded = false;
  if (!succeeded || std::ranges::any_of(messages, [](const auto& message) { return message.level >= CE_Failure; })) {
    throw UseSourceDriver("the source driver could not read a chunk");
  }
  for (const auto& [level, number, text] : messages) CPLError(level, number, "%s", text.c_str());
}

}  // namespace rcache
