#include "gate.h"

#include <dlfcn.h>

#include <algorithm>

#include "gdal_versions.h"
#include "registry.h"
#include "settings.h"
#include "virtual_path.h"

namespace rcache {
namespace {

decltype(&GDALGetDriverByName) driver_named = nullptr;
decltype(&CPLGetConfigOption) option_named = nullptr;
OpenFunction take = nullptr;
void (*shut_down)() = nullptr;

// Of a path, or of the path in a subdataset's name.
Place place_named_in(std::string_view name) {
  const std::size_t inner = std::min(name.find(":/vsi"), name.find("\"/vsi"));
  return place_of(name.starts_with("/vsi") || inner > name.size() ? name : name.substr(inner + 1));
}

// The engine alone knows what they mean, and whether they are valid.
bool has_settings(const GDALOpenInfo& info) {
  const auto is_set = [](const char* name) { return option_named(name, nullptr) != nullptr; };
  return info.papszOpenOptions != nullptr || std::ranges::any_of(kOptionNames, is_set);
}

// GDAL opens these on its own behalf, or reads them from where no change would show.
bool is_left_alone(std::string_view name) {
  constexpr std::array kSidecars = {".ovr", ".msk", ".aux", ".rrd", ".tmp"};
  const auto ends_in = [&](const char* ending) { return name.size() > 4 && EQUAL(&name[name.size() - 4], ending); };
  const bool is_url = name.find("://") < name.find_first_of("\"/.") + 1;
  return place_named_in(name) == Place::kElsewhere || is_url || name.starts_with("JPEG_SUBFILE:") ||
         std::ranges::any_of(kSidecars, ends_in);
}

// Never TRUE for a plain name: GDALIdentifyDriver must go on naming the source's driver.
int identify(GDALOpenInfo* info) {
  if (is_explicit(*info)) return GDAL_IDENTIFY_UNKNOWN;
  const bool wanted = info->eAccess == GA_ReadOnly && (info->nOpenFlags & GDAL_OF_RASTER) != 0 &&
                      (info->nOpenFlags & (GDAL_OF_INTERNAL | GDAL_OF_MULTIDIM_RASTER)) == 0 &&
                      (info->nOpenFlags & kFromGdalOpen) == kFromGdalOpen;
  return wanted && !is_left_alone(info->pszFilename) ? GDAL_IDENTIFY_UNKNOWN : GDAL_IDENTIFY_FALSE;
}

GDALDataset* open(GDALOpenInfo* info) {
  if (is_explicit(*info)) return take(*info, nullptr, {});
  if (identify(info) == GDAL_IDENTIFY_FALSE) return nullptr;
  for (const auto& [name, other_name, stake] : kWrappedDrivers) {
    auto* const driver = static_cast<GDALDriver*>(driver_named(name));
    if (driver == nullptr || driver->pfnIdentify == nullptr || driver->pfnIdentify(info) == FALSE) continue;
    const bool on_disk = place_named_in(info->pszFilename) == Place::kDisk;
    const Meeting meeting = on_disk ? meet(info->pszFilename, stake) : Meeting();
    return meeting.is_worth_taking || has_settings(*info) ? take(*info, driver, meeting) : nullptr;
  }
  return nullptr;
}

}  // namespace

void register_driver(void* gdal, OpenFunction open_function, void (*unload)()) {
  driver_named = RCACHE_FIND(gdal, GDALGetDriverByName);
  if (driver_named(kDriver) != nullptr) return;
  option_named = RCACHE_FIND(gdal, CPLGetConfigOption);
  take = open_function;
  shut_down = unload;
  auto* const driver = static_cast<GDALDriver*>(RCACHE_FIND(gdal, GDALCreateDriver)());
  driver->SetDescription(kDriver);
  driver->SetMetadataItem(GDAL_DCAP_RASTER, "YES");
  driver->SetMetadataItem(GDAL_DMD_LONGNAME, "Shared cache of decoded chunks");
  driver->SetMetadataItem(GDAL_DMD_CONNECTION_PREFIX, kPrefix.data());
  driver->pfnIdentify = identify;
  driver->pfnOpen = open;
  driver->pfnUnloadDriver = [](GDALDriver* /*driver*/) { shut_down(); };
  RCACHE_FIND(gdal, GDALRegisterDriver)(driver);
}

}  // namespace rcache
