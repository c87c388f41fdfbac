#pragma once

#include <gdal_priv.h>

#include <atomic>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

#include "dataset_name.h"
#include "rcache/product_cache.h"
#include "settings.h"
#include "sources/handle_pool.h"

namespace rcache {

// Thrown where the cache cannot vouch for a result. The source driver then serves the request, with its own errors.
class UseSourceDriver : public std::runtime_error {
 public:
  enum class For : std::uint8_t { kThisRequest, kGood };

  explicit UseSourceDriver(const std::string& reason, For duration = For::kThisRequest)
      : std::runtime_error(reason), duration_(duration) {}
  bool for_good() const { return duration_ == For::kGood; }

 private:
  For duration_;
};

// What GDALOpenEx was asked.
struct OpenRequest {
  std::string name;
  unsigned flags = 0;
  CPLStringList drivers;
  CPLStringList options;
  std::string accessor;

  // Opens the source itself, as an internal dataset.
  GDALDatasetUniquePtr open(const char* const* siblings = nullptr) const;
  // Whether this thread is inside open(), where the plugin must keep out of the way.
  static bool in_progress();
};

// The file behind one handle: which version of it was opened, and how to open it again.
class SourceFile {
 public:
  // Takes the file's stamp, so it must be made before the source is opened.
  explicit SourceFile(OpenRequest request);
  SourceFile(const SourceFile&) = delete;
  SourceFile& operator=(const SourceFile&) = delete;
  ~SourceFile();

  // Opens the handle's own source, which the caller owns.
  GDALDatasetUniquePtr open(const char* const* siblings);

  const OpenRequest& request() const { return request_; }
  const DatasetName& name() const { return name_; }
  GDALDataset& dataset() const { return *dataset_; }
  // Whether GDAL was told that no file lies beside it.
  bool opened_alone() const { return opened_alone_; }
  // The netCDF driver and its libraries give a new handle what they remember of a file that another has open.
  bool may_show_older_version() const { return first_open_ && *first_open_ != name_.stamp; }
  double seconds_to_open() const { return seconds_to_open_; }

  bool predates_open(const FileStamp& stamp) const { return stamp.unchanged_since(opened_at_ns_); }
  bool options_are_as_at_open() const { return decoding_options() == options_at_open_; }
  // Throws UseSourceDriver if the file is no longer the one that was opened. For any thread.
  void require_unchanged() const;

  // Of a file that is not on a disk. None if it has no safe identity.
  const std::optional<std::string>& virtual_version();
  // The product of every handle on this version of the file, opened in the same way. None if it has no safe identity.
  std::shared_ptr<ProductCache> shared_product();
  // The same for a source that is a tree of files, whose format knows which of them make the version.
  std::shared_ptr<ProductCache> shared_product(const std::string& path, const std::string& version) const;
  // A product that goes when the handle closes.
  std::shared_ptr<ProductCache> private_product();
  void drop_private_product();
  // The versions of the overview, mask and spill files. None if one may have changed since the open.
  std::optional<std::string> sidecar_versions(GDALDataset& handle) const;

  // Further handles on the source, for worker threads.
  HandlePool<GDALDatasetUniquePtr>& spare_handles() { return spare_handles_; }

  // True the first time only.
  bool first_advice() { return !std::exchange(advised_, true); }

 private:
  GDALDatasetUniquePtr open_spare() const;

  OpenRequest request_;
  std::int64_t opened_at_ns_;
  DatasetName name_;
  std::string options_at_open_;
  GDALDataset* dataset_ = nullptr;
  std::string driver_;
  double seconds_to_open_ = 0;
  std::shared_ptr<ProductCache> private_product_;
  HandlePool<GDALDatasetUniquePtr> spare_handles_;
  std::optional<std::optional<std::string>> virtual_version_;  // found once
  std::shared_ptr<const FileStamp> first_open_;                // of the netCDF handles on this file whose lives overlap
  bool opened_alone_ = false;
  bool advised_ = false;
};

}  // namespace rcache
