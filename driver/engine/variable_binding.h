#pragma once

#include <gdal_priv.h>

#include <functional>
#include <memory>
#include <optional>

#include "format.h"
#include "meter.h"
#include "served_windows.h"
#include "settings.h"
#include "stand_aside.h"

namespace rcache {

// Ties one variable of a handle to the cache, for bands and arrays alike. It finds the route at the first request that
// is worth one, so that a handle which reads no pixel costs next to nothing.
class VariableBinding : Pinned {
 public:
  // A read throws this when its progress function has said stop.
  struct Cancelled : std::exception {};

  explicit VariableBinding(SourceVariable source) : source_(std::move(source)) {}

  const SourceVariable& source() const { return source_; }
  bool is_bypassed() const { return route_ && route_->mode == Route::Mode::kBypass; }
  // Whether the handle's own source may have blocks in GDAL's cache that this would otherwise have kept.
  bool has_stood_aside() const { return aside_.has_left_any(); }

  // Adds the chunk shape, and how the variable is read and why.
  void describe(CPLStringList& items);

  // Lets go of the route and stops reading ahead. The next request looks at the file again.
  void reset();
  // After a flush, stock GDAL would read the file again: so must a handle whose file has changed.
  void flush();
  void use_source_driver(const std::string& reason);

 protected:
  // Describes the source, once.
  bool is_recognised();
  // False if every request is the source driver's. Throws for a bad setting.
  bool bind();
  void give_up(const std::string& reason);
  // After a bind(). False if the source driver is to serve the request.
  bool read_selection(const Selection& selection, const Target& target, std::function<void(double)> progress = {});
  // After a bind() that has given a reader. False if the budget has no room for it.
  bool advise_of(const Selection& selection);
  // Deals with the exception that a request is handling. Gives nothing if that is now the source driver's to serve.
  std::optional<CPLErr> recover();

  SourceVariable source_;
  std::unique_ptr<Route> route_;
  std::unique_ptr<VariableReader> reader_;  // after the route: it uses its provider
  std::int64_t first_read_reaches_ = 0;
  StandAside aside_{source_};
  ServedWindows served_;  // since the last flush

 private:
  void bind_to_route(const Settings& settings);
  void take(const Settings& settings);
  std::string accessor() const;
  void advise_on_budget();

  std::unique_ptr<ChunkGrid> uncached_grid_;
  std::function<void(const Selection&)> trace_;
  std::unique_ptr<Meter> meter_;
  int threads_ = 0;  // until the settings have been taken
  std::shared_ptr<ChunkStore> store_;
  bool has_read_ = false;
  std::optional<bool> is_recognised_;  // from the first request on
};

}  // namespace rcache
