#include <cpl_spawn.h>

#include <array>
#include <filesystem>

#include "json_text.h"
#include "options.h"
#include "rcache.h"
#include "rcache/store_folder.h"
#include "setting_names.h"
#include "settings.h"
#include "tool.h"

namespace rcache {
namespace {

struct Problem {
  std::string cause;
  std::string fix;  // a line for a POSIX shell, or else a sentence
};

std::string for_shell(const std::string& text) { return '\'' + CPLString(text).replaceAll("'", "'\\''") + '\''; }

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
  if (CPLStringList(CSLTokenizeString2(option("GDAL_SKIP"), ", ", 0)).FindString("RCACHE") >= 0)
    return {"GDAL_SKIP turns it off.", "export GDAL_SKIP=" + for_shell(gdal_skip_without_plugin())};
  const std::string folder = plugin_file().parent_path();
  const std::string path = option("GDAL_DRIVER_PATH");
  const std::string fix = "export GDAL_DRIVER_PATH=" + for_shell(gdal_driver_path_with_plugin());
  if (!complaints.empty()) return {"GDAL finds a copy that it cannot load: " + complaints, fix};
  return {(path.empty() ? "GDAL_DRIVER_PATH is not set, and GDAL does not look in " : "GDAL_DRIVER_PATH lacks ") +
              folder + '.',
          fix};
}

// GDAL's configuration file wins over the environment.
std::string origin_of(const char* name) {
  if (option(name).empty()) return "default";
  return CPLStringList(CPLGetConfigOptions()).FindName(name) >= 0 ? "GDAL's configuration file" : "environment";
}

std::string way_to_unset(const std::string& name) {
  return origin_of(name.c_str()) == "environment" ? "unset " + name
                                                  : "Remove " + name + " from GDAL's configuration file.";
}

// In the order of kSettingNames. As they were typed, if one is not valid.
std::array<std::string, kSettingNames.size()> effective_values() {
  std::array<std::string, kSettingNames.size()> values;
  std::ranges::transform(kSettingNames, values.begin(), option);
  try {
    const Settings settings = Settings::read();
    const auto size = [](std::int64_t bytes) { return in_mebibytes(static_cast<double>(bytes)); };
    const auto or_else = [](const std::string& text, const char* usual) { return text.empty() ? usual : text; };
    values = {settings.memory_limit ? size(*settings.memory_limit)
                                    : size(GDALGetCacheMax64()) + ", shared with GDAL_CACHEMAX",
              size(settings.dispose_threshold),
              std::to_string(settings.threads),
              or_else(settings.store, "none"),
              size(settings.store_limit),
              settings.drivers.empty() ? "all" : option("RCACHE_DRIVERS").c_str(),
              settings.direct_decode ? "YES" : "NO",
              or_else(option(kAccessorOption), "none"),
              or_else(settings.report, "none"),
              or_else(settings.trace, "none")};
  } catch (const std::invalid_argument&) {
    return values;  // it is among the problems
  }
  return values;
}

void add_settings(Outcome& outcome) {
  const auto values = effective_values();
  CPLJSONArray list;
  outcome.text += "Settings:\n";
  for (std::size_t number = 0; number < values.size(); ++number) {
    const std::string name = kSettingNames[number];
    std::string origin = origin_of(name.c_str());
    const char* const follows = name == "RCACHE_THREADS"        ? "GDAL_NUM_THREADS"
                                : name == "RCACHE_MEMORY_LIMIT" ? "GDAL_CACHEMAX"
                                                                : "";
    if (origin == "default" && !option(follows).empty()) origin = follows + (", " + origin_of(follows));
    CPLJSONObject json;
    json.Add("name", name);
    json.Add("value", as_utf8(values[number]));
    json.Add("origin", origin);
    list.Add(json);
    outcome.text += std::format("  {:25} {} ({})\n", name, values[number], origin);
  }
  outcome.json.Add("settings", list);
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
    problems.push_back({complaints, way_to_unset(complaints.substr(0, complaints.find('=')))});
  } else if (const std::string store = store_option(); std::filesystem::exists(store)) {
    try {
      const StoreFolder folder(store);
    } catch (const std::runtime_error& error) {
      problems.push_back(
          {std::string("The store is not used: ") + error.what() + '.', "export RCACHE_STORE=\"$HOME/.cache/rcache\""});
    }
  }
  for (const UnknownSetting& setting : unknown_settings()) {
    const bool is_a_variable = origin_of(setting.name.c_str()) != "GDAL's configuration file";
    problems.push_back({setting.complaint(), is_a_variable
                                                 ? "unset " + for_shell(setting.name) + "; export " + setting.nearest +
                                                       '=' + for_shell(option(setting.name.c_str()))
                                                 : "Correct the name in GDAL's configuration file."});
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
  add_settings(outcome);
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
