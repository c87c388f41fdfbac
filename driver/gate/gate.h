#pragma once

#include <gdal_priv.h>

#include "met_files.h"
#include "registry.h"

// The RCACHE driver as GDAL sees it: it tells which opens are worth taking. It links to no GDAL, and calls the one that
// it is given, which must be of the minor version that it was compiled for.

namespace rcache {

constexpr const char* kPrefix = "RCACHE:";

inline bool is_explicit(const GDALOpenInfo& info) { return STARTS_WITH_CI(info.pszFilename, kPrefix); }

constexpr const char* kNotWrapped = "the plugin does not wrap this format";

struct Engine {
  // `likely` is the wrapped driver that recognises the file. It is none if the name has the prefix.
  GDALDataset* (*open)(GDALOpenInfo& info, GDALDriver* likely, const Meeting& meeting);
  // For when RCACHE_REPORT is set: tells of a file that is passed over, or without a name of the start.
  void (*report)(const char* name, const char* reason);
  // Shows an internal open of a file, before any driver takes that file.
  void (*look_at)(GDALOpenInfo& info);
  void (*unload)();
};

// `gdal` is a handle for dlsym().
void register_driver(void* gdal, const Engine& functions);

}  // namespace rcache

// The function of that name in a library.
#define RCACHE_FIND(library, function) reinterpret_cast<decltype(&(function))>(dlsym(library, #function))

// What the engine exports beside the C API.
extern "C" {
[[gnu::visibility("default")]] GDALDataset* rcache_engine_open(GDALOpenInfo& info, GDALDriver* likely,
                                                               const rcache::Meeting& meeting);
[[gnu::visibility("default")]] void rcache_engine_report(const char* name, const char* reason);
[[gnu::visibility("default")]] void rcache_engine_look_at(GDALOpenInfo& info);
[[gnu::visibility("default")]] void rcache_engine_unload();
// For a front that was compiled for another GDAL.
[[gnu::visibility("default")]] void rcache_engine_register(void* gdal);
}
