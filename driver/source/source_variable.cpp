#include "source_variable.h"

#include "gdal_versions.h"

namespace rcache {

bool SourceVariable::describe_bands() {
  GDALRasterBand& band = *bands.front();
  int width = 0;
  int height = 0;
  band.GetBlockSize(&width, &height);
  metadata = &band;
  type = band.GetRasterDataType();
  const std::optional<ElementType> element = element_type_of(type);
  blocks = {
      {}, element.value_or(ElementType{}), {std::ssize(bands), band.GetYSize(), band.GetXSize()}, {1, height, width}};
  return element && std::min({width, height, band.GetXSize(), band.GetYSize()}) > 0;
}

std::string SourceVariable::traits() const {
  std::string text = path.stays_in_root() ? "" : structure("NBITS") + structure("SOURCE_COLOR_SPACE");
  // Only this tells a TIFF's mask of 0 and 1 from one of 0 and 255.
  if (path.passes_a_mask() && structure("NBITS") == "1")
    text += std::to_string(bands.front()->GetColorInterpretation());
  for (const Extents& numbers : {blocks.shape, blocks.chunk_shape, Extents{type, std::ssize(bands)}}) {
    for (const std::int64_t number : numbers) text += ' ' + std::to_string(number);
  }
  return text;
}

std::string SourceVariable::structure(const char* name) const {
  const char* value = metadata->GetMetadataItem(name, "IMAGE_STRUCTURE");
  GDALDataset* const dataset = bands.empty() ? nullptr : bands.front()->GetDataset();
  if (value == nullptr && dataset != nullptr) value = dataset->GetMetadataItem(name, "IMAGE_STRUCTURE");
  return value == nullptr ? "" : value;
}

std::vector<GDALRasterBand*> SourceVariable::twins_in(GDALDataset& other) const {
  SourceVariable twins{.path = path, .bands = {path.find_in(other)}};
  GDALDataset* const dataset = twins.bands.front() == nullptr ? nullptr : twins.bands.front()->GetDataset();
  if (twins.bands.front() == nullptr) return {};
  for (int number = 2; dataset != nullptr && bands.size() > 1 && number <= dataset->GetRasterCount(); ++number) {
    twins.bands.push_back(dataset->GetRasterBand(number));
  }
  return twins.describe_bands() && twins.traits() == traits() ? twins.bands : std::vector<GDALRasterBand*>();
}

bool nodata_from_sidecar(GDALRasterBand& band) {
  int found = FALSE;
  if (auto* const with_sidecar = dynamic_cast<GDALPamRasterBand*>(&band))
    with_sidecar->GDALPamRasterBand::GetNoDataValue(&found);
  return found != FALSE;
}

}  // namespace rcache
