#pragma once

#include <gdal_priv.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "dataset_name.h"
#include "file_version.h"
#include "handle_pool.h"
#include "lazy_source.h"
#include "library_view.h"
#include "open_request.h"
#include "quiet_errors.h"
#include "rcache/product_cache.h"
#include "server.h"
#include "settings.h"
#include "source_key.h"
#include "use_source_driver.h"
#include "watched_download.h"

namespace rcache {

struct Format;

// The file behind one handle: which version of it was opened, under which settings, and how to open it again.
class SourceFile : Pinned {
 public:
  // Takes the file's stamp, so it must be made before the source is opened.
  SourceFile(OpenRequest request, CacheManager& cache, const Settings& settings);
  ~SourceFile();

  using FormatOf = const Format* (*)(const char* driver);
  // Opens the handle's own source, or recalls its header. `expected` is none if the format is not known yet, and so is
  // `info` unless GDAL has just looked at the file. False if it does not open.
  bool open(const Format* expected, GDALOpenInfo* info, FormatOf format_of);
  // For a source that has been recalled, under this path in the place of its own. False unless it then has this layout.
  bool open_late(const std::string& path, const char* const* siblings, const Layout& layout);
  // Hands the source over to be closed, or to go on without the plugin. None if it has never been opened.
  GDALDatasetUniquePtr release();
  bool is_released() const { return is_released_; }
  // For when that source has been closed, and nothing that it gave out is left.
  void closed();

  CacheManager& cache() const { return cache_; }
  // None unless one was named at the open.
  const std::shared_ptr<ChunkStore>& store() const { return store_; }
  // None unless the source lies on a network.
  Server* server() const { return Server::at(url_); }
  const OpenRequest& request() const { return request_; }
  const DatasetName& name() const { return name_; }
  // Needs a stamp.
  FileVersion version() const;
  // The source, which is opened for this if it is lazy. Arrays must not ask for it, since they may outlive it.
  GDALDataset& dataset() const { return lazy_source_ ? lazy_source_->source_at(Question::kRoot) : *dataset_; }
  // The source's, by the names that the handle was opened under.
  CPLStringList file_list() const;
  // None while it is not open.
  GDALDataset* open_dataset() const { return dataset_.get(); }
  // None unless its header is kept.
  LazySource* lazy_source() const { return lazy_source_.get(); }
  // What an open handle needs in order to decode. Negative unless its driver tells.
  std::int64_t decoder_memory() const;
  GDALDriver& driver() const { return *driver_; }
  // None if the driver is not one that is wrapped.
  const Format* format() const { return format_; }
  bool open_raised_messages() const { return open_raised_messages_; }
  // False if a download may have failed without a message, so that the source may be telling less than there is.
  bool has_seen_every_byte() const;
  // Whether a load would now send other credentials than those with which the source has been opened, or meet what
  // GDAL remembers of such loads.
  bool has_lost_its_credentials(bool is_read_directly) const;
  double seconds_to_open() const { return seconds_to_open_; }
  // One of the format's options as it was at the open, or GDAL_NUM_THREADS. None if it was not set.
  const char* option_at_open(const char* name) const { return options_at_open_.FetchNameValue(name); }
  // The driver, the open options and the options that it read at the open.
  std::string decoder() const;
  // None unless the format's library shares files among handles.
  const LibraryView* library_view() const { return library_view_ ? &*library_view_ : nullptr; }

  bool predates_open(const FileStamp& stamp) const { return stamp.unchanged_since(opened_at_ns_); }
  // The files that the source itself was opened from. None if one of them has no safe identity.
  const std::optional<std::vector<SourceKey::File>>& files() const { return files_; }
  // The overview, mask and spill files. None if one may have changed since the open.
  std::optional<std::vector<SourceKey::File>> sidecars(GDALDataset& handle) const;
  std::optional<std::vector<SourceKey::File>> sidecars(const std::vector<std::string>& names) const;

  // Of a file that is not on a disk. None if it has no safe identity.
  const std::optional<std::string>& virtual_version();
  // The product of every handle on this version of the file. None if it has no safe identity.
  // Throws UseSourceDriver if the file is no longer the one that was opened.
  std::shared_ptr<ProductCache> shared_product();
  // The same for a source whose format knows what makes its version.
  std::shared_ptr<ProductCache> shared_product(const std::string& path, const std::string& version,
                                               Scope scope = Scope::kMachine);
  // A product that goes when the handle closes.
  std::shared_ptr<ProductCache> private_product();
  void drop_private_product();

  // The source is for the thread that has last begun a request on the handle.
  void note_request() { request_thread_.store(std::this_thread::get_id(), std::memory_order_relaxed); }
  bool on_request_thread() const {
    return request_thread_.load(std::memory_order_relaxed) == std::this_thread::get_id();
  }
  // Further handles on the source, for worker threads.
  HandlePool<GDALDatasetUniquePtr>& spare_handles() { return spare_handles_; }
  // One more, for the loads of the handle's own thread. Trouble there leaves the source as stock GDAL would find it.
  HandlePool<GDALDatasetUniquePtr>& understudy() { return understudy_; }

  // A driver that has met trouble may go on to invent pixels without a word, so no chunk is loaded from it again.
  bool is_trusted() const { return trusted_; }
  void distrust() { trusted_ = false; }
  // For trouble in a load. The driver may not say these things twice, so a stand-in serves the handle from then on.
  void spoil(Messages unheard);
  bool is_spoilt() const { return spoilt_; }
  // A fresh handle on the source, as stock GDAL opens it. None if that cannot be had.
  GDALDataset* stand_in();
  // Those of the trouble that has spoilt the source, once.
  Messages take_unheard_warnings() { return std::exchange(unheard_, {}); }
  // None if there is none yet.
  GDALDataset* present_stand_in() const { return stand_in_ ? stand_in_->get() : nullptr; }
  void close_further_handles();

  // Whether the program has changed the handle's metadata, so that it no longer tells what the driver found.
  bool is_edited() const { return edited_; }
  void note_edit() { edited_ = true; }

  // Held while a lazy source answers or opens, and while a route is found. A getter does not wait for a whole read,
  // since its caller may hold a lock that the reader's error handler needs, such as Python's.
  std::recursive_mutex source_mutex;
  int routes_given_up = 0;
  std::atomic<bool> has_counted_overviews = false;  // so that the source has said what it has to say of them
  bool stand_in_has_complained = false;
  std::atomic<bool> has_advised_on_budget = false;
  // Whether the source driver has served a request for want of a gain, and whether any request was worth a route.
  bool has_stood_aside = false;
  bool has_gained = false;
  // Whether a variable has turned out to be uncompressed, and whether the plugin has served any read all the same.
  std::atomic<bool> has_uncompressed_data = false;
  std::atomic<bool> has_served_a_read = false;

 private:
  bool recall(const Format& expected, GDALOpenInfo& info, FormatOf format_of);
  OpenRequest::Look watcher_for(const Format* format);
  void note_format(const Format& format);
  void note_server();
  void note_files();
  GDALDatasetUniquePtr open_again(bool for_loads) const;

  CacheManager& cache_;
  const std::shared_ptr<ChunkStore> store_;
  const int threads_;
  OpenRequest request_;
  std::int64_t opened_at_ns_;
  DatasetName name_;
  std::unique_ptr<LazySource> lazy_source_;  // before the source, whose file it may hold
  GDALDatasetUniquePtr dataset_;
  GDALDriver* driver_ = nullptr;
  const Format* format_ = nullptr;
  CPLStringList options_at_open_;
  CPLStringList network_options_;
  std::pair<std::string, std::string> resolved_;  // the last product's path, as it is spelt and as it is
  std::string late_path_;                         // under which a lazy source was opened, if that is another
  std::string url_;
  WatchedDownload download_;
  double seconds_to_open_ = 0;
  std::optional<std::vector<SourceKey::File>> files_;
  std::optional<LibraryView> library_view_;
  std::optional<std::optional<std::string>> virtual_version_;  // found once
  bool version_suits_store_ = false;
  std::shared_ptr<ProductCache> private_product_;
  HandlePool<GDALDatasetUniquePtr> spare_handles_;
  HandlePool<GDALDatasetUniquePtr> understudy_;
  std::optional<GDALDatasetUniquePtr> stand_in_;  // tried once
  Messages unheard_;
  std::atomic<std::thread::id> request_thread_;
  bool may_be_a_database_ = false;
  bool lists_its_file_always_ = false;  // also when it has gone; known only with a late path
  bool is_released_ = false;
  bool open_raised_messages_ = false;
  bool trusted_ = true;
  bool spoilt_ = false;
  bool edited_ = false;
};

}  // namespace rcache
