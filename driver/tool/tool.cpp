#include "tool.h"

#include <stdexcept>

#include "gdal_versions.h"
#include "options.h"

extern "C" void GDALRegister_RCACHE();  // NOLINT(readability-identifier-naming): GDAL's name for it

namespace rcache {
namespace {

Extents extents_of(const std::string& text) {
  const CPLStringList numbers(CSLTokenizeString2(text.c_str(), "x", 0));
  Extents extents;
  for (int i = 0; i < numbers.size(); ++i) extents.push_back(CPLAtoGIntBig(numbers[i]));
  return extents;
}

}  // namespace

void register_drivers() {
  GDALRegister_RCACHE();
  GDALAllRegister();
  GDALRegister_RCACHE();  // in case GDAL_SKIP has removed it
}

GDALDatasetUniquePtr open_raster(const std::string& name) {
  CPLErrorReset();
  const CPLErrorHandlerPusher quiet(CPLQuietErrorHandler);
  GDALDatasetUniquePtr dataset(GDALDataset::Open(("RCACHE:" + name).c_str(), GDAL_OF_RASTER | GDAL_OF_VERBOSE_ERROR));
  if (!dataset) throw std::runtime_error(CPLGetLastErrorMsg());
  return dataset;
}

std::vector<std::string> rasters_in(const std::string& file) {
  const GDALDatasetUniquePtr dataset = open_raster(file);
  if (dataset->GetRasterCount() > 0) return {file};
  std::vector<std::string> names;
  for (const char* const* item = dataset->GetMetadata("SUBDATASETS"); item != nullptr && *item != nullptr; ++item) {
    const std::string_view text = *item;
    if (text.substr(0, text.find('=')).ends_with("_NAME")) names.emplace_back(text.substr(text.find('=') + 1));
  }
  if (names.empty()) throw std::runtime_error("it holds no raster");
  return names;
}

std::string cache_item(GDALMajorObject& object, const char* name) {
  const char* const value = object.GetMetadataItem(name, "RCACHE");
  return value == nullptr ? "" : value;
}

std::optional<ChunkGrid> chunks_of(GDALRasterBand& band) {
  const std::optional<ElementType> type = element_type_of(band.GetRasterDataType());
  if (!type || cache_item(band, "CACHED") != "YES") return std::nullopt;
  return ChunkGrid({{}, *type, extents_of(cache_item(band, "SHAPE")), extents_of(cache_item(band, "CHUNK_SHAPE"))});
}

std::string required_store() {
  std::string folder = store_option();
  if (folder.empty()) throw std::runtime_error("no store is set. Give --store FOLDER, or set RCACHE_STORE.");
  return folder;
}

std::string in_mebibytes(double bytes) { return CPLSPrintf("%.2f MiB", bytes / (1 << 20)); }

}  // namespace rcache
