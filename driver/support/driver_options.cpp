#include "driver_options.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

namespace rcache {
namespace {

constexpr auto kBeginnings =
    std::to_array<std::string_view>({"CONVERT_", "DISABLE_OPEN", "ESRI_", "GDAL_", "GPKG_", "GRIB_", "GTIFF_", "HDF5_",
                                     "JP2", "JPEG", "MBTILES_", "OGR_", "OSR_", "PROJ_", "SQLITE_", "TIFF_", "USE_"});
// rasterio sets the last for an open outside any Env. Only a read of a TIFF consults it.
constexpr auto kExceptions =
    std::to_array<const char*>({"GDAL_CACHEMAX", "GDAL_CURL", "GDAL_HTTP", "GDAL_MAX_", "GDAL_OVERVIEW_", "GDAL_PROXY",
                                "GDAL_RASTERIO_", "GTIFF_IMPLICIT_JPEG_OVR"});

CPLStringList present_options() {
  CPLStringList options = options_starting_with(kBeginnings);
  CPLStringList kept;
  for (int i = 0; i < options.size(); ++i) {
    const auto begins = [item = options[i]](const char* start) { return STARTS_WITH_CI(item, start); };
    if (std::ranges::none_of(kExceptions, begins)) kept.AddString(options[i]);
  }
  return kept;
}

// A variable of the environment gets a new address with each new value.
std::uint64_t present_fingerprint() {
  const std::hash<std::string_view> hash;
  std::uint64_t sum =
      hash({reinterpret_cast<const char*>(environ), sizeof *environ * static_cast<std::size_t>(CSLCount(environ))});
  for (const CPLStringList& list :
       {CPLStringList(CPLGetConfigOptions()), CPLStringList(CPLGetThreadLocalConfigOptions())}) {
    for (int i = 0; i < list.size(); ++i) sum = 31 * sum + hash(list[i]);
  }
  return sum;
}

std::string name_in(const char* item) { return {item, std::strcspn(item, "=")}; }

}  // namespace

DriverOptions::DriverOptions()
    : fingerprint_(present_fingerprint()), options_(present_options()), text_(as_text(options_)) {}

bool DriverOptions::are_in_force() {
  const std::uint64_t now = present_fingerprint();
  if (now != fingerprint_ && as_text(present_options()) != text_) return false;
  fingerprint_ = now;
  return true;
}

DriverOptions::Imposed::Imposed(const DriverOptions& then) {
  const CPLStringList now = present_options();
  for (int i = 0; i < now.size(); ++i) {
    const std::string text = name_in(now[i]);
    const char* const name = text.c_str();
    if (then.value_of(name) != nullptr) continue;
    unset_for_thread_.emplace_back(name, nullptr, false);
    const CPLStringList of_process(CPLGetConfigOptions());
    if (const char* const value = of_process.FetchNameValue(name)) {
      unset_for_process_.AddNameValue(name, value);
      CPLSetConfigOption(name, nullptr);
    }
    if (const char* const value = std::getenv(name)) {
      unset_in_environment_.AddNameValue(name, value);
      unsetenv(name);
    }
  }
  set_.emplace(then.options_);
}

DriverOptions::Imposed::~Imposed() {
  const auto restore = [](const CPLStringList& items, const auto& set) {
    for (int i = 0; i < items.size(); ++i) set(name_in(items[i]).c_str(), std::strchr(items[i], '=') + 1);
  };
  restore(unset_for_process_, CPLSetConfigOption);
  restore(unset_in_environment_, [](const char* name, const char* value) { setenv(name, value, 0); });
}

}  // namespace rcache
