#include "route.h"

#include "options.h"

namespace rcache {
namespace {

SourceKey key_without_files(const SourceVariable& source) {
  const std::string& selector = source.file->name().selector;
  const std::string path = source.path.text();
  const std::string label = selector + (selector.empty() || path.empty() ? "" : " ") + path;
  return {.label = label.empty() ? "bands" : label,
          .decoder = source.file->decoder() + as_text(source.late_option) + source.traits()};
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
  if (!depends_on_sidecars && source.path.stays_in_root()) return route;
  if (source.slow_to_reach()) {
    // Looking for sidecars would cost requests, so only what lies in the file itself is shared.
    const bool inside = !depends_on_sidecars && source.container.empty() &&
                        (source.bands.empty() || source.bands.front()->GetDataset() != nullptr);
    return inside ? std::move(route) : for_one_handle(source);
  }
  const auto sidecars = file.sidecars(file.dataset());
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

}  // namespace rcache
