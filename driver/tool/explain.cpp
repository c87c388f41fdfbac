#include <functional>
#include <sstream>

#include "json_text.h"
#include "tool.h"

namespace rcache {
namespace {

constexpr std::int64_t kTileSide = 256;

// The most that a stretch of this length can touch, in whole chunks.
double reach(const GridAxis& axis, std::int64_t length) {
  return static_cast<double>(std::min(axis.size, (divide_up(length - 1, axis.step) + 1) * axis.step));
}

void add_memory(const ChunkGrid& grid, double budget, CPLJSONObject& json, std::ostream& text) {
  const auto size = static_cast<double>(grid.element_size());
  const auto depth = static_cast<double>(grid.chunk_box().layers.count);
  const auto window = [&](std::int64_t rows, std::int64_t columns) {
    return size * reach(grid.rows(), rows) * reach(grid.columns(), columns);
  };
  CPLJSONObject memory;
  std::string too_large;
  double most = 0;
  text << "  Memory so that each chunk is decoded once, reading\n";
  for (const auto& [key, way, bytes] :
       {std::tuple("map", "by map", depth * window(grid.rows().size, grid.columns().size)),
        std::tuple("time_series", "by time series", static_cast<double>(grid.layer_count()) * window(1, 1)),
        std::tuple("tile", "by 256 px tile", depth * window(kTileSide, kTileSide))}) {
    memory.Add(key, static_cast<GInt64>(std::min(bytes, 0x1p62)));
    text << CPLSPrintf("    %-16s", (std::string(way) + ':').c_str()) << in_mebibytes(bytes) << '\n';
    if (bytes > budget) too_large += (too_large.empty() ? "" : " or ") + std::string(way);
    most = std::max(most, bytes);
  }
  json.Add("memory_bytes", memory);
  json.Add("fits_the_budget", too_large.empty());
  text << "  The budget of " << in_mebibytes(budget)
       << (too_large.empty()
               ? " is enough for all three.\n"
               : " is too small for reading " + too_large + ", so some chunks would be decoded again.\n  " +
                     limit_for(most) + " is enough for all three.\n");
}

CPLJSONArray as_array(const Extents& extents) {
  CPLJSONArray array;
  for (const std::int64_t extent : extents) array.Add(static_cast<GInt64>(extent));
  return array;
}

void describe(const std::string& name, double budget, CPLJSONObject& json, std::ostream& text) {
  const GDALDatasetUniquePtr dataset = open_raster(name);
  if (dataset->GetRasterCount() == 0) throw std::runtime_error("it has no bands");
  GDALRasterBand& band = *dataset->GetRasterBand(1);
  const std::optional<ChunkGrid> grid = chunks_of(band);
  const char* const type = GDALGetDataTypeName(band.GetRasterDataType());
  const std::string method = cache_item(band, "READ_METHOD");
  const std::string reason = method.empty() ? "the plugin does not wrap this format" : cache_item(band, "READ_REASON");
  json.Add("driver", dataset->GetDriverName());
  json.Add("type", type);
  json.Add("cached", grid.has_value());
  json.Add("read_method", method.empty() ? "SOURCE_DRIVER" : method);
  json.Add("read_reason", as_utf8(reason));
  text << "  Format: " << dataset->GetDriverName() << ", " << type << '\n';
  if (!grid) {
    text << "  Not cached: " << reason << '\n';
    return;
  }
  const bool shared = cache_item(band, "SHARED") == "YES";
  json.Add("shared", shared);
  json.Add("shape", as_array(grid->descriptor().shape));
  json.Add("chunk_shape", as_array(grid->descriptor().chunk_shape));
  json.Add("codec", as_utf8(cache_item(band, "CODEC")));
  text << "  Chunks: " << grid->chunk_count() << ", each of " << cache_item(band, "CHUNK_SHAPE")
       << " values, in an array of " << cache_item(band, "SHAPE") << "\n  Codec:  " << cache_item(band, "CODEC")
       << "\n  Read:   "
       << (method == "DIRECT" ? "decoded by the plugin, in parallel" : "through GDAL (" + reason + ')')
       << (shared ? "\n" : "; kept for one handle only\n");
  add_memory(*grid, budget, json, text);
}

}  // namespace

Outcome explain(const std::vector<std::string>& files) {
  register_drivers();
  const std::int64_t budget = statistic("MEMORY_LIMIT");
  Outcome outcome;
  CPLJSONArray variables;
  std::ostringstream text;
  const auto add = [&](const std::string& name, const std::function<void(CPLJSONObject&)>& fill) {
    CPLJSONObject json;
    json.Add("name", as_utf8(name));
    text << name << '\n';
    try {
      fill(json);
    } catch (const std::runtime_error& error) {
      json.Add("error", as_utf8(error.what()));
      text << "  Error: " << error.what() << '\n';
      outcome.failed = true;
    }
    variables.Add(json);
  };
  for (const std::string& file : files) {
    try {
      for (const Raster& raster : rasters_in({file}))
        add(raster.name, [&](CPLJSONObject& json) { describe(raster.name, static_cast<double>(budget), json, text); });
    } catch (const std::runtime_error&) {
      if (files.size() == 1) throw;
      add(file, [](CPLJSONObject& /*json*/) { throw; });
    }
  }
  outcome.json.Add("budget_bytes", static_cast<GInt64>(budget));
  outcome.json.Add("variables", variables);
  outcome.text = text.str();
  return outcome;
}

}  // namespace rcache
