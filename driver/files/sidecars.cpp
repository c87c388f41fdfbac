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

// Empty for a folder that is too large to list. The files of one folder are often opened one after another, so each
// thread keeps its last listing.
const CPLStringList& names_in(const std::filesystem::path& folder, const std::optional<FileStamp>& stamp) {
  thread_local struct {
    std::filesystem::path folder;
    std::optional<FileStamp> stamp;
    CPLStringList names;
  } last;
  if (folder == last.folder && (last.names.empty() || (stamp && stamp == last.stamp))) return last.names;
  last.folder = folder;
  last.stamp = stamp;
  last.names.Assign(VSIReadDirEx(folder.c_str(), kMostSiblings));
  if (last.names.size() > kMostSiblings) last.names.Clear();
  return last.names;
}

}  // namespace

SidecarsFound sidecars_among(const char* const* names, const std::string& path) {
  const std::filesystem::path file = path;
  const std::string stem = file.stem();
  const auto sidecars = beginnings_and_endings(file);
  SidecarsFound found = SidecarsFound::kNone;
  for (const char* const name : std::span(names, static_cast<std::size_t>(CSLCount(names)))) {
    const auto is_named_so = [name](const auto& sidecar) {
      return EQUAL(name, (sidecar.first + sidecar.second).c_str());
    };
    if (!STARTS_WITH_CI(name, stem.c_str()) || std::ranges::none_of(sidecars, is_named_so)) continue;
    if (name != file.filename().string() + kXmlEnding) return SidecarsFound::kOthers;
    found = SidecarsFound::kXmlAlone;
  }
  return found;
}

SidecarsFound SidecarSearch::find(const std::string& path, const std::optional<FileStamp>& folder) {
  const ForkGate::Pass pass;
  const std::scoped_lock lock(mutex_);
  if (folder && folder == folder_) return found_;
  folder_ = folder;
  const std::filesystem::path parent = std::filesystem::path(path).parent_path();
  if (const CPLStringList& listed = names_in(parent, folder); !listed.empty())
    return found_ = sidecars_among(listed.List(), path);
  CPLStringList names;
  for (auto& [beginning, ending] : beginnings_and_endings(path)) {
    for (const std::string& name : {beginning + CPLString(ending).tolower(), beginning + CPLString(ending).toupper()}) {
      if (access((parent / name).c_str(), F_OK) == 0) names.AddString(name.c_str());
    }
  }
  return found_ = sidecars_among(names.List(), path);
}

}  // namespace rcache
