#include "source_variable.h"

#include <bit>
#include <cstring>

#include "format.h"
#include "gdal_versions.h"

namespace rcache {
namespace {

// As NAME=VALUE, with its default if it is not set.
std::string present_value_of(const char* option_and_default) {
  const std::string name(option_and_default, std::strcspn(option_and_default, "="));
  return name + '=' + CPLGetConfigOption(name.c_str(), option_and_default + name.size() + 1);
}

}  // namespace

const std::vector<GDALRasterBand*>& SourceVariable::bands() const {
  GDALRasterBand* const first = lazy_level ? file->lazy_source()->source_at(*lazy_level).GetRasterBand(1) : shown;
  if (!known_bands.empty() && known_bands.front() == first) return known_bands;
  known_bands = {first};
  for (int number = 2; number <= band_count; ++number)
    known_bands.push_back(first->GetDataset()->GetRasterBand(number));
  return known_bands;
}

bool SourceVariable::describe_bands() {
  GDALRasterBand& band = *shown;
  int width = 0;
  int height = 0;
  band.GetBlockSize(&width, &height);
  type = band.GetRasterDataType();
  const std::optional<ElementType> element = element_type_of(type);
  blocks = {{}, element.value_or(ElementType{}), {band_count, band.GetYSize(), band.GetXSize()}, {1, height, width}};
  return element && std::min({width, height, band.GetXSize(), band.GetYSize()}) > 0;
}

bool SourceVariable::describe_array() {
  type = array->GetDataType().GetNumericDataType();
  const std::optional<ElementType> element = element_type_of(type);
  if (!element || array->GetDataType().GetClass() != GEDTC_NUMERIC) return false;
  axes = axes_of(*array, *element);
  auto bytes = static_cast<double>(size_of(*element));
  for (const std::int64_t size : axes.shape) bytes *= static_cast<double>(std::max<std::int64_t>(size, 0));
  if (axes.shape.empty() || bytes == 0 || bytes > 0x1p62) return false;
  const std::int64_t columns = axes.shape.back();
  const std::int64_t rows = axes.shape.end()[-2];
  // Without blocks, a row counts as one.
  const bool has_blocks = std::ranges::min(axes.chunk_shape) > 0;
  blocks = {{},
            *element,
            {static_cast<std::int64_t>(array->GetTotalElementsCount()) / rows / columns, rows, columns},
            {1, has_blocks ? std::min(axes.chunk_shape.end()[-2], rows) : 1,
             has_blocks ? std::min(axes.chunk_shape.back(), columns) : columns}};
  return true;
}

VariableDescriptor axes_of(const GDALMDArray& array, ElementType type) {
  VariableDescriptor axes{{}, type, {}, {}};
  if (array.GetDimensionCount() == 1) axes.shape = axes.chunk_shape = {1};
  for (const auto& axis : array.GetDimensions()) axes.shape.push_back(static_cast<std::int64_t>(axis->GetSize()));
  for (const GUInt64 size : array.GetBlockSize()) axes.chunk_shape.push_back(static_cast<std::int64_t>(size));
  return axes;
}

void SourceVariable::note_late_option() {
  if (*format->option_read_late != '\0' && late_option.empty())
    late_option.AddString(present_value_of(format->option_read_late).c_str());
}

bool SourceVariable::late_option_has_changed() const {
  return !late_option.empty() && present_value_of(format->option_read_late) != late_option[0];
}

const std::string& SourceVariable::traits() const {
  std::string& text = known_traits;
  if (!text.empty()) return text;
  if (array) {
    text = "array of " + std::to_string(type);
    for (const std::int64_t size : axes.shape) text += ' ' + std::to_string(size);
    return text;
  }
  // Asking a database's driver would change what it saves at the close.
  if (!path.stays_in_root() && !format->is_a_database) text = structure("NBITS") + structure("SOURCE_COLOR_SPACE");
  // Only this tells a TIFF's mask of 0 and 1 from one of 0 and 255.
  if (path.passes_a_mask() && structure("NBITS") == "1") text += std::to_string(shown->GetColorInterpretation());
  if (format->is_a_database) {
    int has_nodata = FALSE;
    const double nodata = shown->GetNoDataValue(&has_nodata);
    if (has_nodata != FALSE) text += std::to_string(std::bit_cast<std::uint64_t>(nodata));
  }
  for (const Extents& numbers : {blocks.shape, blocks.chunk_shape, Extents{type, band_count}}) {
    for (const std::int64_t number : numbers) text += ' ' + std::to_string(number);
  }
  return text;
}

std::string SourceVariable::structure(const char* name) const {
  // The first such question to a database's band makes its driver forget that it has statistics to save.
  const char* value = format->is_a_database ? nullptr : shown->GetMetadataItem(name, "IMAGE_STRUCTURE");
  GDALDataset* const dataset = shown->GetDataset();
  if (value == nullptr && dataset != nullptr) value = dataset->GetMetadataItem(name, "IMAGE_STRUCTURE");
  return value == nullptr ? "" : value;
}

std::vector<GDALRasterBand*> SourceVariable::twins_in(GDALDataset& other) const {
  SourceVariable twins{.format = format, .path = path, .shown = path.find_in(other)};
  if (twins.shown == nullptr) return {};
  if (band_count > 1 && twins.shown->GetDataset() != nullptr)
    twins.band_count = twins.shown->GetDataset()->GetRasterCount();
  return twins.describe_bands() && twins.traits() == traits() ? twins.bands() : std::vector<GDALRasterBand*>();
}

bool nodata_from_sidecar(GDALRasterBand& band) {
  int found = FALSE;
  if (auto* const with_sidecar = dynamic_cast<GDALPamRasterBand*>(&band))
    with_sidecar->GDALPamRasterBand::GetNoDataValue(&found);
  return found != FALSE;
}

}  // namespace rcache
