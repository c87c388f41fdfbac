#pragma once

#include <gdal_priv.h>

#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "raster_request.h"
#include "rcache/variable_reader.h"
#include "sources/route.h"

namespace rcache {

// Serves GDAL's requests on the bands of one variable. It finds their route at the first one, so that a handle
// which reads no pixel costs next to nothing.
class LayerReader {
 public:
  explicit LayerReader(SourceLayers layers) : layers_(std::move(layers)) {}

  const SourceLayers& layers() const { return layers_; }
  // False if every request goes to the source driver, or past the cache.
  bool caches();

  // Whether a request that is not plain is the source driver's, because that resamples it in a way of its own.
  bool leaves_resampling_to_source(const RasterRequest& request);
  // Reads a plain or a nearest-neighbour request for bands numbered from 1. Gives nothing if it is the source
  // driver's to serve.
  std::optional<CPLErr> read(const RasterRequest& request, std::span<const int> bands);
  // Starts loading, unless the read shrinks and so may need few chunks. False if it is the source driver that should be
  // told.
  bool advise(const Range& rows, const Range& columns, std::span<const int> bands, bool shrinks);

  // Adds the chunk shape, and how the variable is read and why.
  void describe(CPLStringList& items);

  // Lets go of the route and stops reading ahead. The next request looks at the file again.
  void reset();
  // After a flush, stock GDAL would read the file again: so must a handle whose file has changed.
  void flush();
  void use_source_driver(const std::string& reason);

 private:
  bool bind();
  std::optional<CPLErr> read_selection(const RasterRequest& request, const Selection& selection);
  bool worth_reading_uncached(const Selection& selection) const;
  bool wastes_decoding(const Selection& selection);
  std::string accessor() const;
  void advise_on_budget();

  SourceLayers layers_;
  std::unique_ptr<Route> route_;
  std::unique_ptr<VariableReader> reader_;  // after the route: it uses its provider
  std::unique_ptr<ChunkGrid> uncached_grid_;
  std::function<void(const Selection&)> trace_;
  bool has_read_ = false;
  std::int64_t previous_top_ = 0;
  std::int64_t rows_left_to_source_ = 0;
};

}  // namespace rcache
