// Registers the driver, and decides which opens it takes.

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <mutex>
#include <string_view>

#include "cached_dataset.h"
#include "rcache.h"
#include "report.h"
#include "sources/formats.h"

namespace rcache {
namespace {

constexpr const char* kDriver = "RCACHE";
constexpr std::string_view kPrefix = "RCACHE:";

bool is_explicit(const GDALOpenInfo& info) { return STARTS_WITH_CI(info.pszFilename, kPrefix.data()); }

// GDAL opens these on its own behalf, or reads them from where no change would show.
bool is_left_alone(std::string_view name) {
  constexpr std::array kSidecars = {".ovr", ".msk", ".aux", ".rrd", ".tmp"};
  const std::size_t inner = std::min(name.find(":/vsi"), name.find("\"/vsi"));
  const std::string_view path = name.starts_with("/vsi") || inner > name.size() ? name : name.substr(inner + 1);
  const auto ends_in = [&](const char* ending) { return name.size() > 4 && EQUAL(&name[name.size() - 4], ending); };
  const bool is_url = name.find("://") < name.find_first_of("\"/.") + 1;
  return place_of(path) == Place::kElsewhere || is_url || name.starts_with("JPEG_SUBFILE:") ||
         std::ranges::any_of(kSidecars, ends_in);
}

// What GDAL has read of a pipe would be missing when it is opened again.
bool can_be_opened_again(const GDALOpenInfo& info) {
  std::error_code error;
  return info.fpL == nullptr || place_of(info.pszFilename) != Place::kDisk ||
         std::filesystem::is_regular_file(info.pszFilename, error);
}

// The wrapper cannot tell which options were marked as optional with "@", so it could not warn as GDAL does.
bool knows_every_option(GDALDriver& driver, CSLConstList options) {
  for (; options != nullptr && *options != nullptr; ++options) {
    const std::string name(*options, std::strcspn(*options, "=:"));
    if (EQUAL(name.c_str(), kAccessorOption) || EQUAL(name.c_str(), "OVERVIEW_LEVEL")) continue;
    const char* const known = driver.GetMetadataItem(GDAL_DMD_OPENOPTIONLIST);
    if (known == nullptr ||
        CPLString(known).replaceAll('"', '\'').ifind(("'" + name + "'").c_str()) == std::string::npos) {
      return false;
    }
  }
  return true;
}

// The wrapped format whose driver recognises the file, if any.
const Format* likely_format(GDALOpenInfo& info) {
  for (const Format& format : formats()) {
    GDALDriver* const driver = GetGDALDriverManager()->GetDriverByName(format.driver);
    if (driver == nullptr || driver->pfnIdentify == nullptr || driver->pfnIdentify(&info) == FALSE) continue;
    return knows_every_option(*driver, info.papszOpenOptions) ? &format : nullptr;
  }
  return nullptr;
}

// Never TRUE for a plain name: GDALIdentifyDriver must go on naming the source's driver.
int identify(GDALOpenInfo* info) {
  if (is_explicit(*info)) return GDAL_IDENTIFY_UNKNOWN;
  const bool wanted = info->eAccess == GA_ReadOnly && (info->nOpenFlags & GDAL_OF_RASTER) != 0 &&
                      (info->nOpenFlags & (GDAL_OF_INTERNAL | GDAL_OF_MULTIDIM_RASTER)) == 0 &&
                      (info->nOpenFlags & kFromGdalOpen) == kFromGdalOpen && !OpenRequest::in_progress();
  return wanted && !is_left_alone(info->pszFilename) ? GDAL_IDENTIFY_UNKNOWN : GDAL_IDENTIFY_FALSE;
}

OpenRequest request_for(const GDALOpenInfo& info) {
  OpenRequest request{info.pszFilename + (is_explicit(info) ? kPrefix.size() : 0),
                      static_cast<unsigned>(info.nOpenFlags),
                      {},
                      CPLStringList(CSLDuplicate(info.papszOpenOptions)),
                      CSLFetchNameValueDef(info.papszOpenOptions, kAccessorOption, "")};
  request.options.SetNameValue(kAccessorOption, nullptr);
  for (const char* const* name = info.papszAllowedDrivers; name != nullptr && *name != nullptr; ++name) {
    if (!EQUAL(*name, kDriver)) request.drivers.AddString(*name);
  }
  return request;
}

GDALDataset* open(GDALOpenInfo* info) {
  if (identify(info) == GDAL_IDENTIFY_FALSE) return nullptr;
  const bool asked_for = is_explicit(*info);
  if (asked_for && (info->eAccess != GA_ReadOnly || (info->nOpenFlags & GDAL_OF_MULTIDIM_RASTER) != 0)) {
    CPLError(CE_Failure, CPLE_NotSupported, "RCACHE: only opens rasters for reading. Leave out the prefix.");
    return nullptr;
  }
  try {
    const Format* const format = asked_for ? nullptr : likely_format(*info);
    if (!asked_for && (format == nullptr || !can_be_opened_again(*info))) return nullptr;
    Settings settings = Settings::read();
    if (asked_for) settings.drivers.clear();
    if (!asked_for && !settings.allows(format->driver)) return nullptr;
    std::unique_ptr<GDALDataset> dataset =
        CachedDataset::open(request_for(*info), format, settings,
                            !asked_for && info->AreSiblingFilesLoaded() ? info->GetSiblingFiles() : nullptr);
    // GDAL finds a shared dataset by its description.
    if (dataset && asked_for && (info->nOpenFlags & GDAL_OF_SHARED) != 0) {
      dataset->GDALMajorObject::SetDescription(info->pszFilename);
    }
    return dataset.release();
  } catch (const std::exception& error) {
    CPLError(CE_Failure, CPLE_IllegalArg, "%s", error.what());
    return nullptr;
  }
}

// Asks the GDAL that is loading the plugin, which in Python need not be the one that the plugin's own calls reach.
// A mismatch is a warning: GDAL_CHECK_VERSION's error would end a program that turns errors into exceptions.
bool suits_the_gdal_at(const void* address) {
  Dl_info caller{};
  void* const library = dladdr(address, &caller) != 0 ? dlopen(caller.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  const auto version_info = reinterpret_cast<decltype(&GDALVersionInfo)>(dlsym(library, "GDALVersionInfo"));
  const auto raise = reinterpret_cast<decltype(&CPLError)>(dlsym(library, "CPLError"));
  if (library != nullptr) dlclose(library);
  if (version_info == nullptr || raise == nullptr) return true;  // a program that links to the plugin
  constexpr int kMinorVersion = GDAL_COMPUTE_VERSION(0, 1, 0);
  if (std::atoi(version_info("VERSION_NUM")) / kMinorVersion == GDAL_VERSION_NUM / kMinorVersion) return true;
  raise(CE_Warning, CPLE_AppDefined, "RCACHE is off: it was built for GDAL %d.%d, and this is GDAL %s.",
        GDAL_VERSION_MAJOR, GDAL_VERSION_MINOR, version_info("RELEASE_NAME"));
  return false;
}

// No worker may be inside GDAL or a codec while those are torn down.
void shut_down() {
  CacheManager::instance().stop_threads();
  write_report();
}

}  // namespace
}  // namespace rcache

// NOLINTNEXTLINE(readability-identifier-naming): GDAL derives the name from the file's.
extern "C" RCACHE_API void GDALRegister_RCACHE() {
  if (!rcache::suits_the_gdal_at(__builtin_return_address(0)) || GDALGetDriverByName(rcache::kDriver) != nullptr)
    return;
  auto* const driver = new GDALDriver;
  driver->SetDescription(rcache::kDriver);
  driver->SetMetadataItem(GDAL_DCAP_RASTER, "YES");
  driver->SetMetadataItem(GDAL_DMD_LONGNAME, "Shared cache of decoded chunks");
  driver->SetMetadataItem(GDAL_DMD_CONNECTION_PREFIX, rcache::kPrefix.data());
  driver->pfnIdentify = rcache::identify;
  driver->pfnOpen = rcache::open;
  driver->pfnUnloadDriver = [](GDALDriver* /*driver*/) {
    rcache::shut_down();
    rcache::CacheManager::instance().clear();
  };
  GetGDALDriverManager()->RegisterDriver(driver);
  static std::once_flag once;
  std::call_once(once, [] { std::atexit(rcache::shut_down); });
}
