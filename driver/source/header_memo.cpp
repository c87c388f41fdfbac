#include "header_memo.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <mutex>

#include "options.h"
#include "rcache/fork_gate.h"

namespace rcache {
namespace {

// Listing a larger folder costs more than the memo saves.
constexpr int kMostSiblings = 1000;
constexpr std::size_t kMostBands = 16;
constexpr std::array kEndings = {"aux", "xml", "tab", "prj", "rrd", "ovr", "msk"};

std::string options_that_steer_the_answers() {
  constexpr auto kBeginnings = std::to_array<std::string_view>(
      {"GTIFF_", "TIFF_", "GDAL_TIFF", "GDAL_GEOREF", "GDAL_PAM", "ESRI_XML", "CONVERT_YCBCR", "OSR_", "PROJ_"});
  return as_text(options_starting_with(kBeginnings));
}

// Sidecars add an ending to the file's name, or replace its own, in any case.
bool stands_alone(const std::filesystem::path& path) {
  const CPLStringList names(VSIReadDirEx(path.parent_path().c_str(), kMostSiblings));
  const std::string stem = path.stem().string() + '.';
  const std::string whole = path.filename().string() + '.';
  const auto is_sidecar = [&](const char* name) {
    const auto ends_in = [&](const char* ending) { return STARTS_WITH_CI(name + stem.size(), ending); };
    return STARTS_WITH_CI(name, whole.c_str()) ||
           (STARTS_WITH_CI(name, stem.c_str()) && std::ranges::any_of(kEndings, ends_in));
  };
  return !names.empty() && names.size() <= kMostSiblings &&
         std::none_of(names.List(), names.List() + names.size(), is_sidecar);
}

}  // namespace

struct HeaderMemo::Notes final : ProductNotes {
  std::int64_t bytes() const override { return handles > 1 ? 16 << 10 : 256; }

  std::atomic<int> handles = 0;
  std::atomic<bool> has_crs = false;
  std::mutex mutex;  // guards all below
  std::optional<FileStamp> folder;
  bool alone = false;  // in that version of the folder
  std::unique_ptr<OGRSpatialReference> crs;
  std::map<int, int> mask_flags;
};

HeaderMemo::HeaderMemo(SourceFile& file, bool enabled)
    : file_(file), enabled_(enabled), options_at_open_(enabled ? options_that_steer_the_answers() : "") {}

HeaderMemo::Notes* HeaderMemo::notes() {
  if (!enabled_ || notes_) return enabled_ ? notes_.get() : nullptr;
  enabled_ = false;
  const DatasetName& name = file_.name();
  if (!name.stamp || !(name.on_disk() || file_.opened_alone()) || !name.prefix.empty() ||
      !file_.predates_open(*name.stamp) || CPLGetConfigOption("GDAL_PAM_PROXY_DIR", nullptr) != nullptr) {
    return nullptr;
  }
  const auto product = file_.shared_product(name.path, file_.version().url + name.stamp->text());
  // Sidecars are looked for beside the name that was given, even if that is a link.
  auto notes = product->notes<Notes>("header of " + name.path + '\0' + file_.decoder() + options_at_open_);
  // A file that is opened only once should not pay for the memo.
  if (notes->handles++ == 0) return nullptr;

  enabled_ = options_that_steer_the_answers() == options_at_open_ &&
             (name.on_disk() ? has_no_sidecars(*notes) : file_.virtual_version().has_value());
  notes_ = notes;
  return enabled_ ? notes_.get() : nullptr;
}

// None unless the folder is as it was at the open.
std::optional<FileStamp> HeaderMemo::folder_version() const {
  const std::optional<FileStamp> folder = FileStamp::of(std::filesystem::path(file_.name().path).parent_path());
  return folder && file_.predates_open(*folder) ? folder : std::nullopt;
}

bool HeaderMemo::has_no_sidecars(Notes& notes) const {
  const std::optional<FileStamp> folder = folder_version();
  if (!folder) return false;
  const std::lock_guard lock(notes.mutex);
  if (std::exchange(notes.folder, folder) != folder) notes.alone = stands_alone(file_.name().path);
  return notes.alone;
}

const OGRSpatialReference* HeaderMemo::crs() {
  const ForkGate::Pass pass;
  Notes* const memo = notes();
  if (memo == nullptr) return file_.dataset().GetSpatialRef();
  if (!crs_ && memo->has_crs) {
    const std::lock_guard lock(memo->mutex);
    crs_.reset(memo->crs->Clone());
  }
  if (crs_) return crs_.get();
  const auto messages = CPLGetErrorCounter();
  const OGRSpatialReference* const crs = file_.dataset().GetSpatialRef();
  // An answer that comes with a warning must do so for every handle.
  enabled_ = messages == CPLGetErrorCounter() && may_remember();
  if (crs != nullptr && enabled_) {
    const std::lock_guard lock(memo->mutex);
    memo->crs.reset(crs->Clone());
    memo->has_crs = true;
  }
  return crs;
}

int HeaderMemo::mask_flags(GDALRasterBand& band) {
  const ForkGate::Pass pass;
  Notes* const memo = notes();
  if (memo == nullptr) return band.GetMaskFlags();
  {
    const std::lock_guard lock(memo->mutex);
    if (const auto known = memo->mask_flags.find(band.GetBand()); known != memo->mask_flags.end()) return known->second;
  }
  const auto messages = CPLGetErrorCounter();
  const int flags = band.GetMaskFlags();
  enabled_ = messages == CPLGetErrorCounter() && may_remember();
  const std::lock_guard lock(memo->mutex);
  if (enabled_ && memo->mask_flags.size() < kMostBands) memo->mask_flags[band.GetBand()] = flags;
  return flags;
}

// The source may have met an edit or a sidecar that came after this handle looked.
bool HeaderMemo::may_remember() const {
  const DatasetName now = DatasetName::parse(file_.request().name);
  return now.path == file_.name().path && now.stamp == file_.name().stamp && (!now.on_disk() || folder_version()) &&
         options_that_steer_the_answers() == options_at_open_;
}

}  // namespace rcache
