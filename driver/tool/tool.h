#pragma once

#include <cpl_json.h>
#include <gdal_priv.h>

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "rcache/chunk_grid.h"
#include "wording.h"

// The subcommands of `rcache`, and what they share. One that cannot start throws std::exception.

namespace rcache {

// What a subcommand found, for programs and for people.
struct Outcome {
  CPLJSONObject json;
  std::string text;
  bool failed = false;
};

struct WarmOptions {
  std::vector<std::string> files;
  std::vector<std::string> bands;  // numbers and ranges; none for all
  std::vector<double> box;         // west, south, east, north; none for everything
  std::string crs;                 // of the box; empty for each raster's own
  bool progress = true;
};

Outcome explain(const std::vector<std::string>& files);
Outcome warm(const WarmOptions& options);
Outcome store_info();
// An empty size stands for the store's limit.
Outcome store_trim(const std::string& size);
Outcome doctor();
// Runs the command without and with the plugin.
Outcome try_command(const std::vector<std::string>& command);

// Registers GDAL's drivers, and the plugin that was installed with this program.
void register_drivers();
// Through the cache.
GDALDatasetUniquePtr open_raster(const std::string& name);

struct Raster {
  std::string name;
  std::vector<std::string> bands;  // as in WarmOptions
  std::string mosaic_crs;          // of the VRT or tile index that it has been found in
};
// The file itself if it has bands, else its subdatasets. A VRT or tile index stands for the sources of those bands.
std::vector<Raster> rasters_in(const Raster& file);
// Throws std::runtime_error for one that the raster lacks.
std::set<int> band_numbers(const std::vector<std::string>& items, int count);

// An item of the RCACHE domain. Empty if there is none.
std::string cache_item(GDALMajorObject& object, const char* name);
// A counter of the process.
std::int64_t statistic(const char* name);
// The real chunks behind a band. None if it is not cached.
std::optional<ChunkGrid> chunks_of(GDALRasterBand& band);
// The store's folder, which must be set.
std::string required_store();

// The file of the plugin that was installed with this program.
std::filesystem::path plugin_file();
// Values for the variables of those names with which GDAL loads it.
std::string gdal_driver_path_with_plugin();
std::string gdal_skip_without_plugin();

// A part of a raster, with its edges as fractions of the width and the height.
struct Share {
  double left = 0;
  double top = 0;
  double right = 1;
  double bottom = 1;
};

// The parts that a box covers: none, one, or more where it crosses the antimeridian. `box` is west, south, east and
// north in `crs`, or in the raster's own if that is empty. Throws std::runtime_error if it cannot be placed.
std::vector<Share> shares_within(GDALDataset& raster, const std::vector<double>& box, const std::string& crs);

}  // namespace rcache
