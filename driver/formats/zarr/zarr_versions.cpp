#include "zarr_versions.h"

#include <atomic>
#include <utility>

#include "rcache/cache_data_provider.h"
#include "rcache/chunk_store.h"

namespace rcache {
namespace {

thread_local std::uint64_t loaded_on_this_thread = 0;

}  // namespace

std::uint64_t ZarrVersions::of(const std::optional<FileStamp>& stamp) {
  constexpr std::uint64_t kLocal = CacheDataProvider::kLocalVersion;
  static std::atomic<std::uint64_t> unshared_versions = 0;
  if (!stamp) return kAbsent;
  return stamp->settle() ? ChunkStore::Key::of(stamp->text()).low & ~kLocal : ++unshared_versions | kLocal;
}

std::uint64_t ZarrVersions::to_ask_for(const ChunkGrid& grid, std::int64_t index) {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(last_index_, index) != index)
    last_version_ = of(FileStamp::of(layout_.file_at(grid.region_of(index).offsets)));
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
    if (stamp && !stamp->settle()) return std::nullopt;
    version += stamp ? stamp->text() : "absent;";
  }
  return version;
}

}  // namespace rcache
