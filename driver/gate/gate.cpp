#include "gate.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "gdal_versions.h"
#include "virtual_path.h"

namespace rcache {
namespace {

decltype(&GDALGetDriverByName) driver_named = nullptr;
std::array<char** (*)(), 2> option_lists;
decltype(&CSLDestroy) free_list = nullptr;
decltype(&CPLGetConfigOption) get_option = nullptr;
Engine engine;

// Of a path, or of the path in a subdataset's name.
Place place_named_in(std::string_view name) {
  const std::size_t inner = std::min(name.find(":/vsi"), name.find("\"/vsi"));
  return place_of(name.starts_with("/vsi") || inner > name.size() ? name : name.substr(inner + 1));
}

bool lists_a_setting(char** options) {
  for (; options != nullptr && *options != nullptr; ++options) {
    if ((**options & ~0x20) == 'R' && STARTS_WITH_CI(*options, "RCACHE_")) return true;
  }
  return false;
}

// The engine alone knows what they mean, and whether they are valid. Asking for each by name would take longer.
bool has_settings(const GDALOpenInfo& info) {
  const auto has_one = [](auto* list) {
    return lists_a_setting(std::unique_ptr<char*, decltype(free_list)>(list(), free_list).get());
  };
  return info.papszOpenOptions != nullptr || lists_a_setting(environ) || std::ranges::any_of(option_lists, has_one);
}

void report(const char* name, const char* reason) {
  if (*get_option("RCACHE_REPORT", "") != '\0') engine.report(name, reason);
}

// A VRT is not passed over: its sources are opened on their own.
bool is_a_raster_of_its_own(const GDALOpenInfo& info) {
  return (info.nOpenFlags & GDAL_OF_VECTOR) == 0 && info.nHeaderBytes > 0 &&
         std::strstr(reinterpret_cast<const char*>(info.pabyHeader), "<VRTDataset") == nullptr;
}

// GDAL opens these on its own behalf, or reads them from where no change would show.
bool is_left_alone(std::string_view name) {
  constexpr auto kSidecars = std::to_array<std::string_view>({".ovr", ".msk", ".aux", ".rrd", ".tmp", ".gmac"});
  const auto ends_in = [&](std::string_view ending) {
    return name.size() > ending.size() && EQUAL(&name[name.size() - ending.size()], ending.data());
  };
  const bool is_url = name.find("://") < name.find_first_of("\"/.") + 1;
  return place_named_in(name) == Place::kElsewhere || is_url || name.starts_with("JPEG_SUBFILE:") ||
         std::ranges::any_of(kSidecars, ends_in);
}

bool asks_for_arrays(const GDALOpenInfo& info) { return (info.nOpenFlags & GDAL_OF_MULTIDIM_RASTER) != 0; }

// Never TRUE for a plain name: GDALIdentifyDriver must go on naming the source's driver.
int identify(GDALOpenInfo* info) {
  if (is_explicit(*info)) return GDAL_IDENTIFY_UNKNOWN;
  const auto has = [info](int flags) { return (info->nOpenFlags & flags) == flags; };
  if (has(GDAL_OF_INTERNAL) && info->fpL != nullptr) engine.look_at(*info);
  // Drivers cast what they open for themselves. A multidimensional VRT does not, and it alone asks to hear errors.
  const bool for_a_program = !has(GDAL_OF_INTERNAL) || has(GDAL_OF_MULTIDIM_RASTER | GDAL_OF_VERBOSE_ERROR);
  const bool wanted = info->eAccess == GA_ReadOnly && (has(GDAL_OF_RASTER) || asks_for_arrays(*info)) &&
                      for_a_program && has(kFromGdalOpen);
  if (wanted && place_named_in(info->pszFilename) == Place::kElsewhere && is_a_raster_of_its_own(*info))
    report(info->pszFilename, "a file in memory or in a stream is cached only under the prefix RCACHE:");
  return wanted && !is_left_alone(info->pszFilename) ? GDAL_IDENTIFY_UNKNOWN : GDAL_IDENTIFY_FALSE;
}

GDALDataset* open(GDALOpenInfo* info) {
  if (is_explicit(*info)) return engine.open(*info, nullptr, {});
  if (identify(info) == GDAL_IDENTIFY_FALSE) return nullptr;
  using Drivers = std::span<const WrappedDriver>;
  for (const auto& [name, other_name, stake] : asks_for_arrays(*info) ? Drivers(kArrayDrivers) : kWrappedDrivers) {
    auto* const driver = static_cast<GDALDriver*>(driver_named(name));
    if (driver == nullptr || driver->pfnIdentify == nullptr || driver->pfnIdentify(info) == FALSE) continue;
    const bool on_disk = place_named_in(info->pszFilename) == Place::kDisk;
    Meeting meeting = on_disk ? meet(info->pszFilename, stake, (info->nOpenFlags & GDAL_OF_VECTOR) != 0) : Meeting();
    // Some drivers open more when they are the only one allowed, which they are only once the plugin has left the list.
    meeting.is_worth_taking |= info->papszAllowedDrivers != nullptr;
    return meeting.is_worth_taking || has_settings(*info) ? engine.open(*info, driver, meeting) : nullptr;
  }
  if (is_a_raster_of_its_own(*info)) report(info->pszFilename, kNotWrapped);
  return nullptr;
}

}  // namespace

void register_driver(void* gdal, const Engine& functions) {
  driver_named = RCACHE_FIND(gdal, GDALGetDriverByName);
  if (driver_named(kDriver) != nullptr) return;
  option_lists = {RCACHE_FIND(gdal, CPLGetConfigOptions), RCACHE_FIND(gdal, CPLGetThreadLocalConfigOptions)};
  free_list = RCACHE_FIND(gdal, CSLDestroy);
  get_option = RCACHE_FIND(gdal, CPLGetConfigOption);
  engine = functions;
  auto* const driver = static_cast<GDALDriver*>(RCACHE_FIND(gdal, GDALCreateDriver)());
  driver->SetDescription(kDriver);
  driver->SetMetadataItem(GDAL_DCAP_RASTER, "YES");
  driver->SetMetadataItem(GDAL_DCAP_MULTIDIM_RASTER, "YES");
  driver->SetMetadataItem(GDAL_DMD_LONGNAME, "Shared cache of decoded chunks");
  driver->SetMetadataItem(GDAL_DMD_CONNECTION_PREFIX, kPrefix);
  driver->pfnIdentify = identify;
  driver->pfnOpen = open;
  driver->pfnUnloadDriver = [](GDALDriver* /*driver*/) { engine.unload(); };
  RCACHE_FIND(gdal, GDALRegisterDriver)(driver);
  if (std::strstr(get_option("GDAL_SKIP", ""), kDriver) == nullptr) report(nullptr, nullptr);
}

}  // namespace rcache
