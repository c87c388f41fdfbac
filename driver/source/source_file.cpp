#include "source_file.h"

#include <chrono>
#include <filesystem>
#include <utility>

#include "format.h"
#include "gdal_identity.h"
#include "gdal_versions.h"
#include "old_sidecars.h"
#include "options.h"
#include "rcache/fork_gate.h"
#include "settings.h"

namespace rcache {
namespace {

// Further handles are opened under these as they were at the open, though no pixel depends on them.
constexpr const char* kThreads = "GDAL_NUM_THREADS";
constexpr std::array kNeutralOptions = {kThreads, "GDAL_PAM_ENABLED", "GDAL_FORCE_CACHING"};
constexpr auto kNetworkOptions =
    std::to_array<std::string_view>({"GDAL_HTTP", "GDAL_PROXY", "GDAL_DISABLE_READDIR", "CPL_", "VSI", "CURL_", "SSL_",
                                     "AWS_", "GS_", "GOOGLE_", "AZURE_", "OSS_", "SWIFT_", "OS_", "WEBHDFS_"});
constexpr auto kCredentials =
    std::to_array<const char*>({"GDAL_HTTP_HEADERS", "GDAL_HTTP_HEADER_FILE", "GDAL_HTTP_USERPWD", "GDAL_HTTP_BEARER",
                                "GDAL_HTTP_COOKIE", "GDAL_HTTP_COOKIEFILE"});

std::string resolved(const std::string& path) {
  if (place_of(path) != Place::kDisk) return without_credentials(path);
  std::error_code error;
  const std::filesystem::path real = std::filesystem::canonical(path, error);
  return error ? path : real.string();
}

CPLStringList without_neutral_ones(CPLStringList options) {
  for (const char* const name : kNeutralOptions) options.SetNameValue(name, nullptr);
  return options;
}

// Where they lie, since a driver may keep these lists to itself.
void rename_in_metadata(GDALDataset& dataset, const std::string& path, const std::string& name) {
  for (const char* const domain : {"GEOLOCATION", "SUBDATASETS"}) {
    const char* const* const items = dataset.GetMetadata(domain);
    for (auto** item = const_cast<char**>(items); item != nullptr && *item != nullptr; ++item)
      CPLFree(std::exchange(*item, CPLStrdup(CPLString(*item).replaceAll(path, name).c_str())));
  }
}

}  // namespace

SourceFile::SourceFile(OpenRequest request, CacheManager& cache, const Settings& settings)
    : cache_(cache),
      store_(settings.store.empty() ? nullptr : settings.open_store()),
      threads_(settings.threads),
      request_(std::move(request)),
      opened_at_ns_(file_clock_ns()),
      name_(DatasetName::parse(request_.name)),
      spare_handles_([this] { return open_again(/*for_loads=*/true); }, HandleCost::kDescriptor),
      understudy_([this] { return open_again(/*for_loads=*/true); }, HandleCost::kDescriptor) {}

SourceFile::~SourceFile() {
  if (has_stood_aside && !has_gained) request_.meeting.note_no_gain();
  if (has_uncompressed_data && !has_served_a_read && !request_.asks_for_arrays()) request_.meeting.note_useless();
  drop_private_product();
}

bool SourceFile::open(const Format* expected, GDALOpenInfo* info, FormatOf format_of) {
  may_be_a_database_ = expected != nullptr && expected->is_a_database;
  // Closing this later would drop the locks that SQLite is about to take.
  if (may_be_a_database_ && info != nullptr && info->fpL != nullptr) VSIFCloseL(std::exchange(info->fpL, nullptr));
  const bool may_keep_header = expected != nullptr && info != nullptr;
  const bool expects_more_opens = may_keep_header && (!request_.meeting.is_first || request_.keeps_everything());
  if (expects_more_opens && recall(*expected, *info, format_of)) return true;

  if (name_.on_disk() && (expected == nullptr || expected->library_shares_file(name_))) library_view_.emplace();
  const auto start = std::chrono::steady_clock::now();
  const char* const* const siblings =
      info != nullptr && info->AreSiblingFilesLoaded() ? info->GetSiblingFiles() : nullptr;
  open_raised_messages_ = raises_messages([&] { dataset_ = request_.open(siblings, watcher_for(expected)); });
  // One that a driver has kept from the handler still counts as the last.
  open_raised_messages_ |= CPLGetLastErrorType() != CE_None;
  seconds_to_open_ = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  driver_ = dataset_ ? dataset_->GetDriver() : nullptr;
  const Format* const format = driver_ != nullptr ? format_of(driver_->GetDescription()) : nullptr;
  if (format == nullptr) return dataset_ != nullptr;

  // Only now may GDAL have heard from the server.
  if (crosses_network(name_.path) && std::exchange(name_.stamp, FileStamp::of(name_.path)) != name_.stamp) {
    virtual_version_.reset();
    lazy_source_.reset();
  }
  note_server();
  note_format(*format);
  may_be_a_database_ = format->is_a_database;
  if (!format_->library_shares_file(name_) || !name_.on_disk()) {
    library_view_.reset();
  } else {
    // One that is made only now has seen no descriptor being opened, and so stays in doubt.
    (library_view_ ? *library_view_ : library_view_.emplace()).opened(name_, format_);
  }
  if (may_keep_header && !expects_more_opens && seconds_to_open_ > Admission::kOpenWorthKeeping)
    lazy_source_ = LazySource::of(*this, *expected, nullptr);
  if (lazy_source_ && (format != expected || !lazy_source_->keep_layout())) lazy_source_.reset();
  return true;
}

bool SourceFile::recall(const Format& expected, GDALOpenInfo& info, FormatOf format_of) {
  // On a network, GDAL's own look at the file has checked the credentials.
  const bool is_remote = place_of(name_.path) == Place::kNetwork && info.fpL != nullptr &&
                         expected.downloads != Format::Downloads::kMayFailSilently;
  if (!is_remote && !name_.on_disk()) return false;
  note_server();
  // Its driver is about to ask for them.
  if (is_remote && expected.sidecars == Format::Sidecars::kAtOpen) info.GetSiblingFiles();
  lazy_source_ = LazySource::of(*this, expected, info.AreSiblingFilesLoaded() ? info.GetSiblingFiles() : nullptr);
  const Layout* const layout = lazy_source_ ? lazy_source_->recall_layout() : nullptr;
  if (layout == nullptr || format_of(layout->driver->GetDescription()) != &expected) return false;
  driver_ = layout->driver;
  seconds_to_open_ = lazy_source_->seconds_to_open();
  note_format(expected);
  return true;
}

bool SourceFile::open_late(const std::string& path, const char* const* siblings, const Layout& layout) {
  const ImposedOptions same_server(network_options_);
  if (!url_.empty() && FileVersion::url_of(name_.path) != url_) return false;
  OpenRequest request = request_;
  request.name.replace(request.name.find(name_.spelling, name_.prefix.size()), name_.spelling.size(), path);
  const QuietErrors quiet;
  if (format_->library_shares_file(name_) && name_.on_disk()) library_view_.emplace();
  const bool has_moved = path != name_.spelling;
  const auto give_its_name = [this](GDALOpenInfo& info) {
    CPLFree(std::exchange(info.pszFilename, CPLStrdup(name_.spelling.c_str())));
  };
  GDALDatasetUniquePtr dataset =
      request.open(siblings, has_moved && format_->takes_over_gdals_file ? give_its_name : watcher_for(format_));
  if (library_view_) library_view_->opened(name_, format_);
  const std::optional<Layout> found = dataset && dataset->GetDriver() == driver_ ? Layout::of(*dataset) : std::nullopt;
  if (!found || !found->has_the_bands_of(layout) || !quiet.messages().empty() ||
      (library_view_ && !library_view_->is_current())) {
    distrust();
  }
  if (!found || !found->has_the_bands_of(layout)) return false;
  if (has_moved && !format_->takes_over_gdals_file) {
    late_path_ = path;
    lists_its_file_always_ = !physical_file_of(*dataset).empty();
    // Asking other drivers would make them look for sidecars.
    if (format_->sidecars == Format::Sidecars::kLateForOverviews) rename_in_metadata(*dataset, path, name_.spelling);
  }
  dataset_ = std::move(dataset);
  return true;
}

CPLStringList SourceFile::file_list() const {
  CPLStringList listed(dataset().GetFileList());
  if (late_path_.empty()) return listed;
  CPLStringList renamed;
  for (int i = 0; i < listed.size(); ++i) {
    const CPLString name = CPLString(listed[i]).replaceAll(late_path_, name_.spelling);
    const bool has_gone = name == name_.spelling && !lists_its_file_always_ && !FileStamp::of(name);
    if (!has_gone && renamed.FindString(name.c_str()) < 0) renamed.AddString(name.c_str());
  }
  return renamed;
}

GDALDatasetUniquePtr SourceFile::release() {
  is_released_ = true;
  return std::move(dataset_);
}

std::int64_t SourceFile::decoder_memory() const {
  return lazy_source_ ? lazy_source_->decoder_memory() : decoder_memory_of(*dataset_);
}

OpenRequest::Look SourceFile::watcher_for(const Format* format) {
  if (format == nullptr || format->downloads != Format::Downloads::kAreWatched || request_.asks_for_arrays() ||
      place_of(name_.path) != Place::kNetwork) {
    return nullptr;
  }
  return [this](GDALOpenInfo& info) {
    const std::optional<FileStamp> stamp = FileStamp::of(name_.path);
    if (!stamp || name_.path != info.pszFilename) return;
    note_server();
    info.fpL = download_.watch(info.fpL, cache_, {name_.path, *stamp, url_, network_options_}, threads_);
  };
}

bool SourceFile::has_seen_every_byte() const {
  return url_.empty() || format_->downloads == Format::Downloads::kFailLoudly || download_.is_whole();
}

bool SourceFile::has_lost_its_credentials(bool is_read_directly) const {
  if (url_.empty() || (kFilesKeepTheirHttpHeaders && (is_read_directly || !format_->opens_files_while_reading)))
    return false;
  const bool are_others = std::ranges::any_of(kCredentials, [this](const char* name) {
    return std::strcmp(CPLGetConfigOption(name, ""), network_options_.FetchNameValueDef(name, "")) != 0;
  });
  if (!format_->has_a_file_for_each_chunk) return are_others;
  // GDAL then shows the chunks that it has been refused as absent to every handle.
  if (are_others) server()->note_other_credentials();
  return server()->has_had_other_credentials();
}

void SourceFile::note_format(const Format& format) {
  format_ = &format;
  options_at_open_ = options_named(format.options_read_at_open);
  for (const char* const name : kNeutralOptions) options_at_open_.SetNameValue(name, CPLGetConfigOption(name, nullptr));
  note_files();
}

void SourceFile::note_server() {
  if (!crosses_network(name_.path)) return;
  url_ = FileVersion::url_of(name_.path);
  network_options_ = options_starting_with(kNetworkOptions);
}

void SourceFile::note_files() {
  if (!name_.stamp) return;
  files_ = {{{name_.path, name_.stamp}}};
  if (*format_->index_ending == '\0') return;
  const std::string path = name_.path + format_->index_ending;
  const SourceKey::File& index = files_->emplace_back(SourceKey::File{path, FileStamp::of(path)});
  if (index.stamp && !predates_open(*index.stamp)) files_.reset();
}

void SourceFile::closed() {
  lazy_source_.reset();
  library_view_.reset();
  drop_private_product();
}

GDALDatasetUniquePtr SourceFile::open_again(bool for_loads) const {
  CPLStringList options = over_defaults(format_->options_read_at_open, options_at_open_);
  if (for_loads) options.SetNameValue(kThreads, "1").SetNameValue("GDAL_FORCE_CACHING", "NO");
  const ImposedOptions as_at_open(options);
  const ImposedOptions same_server(network_options_);
  // The name may be relative to a folder that the program has left since.
  if (as_text(options_named(format_->options_read_at_open)) != as_text(without_neutral_ones(options)) ||
      (!url_.empty() && FileVersion::url_of(name_.path) != url_) ||
      DatasetName::parse(request_.name).stamp != name_.stamp) {
    throw UseSourceDriver("the source cannot be opened again as it was");
  }
  const QuietErrors quiet;  // the handle's own open has said the same
  CPLStringList for_spares;
  if (for_loads && format_->option_for_spares != nullptr) for_spares.AddString(format_->option_for_spares);
  const ImposedOptions frugal(for_spares);
  GDALDatasetUniquePtr dataset = request_.open();
  if (dataset) keep_from_saving(*dataset, format_->is_a_database);
  if (!dataset || dataset->GetDriver() != driver_) throw UseSourceDriver("the source cannot be opened again");
  if (files_) SourceKey{.files = *files_}.require_unchanged();
  return dataset;
}

FileVersion SourceFile::version() const {
  return {name_.path, name_.stamp.value_or(FileStamp{}), url_, network_options_};
}

std::string SourceFile::decoder() const {
  const CPLStringList options = without_neutral_ones(options_at_open_);
  CPLStringList open_options(request_.options);
  open_options.SetNameValue("NUM_THREADS", nullptr);
  return gdal_identity() + driver_->GetDescription() + (' ' + name_.prefix) + '\0' + as_text(options) + '\0' +
         as_text(open_options);
}

const std::optional<std::string>& SourceFile::virtual_version() {
  if (virtual_version_) return *virtual_version_;
  version_suits_store_ = url_.empty() || !store_option().empty();
  return virtual_version_.emplace(name_.stamp ? version_of_virtual(cache_, version(), version_suits_store_)
                                              : std::nullopt);
}

std::shared_ptr<ProductCache> SourceFile::shared_product() {
  if (!name_.stamp) return nullptr;
  std::optional<std::string> version;
  if (name_.on_disk()) {
    // Closing a database's file would drop SQLite's locks on it, and its format tells for itself when it is written to.
    if (may_be_a_database_ ? name_.stamp->settle() : name_.stamp->will_show_changes(name_.path))
      version = name_.stamp->text();
  } else if (const std::optional<std::string>& known = virtual_version()) {
    version = name_.path + '\0' + *known;
  }
  SourceKey::File{name_.path, name_.stamp}.require_unchanged();
  if (!version) return nullptr;
  return name_.on_disk() || version_suits_store_ ? shared_product(name_.path, *version)
                                                 : shared_product(name_.path, *version + " here", Scope::kProcess);
}

std::shared_ptr<ProductCache> SourceFile::shared_product(const std::string& path, const std::string& version,
                                                         Scope scope) {
  if (resolved_.first != path) resolved_ = {path, resolved(path)};
  return cache_.register_product(resolved_.second, version, scope);
}

std::shared_ptr<ProductCache> SourceFile::private_product() {
  static std::atomic<std::uint64_t> serial = 0;
  if (!private_product_ || private_product_->removed()) {
    private_product_ = cache_.register_product(
        name_.path.empty() ? without_credentials(request_.name) : resolved(name_.path), std::to_string(++serial));
  }
  return private_product_;
}

void SourceFile::drop_private_product() {
  if (private_product_) cache_.remove_product(*private_product_);
}

std::optional<std::vector<SourceKey::File>> SourceFile::sidecars(GDALDataset& handle) const {
  const QuietErrors quiet;  // a read by stock GDAL would not have asked
  const CPLStringList listed(handle.GetFileList());
  return sidecars(std::vector<std::string>(listed.List(), listed.List() + listed.size()));
}

std::optional<std::vector<SourceKey::File>> SourceFile::sidecars(const std::vector<std::string>& names) const {
  // They may be relative to a folder that the program has left since.
  if (DatasetName::parse(request_.name).stamp != name_.stamp) return std::nullopt;
  std::vector<SourceKey::File> files;
  for (const std::string& name : names) {
    // Statistics are saved there, and no pixel depends on it but through the nodata value.
    if (name.ends_with(kXmlEnding)) continue;
    const DatasetName file = DatasetName::parse(name);
    if (file.stamp == name_.stamp) continue;
    if (!file.stamp || !predates_open(*file.stamp) || !file.stamp->will_show_changes(file.path)) return std::nullopt;
    files.push_back({file.path, file.stamp});
  }
  return files;
}

void SourceFile::spoil(Messages unheard) {
  trusted_ = false;
  spoilt_ = true;
  unheard_ = std::move(unheard);
  std::erase_if(unheard_, [](const auto& message) { return message.level != CE_Warning; });
}

GDALDataset* SourceFile::stand_in() try {
  if (!stand_in_) stand_in_ = open_again(/*for_loads=*/false);
  return stand_in_->get();
} catch (const UseSourceDriver&) {
  return stand_in_.emplace().get();
}

void SourceFile::close_further_handles() {
  spare_handles_.clear();
  understudy_.clear();
  stand_in_.reset();
  // The program has then heard what the handle's own source has met, and a new stand-in would say it again.
  if (std::exchange(stand_in_has_complained, false)) spoilt_ = false;
}

}  // namespace rcache
