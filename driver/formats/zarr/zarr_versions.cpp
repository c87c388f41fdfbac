#include "zarr_versions.h"

#include <atomic>
#include <utility>

#include "rcache/cache_data_provider.h"
#include "rcache/chunk_store.h"

namespace rcache {
namespace {

constexpr std::uint64_t kLocalVersion = CacheDataProvider::kLocalVersion;

thread_local std::uint64_t loaded_on_this_thread = 0;
std::atomic<std::uint64_t> unshared_versions = 0;

std::uint64_t shared_version(const FileStamp& stamp) { return ChunkStore::Key::of(stamp.text()).low & ~kLocalVersion; }

}  // namespace

std::uint64_t ZarrVersions::of(const std::optional<FileStamp>& stamp, const std::string& path) {
  if (!stamp) return kAbsent;
  return stamp->will_show_changes(path) ? shared_version(*stamp) : ++unshared_versions | kLocalVersion;
}

std::uint64_t ZarrVersions::to_ask_for(const ChunkGrid& grid, std::int64_t index) {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(last_index_, index) != index) {
    // No chunk has that version unless its load has found that changes will show.
    const std::optional<FileStamp> stamp = FileStamp::of(layout_.file_at(grid.region_of(index).offsets));
    last_version_ = stamp ? shared_version(*stamp) : kAbsent;
  }
  return last_version_;
}

void ZarrVersions::note_loaded(std::int64_t index, std::uint64_t version) {
  loaded_on_this_thread = version;
  const std::scoped_lock lock(mutex_);
  if (last_index_ == index) last_version_ = version;
}

std::uint64_t ZarrVersions::last_loaded() { return loaded_on_this_thread; }

std::optional<std::string> metadata_version_of(const ZarrLayout& layout) {
  std::string version;
  for (const std::string& path : layout.metadata_files) {
    const std::optional<FileStamp> stamp = FileStamp::of(path);
    if (stamp && !stamp->will_show_changes(path)) return std::nullopt;
    version += stamp ? stamp->text() : "absent;";
  }
  return version;
}

}  // namespace rcache
