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

void add_memory(const ChunkGrid& grid, CPLJSONObject& json, std::ostream& text) {
  const auto size = static_cast<double>(grid.element_size());
  const auto depth = static_cast<double>(grid.chunk_box().layers.count);
  const auto window = [&](std::int64_t rows, std::int64_t columns) {
    return size * reach(grid.rows(), rows) * reach(grid.columns(), columns);
  };
  CPLJSONObject memory;
  text << "  Memory so that each chunk is decoded once, reading\n";
  for (const auto& [key, label, bytes] :
       {std::tuple("map", "by map:        ", depth * window(grid.rows().size, grid.columns().size)),
        std::tuple("time_series", "by time series:", static_cast<double>(grid.layer_count()) * window(1, 1)),
        std::tuple("tile", "by 256 px tile:", depth * window(kTileSide, kTileSide))}) {
    memory.Add(key, static_cast<GInt64>(std::min(bytes, 0x1p62)));
    text << "    " << label << ' ' << in_mebibytes(bytes) << '\n';
  }
  json.Add("memory_bytes", memory);
}

CPLJSONArray as_array(const Extents& extents) {
  CPLJSONArray array;
  for (const std::int64_t extent : extents) array.Add(static_cast<GInt64>(extent));
  return array;
}

void describe(const std::string& name, CPLJSONObject& json, std::ostream& text) {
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
  text << "  Chunks: " << cache_item(band, "SHAPE") << " in " << grid->chunk_count() << " of "
       << cache_item(band, "CHUNK_SHAPE") << "\n  Codec:  " << cache_item(band, "CODEC") << "\n  Read:   "
       << (method == "DIRECT" ? "decoded by the plugin, in parallel" : "through GDAL (" + reason + ')')
       << (shared ? "\n" : "; kept for one handle only\n");
  add_memory(*grid, json, text);
}

}  // namespace

Outcome explain(const std::string& file) {
  register_drivers();
  Outcome outcome;
  CPLJSONArray variables;
  std::ostringstream text;
  for (const std::string& name : rasters_in(file)) {
    CPLJSONObject json;
    json.Add("name", as_utf8(name));
    text << name << '\n';
    try {
      describe(name, json, text);
    } catch (const std::runtime_error& error) {
      json.Add("error", as_utf8(error.what()));
      text << "  Error: " << error.what() << '\n';
      outcome.failed = true;
    }
    variables.Add(json);
  }
  outcome.json.Add("variables", variables);
  outcome.text = text.str();
  return outcome;
}

}  // namespace rcache
