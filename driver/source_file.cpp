#include "source_file.h"

#include <chrono>
#include <filesystem>
#include <map>
#include <mutex>
#include <utility>

#include "gdal_versions.h"
#include "rcache/fork_gate.h"
#include "virtual_version.h"

namespace rcache {
namespace {

thread_local int opens_on_this_thread = 0;

std::string resolved(const std::string& path) {
  if (place_of(path) != Place::kDisk) return without_credentials(path);
  std::error_code error;
  const std::filesystem::path real = std::filesystem::canonical(path, error);
  return error ? path : real.string();
}

// The stamp that the path's handles have kept alive, or else this one.
std::shared_ptr<const FileStamp> join_open_handles(const std::string& path, const FileStamp& stamp) {
  static std::mutex mutex;
  static auto& open = *new std::map<std::string, std::weak_ptr<const FileStamp>>;
  static std::size_t tidy_at = 0;
  const ForkGate::Pass pass;
  const std::lock_guard lock(mutex);
  if (open.size() >= tidy_at) {
    std::erase_if(open, [](const auto& entry) { return entry.second.expired(); });
    tidy_at = 2 * open.size() + 16;
  }
  std::shared_ptr<const FileStamp> first = open[path].lock();
  if (!first) open[path] = first = std::make_shared<const FileStamp>(stamp);
  return first;
}

}  // namespace

GDALDatasetUniquePtr OpenRequest::open(const char* const* siblings) const {
  // Otherwise the GRIB driver keeps a second copy of every message that it decodes for the cache.
  const CPLConfigOptionSetter one_message("GRIB_CACHEMAX", "0", false);
  ++opens_on_this_thread;
  GDALDatasetUniquePtr dataset(GDALDataset::Open(name.c_str(), (flags & ~kOpenFlagsOfTheWrapper) | GDAL_OF_INTERNAL,
                                                 drivers.List(), options.List(), siblings));
  --opens_on_this_thread;
  return dataset;
}

bool OpenRequest::in_progress() { return opens_on_this_thread > 0; }

SourceFile::SourceFile(OpenRequest request)
    : request_(std::move(request)),
      opened_at_ns_(file_clock_ns()),
      name_(DatasetName::parse(request_.name)),
      options_at_open_(decoding_options()),
      spare_handles_([this] { return open_spare(); }, HandleCost::kDescriptor) {}

SourceFile::~SourceFile() { drop_private_product(); }

GDALDatasetUniquePtr SourceFile::open(const char* const* siblings) {
  const auto start = std::chrono::steady_clock::now();
  GDALDatasetUniquePtr dataset = request_.open(siblings);
  seconds_to_open_ = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  dataset_ = dataset.get();
  opened_alone_ = CSLCount(siblings) == 1;
  // Only now has GDAL heard from the server.
  if (!name_.on_disk() && (!name_.stamp || name_.stamp->on_network)) name_.stamp = FileStamp::of(name_.path);
  if (dataset && dataset->GetDriver() != nullptr) driver_ = dataset->GetDriver()->GetDescription();
  if (driver_ == "netCDF" && name_.stamp) first_open_ = join_open_handles(name_.path, *name_.stamp);
  return dataset;
}

GDALDatasetUniquePtr SourceFile::open_spare() const {
  // The name may be relative to a folder that the program has left since.
  if (!options_are_as_at_open() || DatasetName::parse(request_.name).stamp != name_.stamp) {
    throw UseSourceDriver("the source cannot be opened again as it was");
  }
  GDALDatasetUniquePtr dataset = request_.open();
  if (!dataset) throw UseSourceDriver("the source cannot be opened again");
  require_unchanged();
  return dataset;
}

void SourceFile::require_unchanged() const {
  if (name_.stamp && !name_.stamp->still_fits(name_.path)) {
    throw UseSourceDriver("the file has changed since it was opened", UseSourceDriver::For::kGood);
  }
}

const std::optional<std::string>& SourceFile::virtual_version() {
  if (virtual_version_) return *virtual_version_;
  const bool for_store =
      CacheManager::instance().store() != nullptr || CPLGetConfigOption("RCACHE_STORE", nullptr) != nullptr;
  return virtual_version_.emplace(name_.stamp ? version_of_virtual(name_.path, *name_.stamp, for_store) : std::nullopt);
}

std::shared_ptr<ProductCache> SourceFile::shared_product() {
  if (!name_.on_disk()) {
    const std::optional<std::string>& version = virtual_version();
    require_unchanged();
    return version ? shared_product(name_.path, name_.path + '\0' + *version) : nullptr;
  }
  const bool settled = name_.stamp && name_.stamp->settle();
  require_unchanged();
  return settled ? shared_product(name_.path, name_.stamp->text()) : nullptr;
}

std::shared_ptr<ProductCache> SourceFile::shared_product(const std::string& path, const std::string& version) const {
  std::string identity = version + driver_ + '\0' + options_at_open_ + '\0' + decoding_options();
  CPLStringList options(request_.options);
  options.Sort();
  for (int i = 0; i < options.size(); ++i) identity.append(1, '\0').append(options[i]);
  return CacheManager::instance().register_product(resolved(path), identity, Scope::kMachine);
}

std::shared_ptr<ProductCache> SourceFile::private_product() {
  static std::atomic<std::uint64_t> serial = 0;
  if (!private_product_ || private_product_->removed()) {
    private_product_ = CacheManager::instance().register_product(
        name_.path.empty() ? without_credentials(request_.name) : resolved(name_.path), std::to_string(++serial));
  }
  return private_product_;
}

void SourceFile::drop_private_product() {
  if (private_product_) CacheManager::instance().remove_product(*private_product_);
}

std::optional<std::string> SourceFile::sidecar_versions(GDALDataset& handle) const {
  // The list may be relative to a folder that the program has left since.
  if (DatasetName::parse(request_.name).stamp != name_.stamp) return std::nullopt;
  const CPLStringList files(handle.GetFileList());
  std::string versions;
  for (int i = 0; i < files.size(); ++i) {
    // Statistics are saved there, and no pixel depends on it but through the nodata value.
    if (CPLString(files[i]).endsWith(".aux.xml")) continue;
    const std::optional<FileStamp> stamp = FileStamp::of(files[i]);
    if (stamp == name_.stamp) continue;
    if (!stamp || !predates_open(*stamp)) return std::nullopt;
    versions += stamp->text();
  }
  return versions;
}

}  // namespace rcache
