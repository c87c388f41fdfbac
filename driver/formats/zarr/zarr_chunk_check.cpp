#include "zarr_chunk_check.h"

#include <cpl_vsi_error.h>
#include <cpl_vsi_virtual.h>

#include <algorithm>
#include <utility>

#include "gdal_versions.h"
#include "quiet_errors.h"
#include "rcache/fork_gate.h"

namespace rcache {
namespace {

// It costs no request for a file that the driver has just tried.
bool driver_finds(const std::string& name) {
  const QuietErrors quiet;
  const std::string path = VSIFileManager::GetHandler(name.c_str())->GetStreamingFilename(name);
  const std::array<const char*, 2> options = {"IGNORE_FILENAME_RESTRICTIONS=YES", nullptr};
  VSILFILE* const file = VSIFOpenEx2L(path.c_str(), "rb", FALSE, options.data());
  return file != nullptr && VSIFCloseL(file) == 0;
}

// A bucket that may not be listed answers 403 for what it lacks.
bool is_absent(const std::string& name) {
  const QuietErrors quiet;
  VSIErrorReset();
  CSLDestroy(VSIGetFileMetadata(name.c_str(), "HEADERS", nullptr));
  const std::string_view cause = VSIGetLastErrorMsg();
  const bool lacks = VSIGetLastErrorNo() == VSIE_AWSObjectNotFound || VSIGetLastErrorNo() == VSIE_AWSAccessDenied ||
                     cause.starts_with("HTTP response code: 404") || cause.starts_with("HTTP response code: 403");
  VSIErrorReset();
  return lacks;
}

}  // namespace

ZarrChunkCheck::ZarrChunkCheck(const ZarrLayout& layout) {
  const auto add = [&](const char* prefix, const char* separator) {
    namings_.push_back(layout);
    namings_.back().key_prefix = prefix;
    namings_.back().separator = separator;
  };
  if (!layout.version_2) {
    add("c/", "/");
    add("c.", ".");
  }
  add("", ".");
  add("", "/");
}

void ZarrChunkCheck::note_present(const Extents& offsets) {
  const std::scoped_lock lock(mutex_);
  present_ = offsets;
}

std::vector<std::string> ZarrChunkCheck::possible_names(const Extents& offsets) {
  const std::scoped_lock lock(mutex_);
  if (present_ && namings_.size() > 1) {
    const auto right = std::ranges::find_if(
        namings_, [&, known = *present_](const ZarrLayout& naming) { return driver_finds(naming.file_at(known)); });
    if (right != namings_.end()) namings_ = {*right};
  }
  std::vector<std::string> names(namings_.size());
  std::ranges::transform(namings_, names.begin(), [&](const ZarrLayout& naming) { return naming.file_at(offsets); });
  return names;
}

bool ZarrChunkCheck::notes_as_missing(const ChunkRegion& chunk) {
  const bool is_missing = std::ranges::none_of(possible_names(chunk.offsets), driver_finds);
  const std::scoped_lock lock(mutex_);
  if (is_missing) missing_.insert(chunk.index);
  if (!is_missing) missing_.erase(chunk.index);
  return is_missing;
}

bool ZarrChunkCheck::is_still_missing(const ChunkGrid& grid, std::int64_t index) {
  const ForkGate::Pass pass;
  std::unique_lock lock(mutex_);
  const bool was_the_last = std::exchange(last_asked_, index) == index;
  if (!missing_.contains(index)) return false;
  lock.unlock();
  return was_the_last || notes_as_missing(grid.region_of(index));
}

bool ZarrChunkCheck::server_lacks(const Extents& offsets) {
  return std::ranges::all_of(possible_names(offsets), is_absent);
}

void ZarrChunkCheck::forget(const Extents& offsets) {
  for (const std::string& name : possible_names(offsets)) VSICurlPartialClearCache(name.c_str());
}

}  // namespace rcache
