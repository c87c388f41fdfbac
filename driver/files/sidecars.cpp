#include "sidecars.h"

#include <cpl_string.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <span>
#include <vector>

#include "rcache/fork_gate.h"

namespace rcache {
namespace {

// In a larger folder, GDAL too tries each name in two cases.
constexpr int kMostSiblings = 1000;

// Sidecars add an ending to the file's name, or replace its own. A world file's is made from the file's.
std::vector<std::pair<std::string, CPLString>> beginnings_and_endings(const std::filesystem::path& path) {
  std::vector<std::pair<std::string, CPLString>> names;
  for (const char* const ending : {kXmlEnding, ".aux", ".idx", ".msk", ".ovr", ".xml", "-journal", "-wal"})
    names.emplace_back(path.filename(), ending);
  for (const char* const ending : {".aux", ".clr", ".j2w", ".jpw", ".prj", ".rrd", ".tab", ".wld", ".xml"})
    names.emplace_back(path.stem(), ending);
  if (const std::string own = path.extension(); own.size() > 2) {
    names.emplace_back(path.stem(), own + 'w');
    names.emplace_back(path.stem(), own.substr(0, 2) + own.back() + 'w');
  }
  return names;
}

// Tells a file's sidecars by their names.
class SidecarNames {
 public:
  explicit SidecarNames(const std::filesystem::path& file) : stem_(file.stem()), names_(beginnings_and_endings(file)) {}

  bool include(const char* name) const {
    const auto is_named_so = [name](const auto& sidecar) {
      return EQUAL(name, (sidecar.first + sidecar.second).c_str());
    };
    return STARTS_WITH_CI(name, stem_.c_str()) && std::ranges::any_of(names_, is_named_so);
  }

 private:
  const std::string stem_;
  const std::vector<std::pair<std::string, CPLString>> names_;
};

}  // namespace

// The files of one folder are often opened one after another, so each thread keeps its last listing.
const CPLStringList& names_beside(const std::string& path, const std::optional<FileStamp>& folder) {
  thread_local struct {
    std::filesystem::path parent;
    std::optional<FileStamp> stamp;
    CPLStringList names;
  } last;
  const std::filesystem::path parent = std::filesystem::path(path).parent_path();
  if (parent == last.parent && (last.names.empty() || (folder && folder == last.stamp))) return last.names;
  last.parent = parent;
  last.stamp = folder;
  last.names.Assign(VSIReadDirEx(parent.c_str(), kMostSiblings));
  if (last.names.size() > kMostSiblings) last.names.Clear();
  return last.names;
}

CPLStringList names_other_than_sidecars(const std::string& path) {
  const SidecarNames sidecars(path);
  const CPLStringList all(VSIReadDir(std::filesystem::path(path).parent_path().c_str()));
  CPLStringList others;
  for (int i = 0; i < all.size(); ++i) {
    if (!sidecars.include(all[i])) others.AddString(all[i]);
  }
  return others;
}

SidecarsFound sidecars_among(const char* const* names, const std::string& path) {
  const SidecarNames sidecars(path);
  SidecarsFound found = SidecarsFound::kNone;
  for (const char* const name : std::span(names, static_cast<std::size_t>(CSLCount(names)))) {
    if (!sidecars.include(name)) continue;
    if (name != std::filesystem::path(path).filename().string() + kXmlEnding) return SidecarsFound::kOthers;
    found = SidecarsFound::kXmlAlone;
  }
  return found;
}

SidecarsFound SidecarSearch::find(const std::string& path, const std::optional<FileStamp>& folder) {
  const ForkGate::Pass pass;
  const std::scoped_lock lock(mutex_);
  if (folder && folder == folder_) return found_;
  folder_ = folder;
  if (const CPLStringList& listed = names_beside(path, folder); !listed.empty())
    return found_ = sidecars_among(listed.List(), path);
  const std::filesystem::path parent = std::filesystem::path(path).parent_path();
  CPLStringList names;
  for (auto& [beginning, ending] : beginnings_and_endings(path)) {
    for (const std::string& name : {beginning + CPLString(ending).tolower(), beginning + CPLString(ending).toupper()}) {
      if (access((parent / name).c_str(), F_OK) == 0) names.AddString(name.c_str());
    }
  }
  return found_ = sidecars_among(names.List(), path);
}

}  // namespace rcache
