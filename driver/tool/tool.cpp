#include "tool.h"

#include <dlfcn.h>

#include <stdexcept>

#include "gdal_versions.h"
#include "options.h"
#include "rcache.h"

extern "C" void GDALRegister_RCACHE();  // NOLINT(readability-identifier-naming): GDAL's name for it

namespace rcache {
namespace {

Extents extents_of(const std::string& text) {
  const CPLStringList numbers(CSLTokenizeString2(text.c_str(), "x", 0));
  Extents extents;
  for (int i = 0; i < numbers.size(); ++i) extents.push_back(CPLAtoGIntBig(numbers[i]));
  return extents;
}

std::filesystem::path library_with(const char* function) {
  Dl_info library{};
  dladdr(dlsym(RTLD_DEFAULT, function), &library);
  return std::filesystem::weakly_canonical(library.dli_fname);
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

std::string cache_item(GDALMajorObject& object, const char* name) {
  const char* const value = object.GetMetadataItem(name, "RCACHE");
  return value == nullptr ? "" : value;
}

std::int64_t statistic(const char* name) {
  std::int64_t value = 0;
  rcache_get_statistic(name, &value);
  return value;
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

std::filesystem::path plugin_file() { return library_with("rcache_clear"); }

// The variable replaces GDAL's own folder, whose drivers must stay.
std::string gdal_driver_path_with_plugin() {
  const std::string folder = plugin_file().parent_path();
  const std::string path = option("GDAL_DRIVER_PATH");
  const std::string others = path.empty() || path == "disable"
                                 ? library_with("GDALAllRegister").replace_filename("gdalplugins").string()
                                 : path;
  return folder == others ? folder : folder + ':' + others;
}

std::string gdal_skip_without_plugin() {
  const CPLString text = option("GDAL_SKIP");
  // Names may hold spaces where commas separate them.
  const CPLStringList skipped(CSLTokenizeString2(text, !text.contains(',') ? " " : ",", CSLT_STRIPLEADSPACES));
  std::string others;
  for (int i = 0; i < skipped.size(); ++i) {
    if (!EQUAL(skipped[i], "RCACHE")) others += (others.empty() ? "" : ",") + std::string(skipped[i]);
  }
  return others;
}

}  // namespace rcache
