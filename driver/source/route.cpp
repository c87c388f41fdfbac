#include "route.h"

#include <cmath>

#include "format.h"
#include "options.h"

namespace rcache {
namespace {

SourceKey key_without_files(const SourceVariable& source) {
  const std::string& selector = source.array ? source.array->GetFullName() : source.file->name().selector;
  const std::string path = source.path.text();
  const std::string label = selector + (selector.empty() || path.empty() ? "" : " ") + path;
  return {.label = label.empty() ? "bands" : label,
          .decoder = source.file->decoder() + as_text(source.late_option) + source.traits()};
}

std::optional<std::string> dataset_name_of(GDALRasterBand* band) {
  GDALDataset* const dataset = band == nullptr ? nullptr : band->GetDataset();
  return dataset == nullptr ? std::nullopt : std::optional<std::string>(dataset->GetDescription());
}

// Empty for a mask in the handle's own file. An overview's mask may be an overview of this one.
std::optional<std::string> mask_file_of(const SourceFile& file) {
  return dataset_name_of(file.dataset().GetRasterBand(1)->GetMaskBand());
}

// The sidecar that holds an overview or a mask, or nothing for the handle's own file. None if that is not certain.
std::optional<std::string> holder_of(const SourceVariable& source) {
  std::optional<std::string> name = dataset_name_of(source.shown);
  if (name && name->starts_with("JPEG_SUBFILE:")) return std::nullopt;  // a thumbnail, in a file that may be any
  if (!name || !name->empty()) return name;
  if (!source.path.passes_a_mask()) return source.container;
  return source.container.empty() && mask_file_of(*source.file) == "" ? name : std::nullopt;
}

// GDAL's file list leaves out one that has been removed since the driver opened it.
bool has_lost_a_file_of_its_mask(const SourceVariable& source) {
  const auto has_gone = [](const std::string& name) { return !name.empty() && !DatasetName::parse(name).stamp; };
  return source.path.passes_a_mask() &&
         (has_gone(source.container) || has_gone(mask_file_of(*source.file).value_or("")));
}

}  // namespace

Route Route::cached(const SourceVariable& source, bool depends_on_sidecars) {
  SourceFile& file = *source.file;
  Route route{.mode = Mode::kCached, .product = file.shared_product()};
  const auto& files = file.files();
  if (!route.product || !files) return for_one_handle(source);
  route.key = key_without_files(source);
  route.key.files = *files;
  route.shared = true;
  if (!depends_on_sidecars && (source.path.stays_in_root() || source.format->is_a_database)) return route;
  const std::optional<std::string> holder = depends_on_sidecars ? std::nullopt : holder_of(source);
  if (holder && holder->empty()) return route;
  // Looking for sidecars would cost requests.
  if (source.slow_to_reach()) return for_one_handle(source);
  // Asking the driver for all of them makes it read some sooner than it would, and say only then what is wrong.
  std::optional<std::vector<SourceKey::File>> sidecars;
  if (holder) {
    sidecars = file.sidecars({*holder});
  } else if (depends_on_sidecars) {
    const QuietErrors quiet;  // the handle's own source has said the same of its overviews
    file.spare_handles().with([&](GDALDataset& spare) {
      if (!source.twins_in(spare).empty()) sidecars = file.sidecars(spare);
    });
  } else if (!has_lost_a_file_of_its_mask(source)) {
    sidecars = file.sidecars(file.dataset());
  }
  if (!sidecars) return for_one_handle(source);
  std::ranges::copy(*sidecars, std::back_inserter(route.key.files));
  return route;
}

Route Route::for_one_handle(const SourceVariable& source) {
  return {.mode = Mode::kCached, .product = source.file->private_product(), .key = key_without_files(source)};
}

void group_strips(VariableDescriptor& descriptor, std::int64_t bytes) {
  Extents& chunk = descriptor.chunk_shape;
  if (chunk[2] < descriptor.shape[2]) return;
  const std::int64_t strips = bytes / size_of(descriptor.type) / chunk[0] / chunk[1] / chunk[2];
  chunk[1] *= std::clamp<std::int64_t>(strips, 1, divide_up(descriptor.shape[1], chunk[1]));
}

void group_tiles(VariableDescriptor& descriptor) {
  Extents& chunk = descriptor.chunk_shape;
  const std::int64_t bytes = ChunkGrid(descriptor).chunk_bytes();
  if (chunk[2] >= descriptor.shape[2] || bytes >= Admission::kSmallestLoneBlock) return;
  const auto across = static_cast<std::int64_t>(std::sqrt(Admission::kBlockGroupBytes / bytes));
  chunk[1] *= across;
  chunk[2] *= across;
}

}  // namespace rcache
