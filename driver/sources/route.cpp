#include "sources/route.h"

#include <gdal_pam.h>

#include "gdal_versions.h"
#include "options.h"

namespace rcache {
namespace {

// What tells bands apart that are found under one name, whenever the driver has read its options.
std::string traits_of(const SourceLayers& layers) {
  GDALRasterBand& band = *layers.bands.front();
  int width = 0;
  int height = 0;
  band.GetBlockSize(&width, &height);
  std::string text =
      layers.path.stays_in_root() ? "" : layers.structure("NBITS") + layers.structure("SOURCE_COLOR_SPACE");
  for (const int number : {static_cast<int>(layers.bands.size()), band.GetXSize(), band.GetYSize(), width, height,
                           static_cast<int>(band.GetRasterDataType())}) {
    text += ' ' + std::to_string(number);
  }
  return text;
}

SourceKey key_without_files(const SourceLayers& layers) {
  const std::string& selector = layers.file->name().selector;
  const std::string path = layers.path.text();
  const std::string label = selector + (selector.empty() || path.empty() ? "" : " ") + path;
  return {.label = label.empty() ? "bands" : label,
          .decoder = layers.file->decoder() + as_text(layers.late_option) + traits_of(layers)};
}

}  // namespace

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

VariableDescriptor SourceLayers::whole(std::int64_t depth) const {
  VariableDescriptor descriptor = in_blocks(depth);
  descriptor.chunk_shape = {depth, descriptor.shape[1], descriptor.shape[2]};
  return descriptor;
}

std::vector<GDALRasterBand*> SourceLayers::twins_in(GDALDataset& other) const {
  SourceLayers twins{.path = path, .bands = {path.find_in(other)}};
  GDALDataset* const dataset = twins.bands.front() == nullptr ? nullptr : twins.bands.front()->GetDataset();
  if (twins.bands.front() == nullptr || (dataset == nullptr && bands.size() > 1)) return {};
  for (int number = 2; bands.size() > 1 && number <= dataset->GetRasterCount(); ++number) {
    twins.bands.push_back(dataset->GetRasterBand(number));
  }
  return traits_of(twins) == traits_of(*this) ? twins.bands : std::vector<GDALRasterBand*>();
}

bool nodata_from_sidecar(GDALRasterBand& band) {
  int found = FALSE;
  if (auto* const with_sidecar = dynamic_cast<GDALPamRasterBand*>(&band))
    with_sidecar->GDALPamRasterBand::GetNoDataValue(&found);
  return found != FALSE;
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
  if (!route.product || !file.files()) return for_one_handle(layers);
  route.key = key_without_files(layers);
  route.key.files = *file.files();
  route.shared = true;
  if (!depends_on_sidecars && layers.path.stays_in_root()) return route;
  if (layers.remote()) {
    // Looking for sidecars would cost requests, so only what lies in the file itself is shared.
    const bool inside =
        !depends_on_sidecars && layers.container.empty() && layers.bands.front()->GetDataset() != nullptr;
    return inside ? std::move(route) : for_one_handle(layers);
  }
  const auto sidecars = file.sidecars(file.dataset());
  if (!sidecars) return for_one_handle(layers);
  std::ranges::copy(*sidecars, std::back_inserter(route.key.files));
  return route;
}

Route Route::for_one_handle(const SourceLayers& layers) {
  Route route;
  route.product = layers.file->private_product();
  route.key = key_without_files(layers);
  return route;
}

void group_strips(VariableDescriptor& descriptor, std::int64_t bytes) {
  Extents& chunk = descriptor.chunk_shape;
  if (chunk[2] < descriptor.shape[2]) return;
  const std::int64_t strips = bytes / size_of(descriptor.type) / chunk[0] / chunk[1] / chunk[2];
  chunk[1] *= std::clamp<std::int64_t>(strips, 1, divide_up(descriptor.shape[1], chunk[1]));
}

}  // namespace rcache
