#include <cpl_spawn.h>
#include <dlfcn.h>

#include <array>
#include <filesystem>

#include "json_text.h"
#include "options.h"
#include "rcache.h"
#include "rcache/store_folder.h"
#include "tool.h"

namespace rcache {
namespace {

struct Problem {
  std::string cause;
  std::string fix;  // a line for a POSIX shell, or else a sentence
};

std::string for_shell(const std::string& text) { return '\'' + CPLString(text).replaceAll("'", "'\\''") + '\''; }

std::filesystem::path library_with(const char* function) {
  Dl_info library{};
  dladdr(dlsym(RTLD_DEFAULT, function), &library);
  return std::filesystem::weakly_canonical(library.dli_fname);
}

std::filesystem::path plugin_file() { return library_with("rcache_clear"); }

// Such as "3.12", for the first gdalinfo on the PATH. Empty if there is none.
std::string version_on_path() {
  const std::array<const char*, 3> command = {"gdalinfo", "--version", nullptr};
  const CPLErrorHandlerPusher quiet(CPLQuietErrorHandler);
  VSILFILE* const printed = VSIFOpenL("/vsimem/version", "w+");
  CPLSpawn(command.data(), nullptr, printed, FALSE);
  VSIRewindL(printed);
  const CPLStringList words(CSLTokenizeString2(CPLReadLineL(printed), " .", 0));
  VSIFCloseL(printed);
  return words.size() > 2 && EQUAL(words[0], "GDAL") ? std::string(words[1]) + '.' + words[2] : "";
}

Problem why_not_loaded(const std::string& complaints) {
  CPLStringList skipped(CSLTokenizeString2(option("GDAL_SKIP"), ", ", 0));
  if (skipped.FindString("RCACHE") >= 0) {
    std::string others;
    for (int i = 0; i < skipped.size(); ++i) {
      if (!EQUAL(skipped[i], "RCACHE")) others += (others.empty() ? "" : ",") + std::string(skipped[i]);
    }
    return {"GDAL_SKIP turns it off.", "export GDAL_SKIP=" + for_shell(others)};
  }
  const std::string folder = plugin_file().parent_path();
  const std::string path = option("GDAL_DRIVER_PATH");
  // The variable replaces GDAL's own folder, whose drivers must stay.
  const std::string others = path.empty() || path == "disable"
                                 ? library_with("GDALAllRegister").replace_filename("gdalplugins").string()
                                 : path;
  const std::string fix = "export GDAL_DRIVER_PATH=" + for_shell(folder == others ? folder : folder + ':' + others);
  if (!complaints.empty()) return {"GDAL finds a copy that it cannot load: " + complaints, fix};
  return {(path.empty() ? "GDAL_DRIVER_PATH is not set, and GDAL does not look in " : "GDAL_DRIVER_PATH lacks ") +
              folder + '.',
          fix};
}

std::vector<Problem> find_problems(bool& loaded) {
  std::string complaints;
  const auto collect = [](CPLErr level, CPLErrorNum /*number*/, const char* text) {
    auto& first = *static_cast<std::string*>(CPLGetErrorHandlerUserData());
    if (level >= CE_Warning && first.empty()) first = text;
  };
  const CPLErrorHandlerPusher quiet(collect, &complaints);
  std::vector<Problem> problems;
  GDALAllRegister();
  loaded = GDALGetDriverByName("RCACHE") != nullptr;
  if (!loaded) problems.push_back(why_not_loaded(complaints));

  const std::string built_for = std::to_string(GDAL_VERSION_MAJOR) + '.' + std::to_string(GDAL_VERSION_MINOR);
  // A wheel serves only rasterio's GDAL.
  if (const std::string found = RCACHE_FOR_WHEEL ? "" : version_on_path(); !found.empty() && found != built_for) {
    loaded = false;
    problems = {{"The gdalinfo on the PATH is GDAL " + found + ", and this build is for " + built_for + '.',
                 "Install the package for that GDAL, or build with -DCMAKE_PREFIX_PATH set to its prefix."}};
  }

  if (rcache_engine_file() == nullptr) {
    loaded = false;
    return {{"Its engine is missing or cannot be loaded. " + complaints, "Install the plugin again, for this GDAL."}};
  }
  complaints.clear();
  std::int64_t ignored = 0;
  rcache_get_statistic("CHUNK_LOADS", &ignored);  // which reads the settings
  if (!complaints.empty()) {
    problems.push_back({complaints, "unset " + complaints.substr(0, complaints.find('='))});
  } else if (const std::string store = store_option(); std::filesystem::exists(store)) {
    try {
      const StoreFolder folder(store);
    } catch (const std::runtime_error& error) {
      problems.push_back(
          {std::string("The store is not used: ") + error.what() + '.', "export RCACHE_STORE=\"$HOME/.cache/rcache\""});
    }
  }
  return problems;
}

}  // namespace

Outcome doctor() {
  bool loaded = false;
  const std::vector<Problem> problems = find_problems(loaded);
  Outcome outcome;
  outcome.failed = !problems.empty();
  outcome.json.Add("gdal", GDALVersionInfo("RELEASE_NAME"));
  outcome.json.Add("plugin", as_utf8(plugin_file()));
  outcome.json.Add("loaded", loaded);
  outcome.text = loaded ? "GDAL " + std::string(GDALVersionInfo("RELEASE_NAME")) + " loads the plugin.\n"
                        : "GDAL does not load the plugin.\n";
  CPLJSONArray list;
  for (const Problem& problem : problems) {
    CPLJSONObject json;
    json.Add("cause", as_utf8(problem.cause));
    json.Add("fix", as_utf8(problem.fix));
    list.Add(json);
    outcome.text += problem.cause + " To fix that:\n  " + problem.fix + '\n';
  }
  outcome.json.Add("problems", list);
  return outcome;
}

}  // namespace rcache
