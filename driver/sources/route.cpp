#include "sources/route.h"

#include "gdal_versions.h"

namespace rcache {

std::string SourceLayers::structure(const char* name) const {
  const char* value = bands.front()->GetMetadataItem(name, "IMAGE_STRUCTURE");
  GDALDataset* const dataset = bands.front()->GetDataset();
  if (value == nullptr && dataset != nullptr) value = dataset->GetMetadataItem(name, "IMAGE_STRUCTURE");
  return value == nullptr ? "" : value;
}

VariableDescriptor SourceLayers::in_blocks(std::int64_t depth) const {
  GDALRasterBand& band = *bands.front();
  int width = 0;
  int height = 0;
  band.GetBlockSize(&width, &height);
  const std::optional<ElementType> type = element_type_of(band.GetRasterDataType());
  if (!type || width < 1 || height < 1 || band.GetXSize() < 1 || band.GetYSize() < 1) {
    throw UseSourceDriver("its data type or block size is not recognised");
  }
  return {{}, *type, {std::ssize(bands), band.GetYSize(), band.GetXSize()}, {depth, height, width}};
}

Route Route::through_source(std::string reason) {
  Route route;
  route.reason = std::move(reason);
  return route;
}

Route Route::cached(const SourceLayers& layers, bool depends_on_sidecars) {
  SourceFile& file = *layers.file;
  Route route;
  route.product = file.shared_product();
  std::optional<std::string> sidecars = "";
  if (route.product && (depends_on_sidecars || !layers.path.stays_in_root())) {
    if (!layers.remote()) {
      sidecars = file.sidecar_versions(file.dataset());
    } else if (depends_on_sidecars || !layers.container.empty() || layers.bands.front()->GetDataset() == nullptr) {
      // Looking for sidecars would cost requests, so only what lies in the file itself is shared.
      sidecars.reset();
    }
  }
  route.shared = route.product && sidecars;
  if (!route.shared) route.product = file.private_product();
  const std::string& selector = file.name().selector;
  route.variable = selector + (selector.empty() || layers.path.text().empty() ? "" : " ") + layers.path.text();
  if (route.variable.empty()) route.variable = "bands";
  route.variable += '\n' + file.name().prefix + sidecars.value_or("");
  return route;
}

void group_strips(VariableDescriptor& descriptor, std::int64_t bytes) {
  Extents& chunk = descriptor.chunk_shape;
  if (chunk[2] < descriptor.shape[2]) return;
  const std::int64_t strips = bytes / size_of(descriptor.type) / chunk[0] / chunk[1] / chunk[2];
  chunk[1] *= std::clamp<std::int64_t>(strips, 1, divide_up(descriptor.shape[1], chunk[1]));
}

}  // namespace rcache
