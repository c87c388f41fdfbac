#pragma once

#include <gdal_priv.h>

#include <functional>
#include <string>

#include "meeting.h"

namespace rcache {

// What GDALOpenEx was asked.
struct OpenRequest {
  std::string name;
  unsigned flags = 0;
  CPLStringList drivers;
  CPLStringList options;
  std::string accessor;
  bool names_the_plugin = false;
  Meeting meeting;

  // Whether the program has asked for the cache: by the prefix, or at present by an accessor or a store.
  bool keeps_everything() const;
  bool asks_for_arrays() const { return (flags & GDAL_OF_MULTIDIM_RASTER) != 0; }
  // Opens the source itself, as an internal dataset. `look` gets to see a file before its driver does.
  using Look = std::function<void(GDALOpenInfo&)>;
  GDALDatasetUniquePtr open(const char* const* siblings = nullptr, Look look = nullptr) const;
  // For the gate.
  static void show(GDALOpenInfo& info);
  // Whether this thread is inside open(), where the plugin must keep out of the way.
  static bool in_progress();
};

}  // namespace rcache
