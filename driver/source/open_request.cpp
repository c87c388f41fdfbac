#include "open_request.h"

#include <utility>

#include "gdal_versions.h"
#include "options.h"
#include "rcache/fork_gate.h"
#include "registry.h"
#include "settings.h"

namespace rcache {
namespace {

// The innermost open on this thread.
struct OpenInProgress : Pinned {
  static inline thread_local OpenInProgress* innermost = nullptr;

  explicit OpenInProgress(OpenRequest::Look wish) : look(std::move(wish)), outer(std::exchange(innermost, this)) {}
  ~OpenInProgress() { innermost = outer; }

  OpenRequest::Look look;
  OpenInProgress* outer;
};

}  // namespace

GDALDatasetUniquePtr OpenRequest::open(const char* const* siblings, Look look) const {
  CPLStringList allowed(drivers);
  if (look && !allowed.empty()) allowed.AddString(kDriver);
  OpenInProgress inside(std::move(look));
  // With the very flags of a VRT's open, GDAL would take this one for a loop.
  const unsigned dropped = kOpenFlagsOfTheWrapper | (asks_for_arrays() ? GDAL_OF_VERBOSE_ERROR : 0U);
  return GDALDatasetUniquePtr(
      GDALDataset::Open(name.c_str(), (flags & ~dropped) | GDAL_OF_INTERNAL, allowed.List(), options.List(), siblings));
}

// The first is the open itself. Later ones are the driver's own.
void OpenRequest::show(GDALOpenInfo& info) {
  if (!in_progress()) return;
  if (const Look look = std::exchange(OpenInProgress::innermost->look, nullptr)) look(info);
}

bool OpenRequest::in_progress() { return OpenInProgress::innermost != nullptr; }

bool OpenRequest::keeps_everything() const {
  const ForkGate::Pass pass;
  return names_the_plugin || !accessor.empty() || *CPLGetConfigOption(kAccessorOption, "") != '\0' ||
         !store_option().empty();
}

}  // namespace rcache
