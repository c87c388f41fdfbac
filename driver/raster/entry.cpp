// Where the opens arrive that the gate has let through.

#include <cstring>
#include <filesystem>

#include "cached_dataset.h"
#include "gate.h"
#include "meter.h"
#include "routing.h"
#include "setting_names.h"
#include "summary.h"

namespace rcache {
namespace {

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

OpenRequest request_for(const GDALOpenInfo& info) {
  OpenRequest request{info.pszFilename + (is_explicit(info) ? std::strlen(kPrefix) : 0),
                      static_cast<unsigned>(info.nOpenFlags),
                      {},
                      CPLStringList(CSLDuplicate(info.papszOpenOptions)),
                      CSLFetchNameValueDef(info.papszOpenOptions, kAccessorOption, ""),
                      is_explicit(info)};
  request.options.SetNameValue(kAccessorOption, nullptr);
  for (const char* const* name = info.papszAllowedDrivers; name != nullptr && *name != nullptr; ++name) {
    if (!EQUAL(*name, kDriver)) request.drivers.AddString(*name);
  }
  return request;
}

void warn_of_unknown_settings() {
  static std::atomic<bool> has_warned = false;
  if (has_warned) return;
  const std::vector<UnknownSetting> unknown = unknown_settings();
  if (unknown.empty() || has_warned.exchange(true)) return;
  for (const UnknownSetting& setting : unknown) CPLError(CE_Warning, CPLE_None, "%s", setting.complaint().c_str());
}

GDALDataset* pass_over(const GDALOpenInfo& info, const char* reason) {
  report_passed_over(info.pszFilename, reason);
  return nullptr;
}

GDALDataset* open(GDALOpenInfo* info, GDALDriver* likely, const Meeting& meeting) {
  const bool asked_for = likely == nullptr;
  if (asked_for && info->eAccess != GA_ReadOnly) {
    CPLError(CE_Failure, CPLE_NotSupported, "RCACHE: only opens rasters for reading. Leave out the prefix.");
    return nullptr;
  }
  try {
    const Format* const format = asked_for ? nullptr : find_format(likely->GetDescription());
    if (!asked_for && OpenRequest::in_progress()) return nullptr;
    warn_of_unknown_settings();
    if (!asked_for && !knows_every_option(*likely, info->papszOpenOptions))
      return pass_over(*info, "its driver does not list one of the open options");
    if (!asked_for && !can_be_opened_again(*info)) return pass_over(*info, "it is not a regular file");
    Settings settings = Settings::read();
    if (asked_for) settings.drivers.clear();
    if (!asked_for && !settings.allows(likely->GetDescription()))
      return pass_over(*info, "RCACHE_DRIVERS leaves its format out");
    OpenRequest request = request_for(*info);
    request.meeting = meeting;
    if (!meeting.is_worth_taking && !request.keeps_everything()) return pass_over(*info, kNothingToGainYet);
    std::unique_ptr<GDALDataset> dataset =
        CachedDataset::open(std::move(request), format, settings, asked_for ? nullptr : info);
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

std::atomic<bool> gdal_was_torn_down = false;

// No worker may be inside GDAL or a codec while those are torn down.
void shut_down() { CacheManager::instance().stop_threads(); }

}  // namespace
}  // namespace rcache

GDALDataset* rcache_engine_open(GDALOpenInfo& info, GDALDriver* likely, const rcache::Meeting& meeting) {
  [[maybe_unused]] static const int once = std::atexit(rcache::shut_down);
  // The lock of the block cache goes with the driver manager, and GDAL 3.6 then works without it, on any number of
  // threads, until this call makes it again.
  if (rcache::gdal_was_torn_down && rcache::gdal_was_torn_down.exchange(false))
    GDALRasterBlock::FlushCacheBlock(/*bDirtyBlocksOnly=*/TRUE);
  return rcache::open(&info, likely, meeting);
}

void rcache_engine_look_at(GDALOpenInfo& info) { rcache::OpenRequest::show(info); }

void rcache_engine_unload() {
  rcache::shut_down();
  rcache::CacheManager::instance().clear();
  rcache::gdal_was_torn_down = true;
}

void rcache_engine_report(const char* name, const char* reason) {
  if (name == nullptr) {
    rcache::Report::asked_for();
  } else if (!rcache::OpenRequest::in_progress()) {
    rcache::report_passed_over(name, reason);
  }
}

void rcache_engine_register(void* gdal) {
  rcache::register_driver(gdal,
                          {rcache_engine_open, rcache_engine_report, rcache_engine_look_at, rcache_engine_unload});
}
