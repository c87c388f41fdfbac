// From what the user has named to the rasters that hold the chunks.

#include <cpl_minixml.h>
#include <ogrsf_frmts.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <sstream>

#include "numbers.h"
#include "tool.h"

namespace rcache {
namespace {

constexpr int kDeepestMosaic = 32;

// The bands that are needed of each source; none for all.
using Sources = std::map<std::string, std::vector<std::string>>;

bool exists(const std::string& path) {
  VSIStatBufL status;
  return VSIStatExL(path.c_str(), &status, VSI_STAT_EXISTS_FLAG) == 0;
}

// `name` is a path, or a subdataset's name with a path among its parts.
std::string beside(const std::string& mosaic, const std::string& name) {
  if (name.starts_with('/')) return name;
  const std::string folder = mosaic.substr(0, mosaic.rfind('/') + 1);
  if (!name.contains(':') || exists(folder + name)) return folder + name;
  const bool is_quoted = name.contains('"');
  const char border = is_quoted ? '"' : ':';
  for (std::size_t start = name.find(border) + 1; start != 0; start = name.find(border, start) + 1) {
    const std::string part = name.substr(start, name.find(border, start) - start);
    if (!part.empty() && !part.starts_with('/') && exists(folder + part))
      return std::string(name).insert(start, folder);
  }
  return name;
}

void add_sources_below(const CPLXMLNode& parent, const std::string& mosaic, const std::set<int>& bands,
                       Sources& sources) {
  for (const CPLXMLNode* node = parent.psChild; node != nullptr; node = node->psNext) {
    if (node->eType != CXT_Element) continue;
    const int band = EQUAL(node->pszValue, "VRTRasterBand") ? number_in(CPLGetXMLValue(node, "band", "0")) : 0;
    if (band > 0 && !bands.contains(band)) continue;
    if (!EQUAL(node->pszValue, "SourceFilename") && !EQUAL(node->pszValue, "SourceDataset")) {
      add_sources_below(*node, mosaic, bands, sources);
      continue;
    }
    if (EQUAL(CPLGetXMLValue(&parent, "subClass", ""), "VRTRawRasterBand")) continue;
    const std::string name = CPLGetXMLValue(node, "", "");
    const bool is_relative = CPLTestBool(CPLGetXMLValue(node, "relativeToVRT", "0"));
    const auto [source, is_new] = sources.try_emplace(is_relative ? beside(mosaic, name) : name);
    const int number = number_in(CPLGetXMLValue(&parent, "SourceBand", "0"));  // 0 for a mask too
    if (number == 0) source->second.clear();
    if (number > 0 && (is_new || !source->second.empty())) source->second.push_back(std::to_string(number));
  }
}

Sources sources_of_vrt(GDALDataset& vrt, const Raster& mosaic) {
  const char* const* const text = vrt.GetMetadata("xml:VRT");
  const CPLXMLTreeCloser root(text == nullptr ? nullptr : CPLParseXMLString(text[0]));
  if (!root) throw std::runtime_error("its sources cannot be listed");
  Sources sources;
  add_sources_below(*root, mosaic.name, band_numbers(mosaic.bands, vrt.GetRasterCount()), sources);
  return sources;
}

// The mosaic is a vector file of tiles, or an XML file that names one.
Sources sources_of_tile_index(const Raster& mosaic) {
  const CPLErrorHandlerPusher quiet(CPLQuietErrorHandler);
  const std::string file = mosaic.name.substr(STARTS_WITH_CI(mosaic.name.c_str(), "GTI:") ? 4 : 0);
  const GDALOpenInfo head(file.c_str(), GA_ReadOnly);
  const bool is_xml = head.nHeaderBytes > 0 &&
                      std::strstr(reinterpret_cast<char*>(head.pabyHeader), "<GDALTileIndexDataset") != nullptr;
  const CPLXMLTreeCloser xml(is_xml ? CPLParseXMLFile(file.c_str()) : nullptr);
  const auto item = [&](const char* element, GDALMajorObject* holder, const char* name,
                        const char* usual) -> std::string {
    const char* const value = holder == nullptr ? nullptr : holder->GetMetadataItem(name);
    return CPLGetXMLValue(xml.get(), (std::string("=GDALTileIndexDataset.") + element).c_str(),
                          value == nullptr ? usual : value);
  };
  const auto found = [&](const std::string& name) { return exists(beside(file, name)) ? beside(file, name) : name; };
  const GDALDatasetUniquePtr index(
      GDALDataset::Open((is_xml ? found(item("IndexDataset", nullptr, "", "")) : file).c_str(), GDAL_OF_VECTOR));
  const std::string layer_name = item("IndexLayer", index.get(), "TILE_INDEX_LAYER", "");
  OGRLayer* const layer = !index               ? nullptr
                          : layer_name.empty() ? index->GetLayer(0)
                                               : index->GetLayerByName(layer_name.c_str());
  const int field =
      layer == nullptr
          ? -1
          : layer->GetLayerDefn()->GetFieldIndex(item("LocationField", layer, "LOCATION_FIELD", "location").c_str());
  if (field < 0) throw std::runtime_error("its tiles cannot be listed");
  if (const std::string filter = item("Filter", layer, "FILTER", ""); !filter.empty())
    layer->SetAttributeFilter(filter.c_str());
  Sources sources;
  for (const auto& tile : *layer) {
    const std::string name = tile->GetFieldAsString(field);
    if (!name.empty()) sources[name.starts_with('/') ? name : found(name)] = mosaic.bands;
  }
  return sources;
}

// Opening each of many sources only to ask would take long.
bool may_be_a_mosaic(const CPLString& name) {
  return std::ranges::any_of(std::array{".vrt", ".gti", "vrt://", "GTI:", "<VRTDataset"},
                             [&](const char* sign) { return name.ifind(sign) != std::string::npos; });
}

void add_rasters(const Raster& file, int depth, std::vector<Raster>& rasters) {
  if (depth > kDeepestMosaic) throw std::runtime_error(file.name + " is among its own sources");
  const GDALDatasetUniquePtr dataset = open_raster(file.name);
  const std::string_view driver = dataset->GetDriverName();
  if (driver == "VRT" || driver == "GTI") {
    const std::string crs = file.mosaic_crs.empty() ? dataset->GetProjectionRef() : file.mosaic_crs;
    for (const auto& [name, bands] : driver == "VRT" ? sources_of_vrt(*dataset, file) : sources_of_tile_index(file)) {
      may_be_a_mosaic(name) ? add_rasters({name, bands, crs}, depth + 1, rasters)
                            : rasters.push_back({name, bands, crs});
    }
    return;
  }
  if (dataset->GetRasterCount() > 0) return rasters.push_back(file);
  for (const char* const* item = dataset->GetMetadata("SUBDATASETS"); item != nullptr && *item != nullptr; ++item) {
    const std::string_view text = *item;
    if (text.substr(0, text.find('=')).ends_with("_NAME"))
      rasters.push_back({std::string(text.substr(text.find('=') + 1)), file.bands, file.mosaic_crs});
  }
}

}  // namespace

std::vector<Raster> rasters_in(const Raster& file) {
  std::vector<Raster> rasters;
  add_rasters(file, 0, rasters);
  if (rasters.empty()) throw std::runtime_error("it holds no raster");
  return rasters;
}

std::set<int> band_numbers(const std::vector<std::string>& items, int count) {
  std::set<int> numbers;
  for (const std::string& item : items.empty() ? std::vector{"1-" + std::to_string(count)} : items) {
    std::istringstream words(item);
    int first = 0;
    words >> first >> std::ws;
    int last = first;
    if (words.peek() == '-' && !(words.ignore() >> last)) last = 0;
    if (first < 1 || last < first || last > count || !(words >> std::ws).eof()) {
      throw std::runtime_error("--bands " + item + " is not among its bands, 1 to " + std::to_string(count));
    }
    for (int number = first; number <= last; ++number) numbers.insert(number);
  }
  return numbers;
}

}  // namespace rcache
