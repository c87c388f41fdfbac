#include <cpl_string.h>
#include <cpl_vsi.h>
#include <cpl_vsi_error.h>

#include <mutex>

#include "dataset_name.h"
#include "file_version.h"
#include "options.h"
#include "quiet_errors.h"
#include "rcache/product_cache.h"

namespace rcache {
namespace {

// The version that the process saw last. GDAL may still hold bytes or an archive's listing of that one.
struct LastSeen final : ProductNotes {
  std::int64_t bytes() const override { return 512; }

  std::mutex mutex;  // guards all below
  std::optional<FileStamp> stamp;
  std::optional<std::string> tag;  // none if it was not asked for
  bool settled = false;
  int changes = 0;
};

struct Answer {
  std::optional<FileStamp> stamp;  // none if the request failed
  std::string tag;                 // empty unless it changes with every byte
};

// GDAL takes a file for absent from then on if this request fails. It files its answers by URL and sends no fragment,
// so one keeps the answer apart. The cloud file systems would encode it, and must be told to forget instead.
Answer ask_server(const std::string& path, bool settled) {
  const std::string alias = path.starts_with("/vsicurl/") ? path + "#rcache" : path;
  const QuietErrors quiet;
  const CPLStringList headers(VSIGetFileMetadata(alias.c_str(), "HEADERS", nullptr));
  Answer answer{headers.empty() ? std::nullopt : FileStamp::of(alias), headers.FetchNameValueDef("ETag", "")};
  if (!answer.stamp || alias != path) VSICurlPartialClearCache(alias.c_str());
  if (!answer.stamp) VSIErrorReset();
  // nginx makes it of the size and the second.
  const bool tells_only_the_second =
      answer.stamp && answer.tag.starts_with(CPLSPrintf("\"%llx-", answer.stamp->modified_second()));
  if (answer.tag.starts_with("W/") || (tells_only_the_second && !settled)) answer.tag.clear();
  return answer;
}

}  // namespace

std::optional<std::string> version_of_virtual(CacheManager& cache, const FileVersion& file, bool for_store) {
  const auto& [path, stamp, url, options] = file;
  const ImposedOptions as_at_open(options);
  if (!file.is_reachable()) return std::nullopt;
  const std::string holder = file_holding(path);
  const auto product =
      cache.register_product(without_credentials(holder), url.empty() ? holder : FileVersion::url_of(holder));
  const auto seen = product->notes<LastSeen>("");
  const bool settled = stamp.will_show_changes(holder);
  const std::scoped_lock lock(seen->mutex);
  if (!stamp.on_network) {
    const FileStamp known = seen->stamp.value_or(stamp);
    // GDAL cannot be told to forget an archive, and lists it again only if its size or its second has changed.
    const bool listed_again = stamp.size != known.size || stamp.modified_second() > known.modified_second();
    seen->stamp = listed_again && !path.starts_with("/vsigzip/") ? stamp : known;
    return settled && seen->stamp == stamp ? std::optional(stamp.text()) : std::nullopt;
  }

  if (seen->stamp != stamp || !seen->settled || (for_store && !seen->tag)) {
    std::optional<std::string> tag;
    bool current = stamp.still_fits(holder);
    if (!settled || for_store || (seen->stamp == stamp && seen->tag)) {
      const Answer answer = ask_server(holder, settled);
      if (!answer.stamp) return std::nullopt;
      tag = answer.tag;
      current &= answer.stamp == stamp;
    }
    const bool unproven = !seen->settled && settled && tag.value_or("").empty();
    if (!current || (seen->stamp && (seen->stamp != stamp || (seen->tag && seen->tag != tag) || unproven))) {
      // This handle may have been opened on a mixture of two versions. The next will not be.
      VSICurlPartialClearCache(holder.c_str());
      seen->stamp.reset();
      seen->tag.reset();
      ++seen->changes;
      return std::nullopt;
    }
    seen->stamp = stamp;
    seen->tag = tag;
    seen->settled = settled;
  }
  const std::string tag = seen->tag.value_or("");
  // A tag can come back, and an older handle may have loaded under it what the object held in between.
  const std::string round = stamp.modified_ns == 0 ? std::to_string(seen->changes) : "";
  return settled || !tag.empty() ? std::optional(url + '\0' + stamp.text() + tag + round) : std::nullopt;
}

}  // namespace rcache
