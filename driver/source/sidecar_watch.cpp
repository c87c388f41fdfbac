#include "sidecar_watch.h"

#include <gdal_mdreader.h>

#include <filesystem>

#include "format.h"
#include "options.h"

namespace rcache {
namespace {

constexpr GIntBig kLargestSidecar = 4 << 20;

std::optional<std::string> contents_of(const std::string& path) {
  const QuietErrors quiet;
  GByte* bytes = nullptr;
  vsi_l_offset size = 0;
  if (VSIIngestFile(nullptr, path.c_str(), &bytes, &size, kLargestSidecar) == 0) return std::nullopt;
  const std::unique_ptr<GByte, decltype(&VSIFree)> owner(bytes, VSIFree);
  return std::string(reinterpret_cast<const char*>(bytes), size);
}

// GDAL remembers the answer, so that the driver sends no request of its own for it.
bool ask_server_for(const std::string& path) {
  VSIStatBufL status{};
  return VSIStatExL(path.c_str(), &status, VSI_STAT_EXISTS_FLAG) == 0;
}

bool server_has(const std::string& path) {
  const QuietErrors quiet;
  return ask_server_for(path);
}

bool server_has_either_case(const std::string& beginning, const char* ending) {
  return server_has(beginning + ending) || server_has(beginning + CPLString(ending).toupper());
}

}  // namespace

SidecarWatch::SidecarWatch(const SourceFile& file, const Format& format, const char* const* siblings,
                           SidecarSearch& search)
    : file_(file),
      format_(format),
      search_(search),
      siblings_(CSLDuplicate(siblings)),
      is_listed_(siblings != nullptr),
      folder_(settled_folder()) {
  version_ = file.name().on_disk() ? version_on_disk() : version_on_network();
}

std::optional<std::string> SidecarWatch::version_on_disk() {
  const std::string& path = file_.name().path;
  const SidecarsFound found = search_.find(path, folder_);
  if (is_listed_ && sidecars_among(siblings_.List(), path) != found) return std::nullopt;
  if (found == SidecarsFound::kNone) return "";
  // A database's driver reads that file again at some questions.
  if (found == SidecarsFound::kOthers || format_.is_a_database) return std::nullopt;
  xml_ = FileStamp::of(path + kXmlEnding);
  return xml_ && file_.predates_open(*xml_) ? std::optional(xml_->text()) : std::nullopt;
}

std::optional<std::string> SidecarWatch::version_on_network() const {
  const std::string& path = file_.name().path;
  const std::string index = path + format_.index_ending;
  if (is_listed_) {
    CPLStringList names;
    for (int i = 0; i < siblings_.size(); ++i) {
      if (std::strcmp(siblings_[i], CPLGetFilename(index.c_str())) != 0) names.AddString(siblings_[i]);
    }
    if (sidecars_among(names.List(), path) != SidecarsFound::kNone) return std::nullopt;
  } else if (server_has(path + kXmlEnding) ||
             server_has_either_case(std::filesystem::path(path).replace_extension(), ".aux") ||
             server_has_either_case(path, ".aux")) {
    return std::nullopt;
  }
  // The driver lets the program hear if that is refused, as it is under a signed URL.
  if (index == path || !ask_server_for(index)) return "";
  return contents_of(index).transform([](const std::string& text) { return ChunkStore::Key::of(text).text(); });
}

std::optional<std::string> SidecarWatch::read_xml() const {
  if (!xml_) return "";
  const std::string path = file_.name().path + kXmlEnding;
  const std::optional<std::string> text = xml_->will_show_changes(path) ? contents_of(path) : std::nullopt;
  if (!text || text->empty() || FileStamp::of(path) != xml_) return std::nullopt;
  // The first names another file. The second is asked for before a late driver reads it, and after.
  const CPLString capitals = CPLString(*text).toupper();
  const bool is_late = format_.sidecars == Format::Sidecars::kLate;
  return capitals.contains("OVERVIEW_FILE") || (is_late && capitals.contains("IMAGE_STRUCTURE")) ? std::nullopt : text;
}

CPLStringList SidecarWatch::siblings() const {
  if (is_listed_ || !file_.name().on_disk()) return siblings_;
  const std::string name = std::filesystem::path(file_.name().path).filename();
  CPLStringList names = names_other_than_sidecars(file_.name().path);
  if (names.FindString(name.c_str()) < 0) names.AddString(name.c_str());
  if (xml_) names.AddString((name + kXmlEnding).c_str());
  return names;
}

// GDAL remembers the names on a network. A relative name may lead elsewhere by now.
bool SidecarWatch::are_as_at_open() {
  const DatasetName& name = file_.name();
  if (!name.on_disk()) return true;
  std::error_code error;
  return std::filesystem::absolute(name.spelling, error) == name.path &&
         search_.find(name.path, settled_folder()) == (xml_ ? SidecarsFound::kXmlAlone : SidecarsFound::kNone) &&
         (!xml_ || FileStamp::of(name.path + kXmlEnding) == xml_);
}

bool SidecarWatch::server_has_none_for(const Question& question) const {
  if (is_listed_ || file_.name().on_disk() || !question.is_of_overviews_or_masks()) return true;
  using enum Question::Kind;
  const bool is_of_masks = question.kind == kMaskFlags || question.kind == kMaskIsGdalsOwn;
  const std::string& path = file_.name().path;
  return (is_of_masks || !server_has_either_case(path, ".ovr")) &&
         ((!is_of_masks && question.kind != kFileList) || !server_has_either_case(path, ".msk"));
}

bool SidecarWatch::has_a_vendors_file() const {
  CPLStringList names = file_.name().on_disk() ? names_beside(file_.name().path, folder_) : siblings_;
  const QuietErrors quiet;
  return GDALMDReaderManager().GetReader(file_.name().path.c_str(), names.List(), MDR_ANY) != nullptr;
}

bool SidecarWatch::folder_is_as_at_open() const {
  return file_.name().on_disk() ? folder_ && settled_folder() == folder_ : is_listed_;
}

std::string SidecarWatch::folder_version() const {
  return folder_ ? folder_->text() : ChunkStore::Key::of(as_text(siblings_)).text();
}

std::optional<FileStamp> SidecarWatch::settled_folder() const {
  if (!file_.name().on_disk()) return std::nullopt;
  const std::int64_t now = file_clock_ns();
  const std::optional<FileStamp> folder = FileStamp::of(std::filesystem::path(file_.name().path).parent_path());
  return folder && folder->unchanged_since(now) ? folder : std::nullopt;
}

}  // namespace rcache
