#include <filesystem>
#include <functional>

#include "json_text.h"
#include "options.h"
#include "rcache/byte_size.h"
#include "rcache/store_folder.h"
#include "tool.h"

namespace rcache {
namespace {

// Applies `action` unless there is no store yet, which is then not created either.
Outcome report_after(const std::function<StoreFolder::Usage(StoreFolder&, std::int64_t)>& action) {
  const std::string store = required_store();
  const std::int64_t limit = store_limit_option(store);
  StoreFolder::Usage usage;
  if (std::filesystem::exists(store + "/rcache")) {
    StoreFolder folder(store);
    usage = action(folder, limit);
  }
  Outcome outcome;
  outcome.json.Add("folder", as_utf8(store));
  outcome.json.Add("entries", static_cast<GInt64>(usage.entries));
  outcome.json.Add("bytes", static_cast<GInt64>(usage.bytes));
  outcome.json.Add("limit", static_cast<GInt64>(limit));
  outcome.text = store + ": " + std::to_string(usage.entries) + " chunks and headers, " +
                 in_mebibytes(static_cast<double>(usage.bytes)) + " of at most " +
                 in_mebibytes(static_cast<double>(limit)) + '\n';
  return outcome;
}

}  // namespace

Outcome store_info() {
  return report_after([](StoreFolder& folder, std::int64_t /*limit*/) { return folder.usage(); });
}

Outcome store_trim(const std::string& size) {
  return report_after([&](StoreFolder& folder, std::int64_t limit) {
    return folder.trim(parse_byte_size(size, limit).value_or(limit));
  });
}

}  // namespace rcache
