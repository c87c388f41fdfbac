#include "virtual_version.h"

#include <cpl_string.h>
#include <cpl_vsi.h>

#include <mutex>

#include "dataset_name.h"
#include "rcache/product_cache.h"
#include "sources/quiet_errors.h"

namespace rcache {
namespace {

// The version that the process saw last. GDAL may still hold bytes or an archive's listing of that one.
struct LastSeen final : ProductNotes {
  std::int64_t bytes() const override { return 512; }

  std::mutex mutex;  // guards all below
  std::optional<FileStamp> stamp;
  std::optional<std::string> tag;  // none if it was not asked for
  bool settled = false;
};

// Empty unless the server gives an ETag that changes with every byte.
std::string ask_for_tag(const std::string& url, const FileStamp& stamp, bool settled) {
  const QuietErrors quiet;
  const CPLStringList headers(VSIGetFileMetadata(url.c_str(), "HEADERS", nullptr));
  const std::string tag = headers.FetchNameValueDef("ETag", "");
  // nginx makes it of the size and the second.
  const bool tells_only_the_second = tag.starts_with(CPLSPrintf("\"%llx-", stamp.modified_second()));
  return tag.starts_with("W/") || (tells_only_the_second && !settled) ? "" : tag;
}

}  // namespace

std::optional<std::string> version_of_virtual(const std::string& path, const FileStamp& stamp, bool for_store) {
  const std::string holder = file_holding(path);
  const auto product = CacheManager::instance().register_product(without_credentials(holder), holder);
  const auto seen = std::static_pointer_cast<LastSeen>(product->notes("", [] { return std::make_shared<LastSeen>(); }));
  const bool settled = stamp.settle();
  const std::lock_guard lock(seen->mutex);
  if (!stamp.on_network) {
    const FileStamp known = seen->stamp.value_or(stamp);
    // GDAL cannot be told to forget an archive, and lists it again only if its size or its second has changed.
    const bool listed_again = stamp.size != known.size || stamp.modified_second() > known.modified_second();
    seen->stamp = listed_again && !path.starts_with("/vsigzip/") ? stamp : known;
    return settled && seen->stamp == stamp ? std::optional(stamp.text()) : std::nullopt;
  }

  if (seen->stamp != stamp || !seen->settled || (for_store && !seen->tag)) {
    std::optional<std::string> tag;
    if (!settled || for_store || (seen->stamp == stamp && seen->tag)) tag = ask_for_tag(holder, stamp, settled);
    const bool unproven = !seen->settled && settled && tag.value_or("").empty();
    if (!stamp.still_fits(holder) ||
        (seen->stamp && (seen->stamp != stamp || (seen->tag && seen->tag != tag) || unproven))) {
      // This handle may have been opened on a mixture of two versions. The next will not be.
      VSICurlPartialClearCache(holder.c_str());
      seen->stamp.reset();
      seen->tag.reset();
      return std::nullopt;
    }
    seen->stamp = stamp;
    seen->tag = tag;
    seen->settled = settled;
  }
  const std::string tag = seen->tag.value_or("");
  return settled || !tag.empty() ? std::optional(stamp.text() + tag) : std::nullopt;
}

}  // namespace rcache
