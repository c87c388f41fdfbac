#include "sidecars.h"

#include <cpl_string.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <vector>

#include "rcache/fork_gate.h"

namespace rcache {
namespace {

// In a larger folder, GDAL too tries each name in two cases.
constexpr int kMostSiblings = 1000;

// Sidecars add an ending to the file's name, or replace its own. A world file's is made from the file's.
std::vector<std::pair<std::string, CPLString>> beginnings_and_endings(const std::filesystem::path& path) {
  std::vector<std::pair<std::string, CPLString>> names;
  for (const char* const ending : {".aux.xml", ".aux", ".idx", ".msk", ".ovr", ".xml", "-journal", "-wal"})
    names.emplace_back(path.filename(), ending);
  for (const char* const ending : {".aux", ".clr", ".j2w", ".jpw", ".prj", ".rrd", ".tab", ".wld", ".xml"})
    names.emplace_back(path.stem(), ending);
  if (const std::string own = path.extension(); own.size() > 2) {
    names.emplace_back(path.stem(), own + 'w');
    names.emplace_back(path.stem(), own.substr(0, 2) + own.back() + 'w');
  }
  return names;
}

}  // namespace

bool lists_a_sidecar(const char* const* names, const std::string& path) {
  const std::string stem = std::filesystem::path(path).stem();
  const auto sidecars = beginnings_and_endings(path);
  return std::any_of(names, names + CSLCount(names), [&](const char* name) {
    return STARTS_WITH_CI(name, stem.c_str()) && std::ranges::any_of(sidecars, [name](const auto& sidecar) {
             return EQUAL(name, (sidecar.first + sidecar.second).c_str());
           });
  });
}

bool SidecarSearch::finds_any(const std::string& path, const std::optional<FileStamp>& folder) {
  const ForkGate::Pass pass;
  const std::scoped_lock lock(mutex_);
  if (folder && folder == folder_) return has_found_;
  folder_ = folder;
  const std::filesystem::path parent = std::filesystem::path(path).parent_path();
  if (!folder_is_large_) {
    const CPLStringList names(VSIReadDirEx(parent.c_str(), kMostSiblings));
    folder_is_large_ = names.empty() || names.size() > kMostSiblings;
    if (!folder_is_large_) return has_found_ = lists_a_sidecar(names.List(), path);
  }
  return has_found_ = std::ranges::any_of(beginnings_and_endings(path), [&](const auto& sidecar) {
           const auto exists = [&](const std::string& ending) {
             return access((parent / (sidecar.first + ending)).c_str(), F_OK) == 0;
           };
           return exists(CPLString(sidecar.second).tolower()) || exists(CPLString(sidecar.second).toupper());
         });
}

}  // namespace rcache
