#include "routing.h"

#include "rcache/fork_gate.h"

namespace rcache {

const Format* find_format(const char* driver) {
#define RCACHE_MATCH(name, other_name, format, stake) EQUAL(driver, name) ? &(format):
  return RCACHE_FORMATS(RCACHE_MATCH) nullptr;
}

Route find_route(const SourceVariable& source, const RouteOptions& options) try {
  const ForkGate::Pass pass;
  Route route = source.format->route(source, options);
  if (route.mode != Route::Mode::kCached) return route;
  const ChunkGrid& grid = route.product->variable(*route.provider, route.key.text()).grid();
  const Extents& shape = source.blocks.shape;
  const bool fits = grid.element_size() == size_of(source.blocks.type) &&
                    route.first_layer + shape[0] <= grid.layer_count() && grid.rows().size == shape[1] &&
                    grid.columns().size == shape[2];
  return fits ? std::move(route) : Route::bypass("another handle on the file has shown other bands");
} catch (const UseSourceDriver& verdict) {
  return Route::bypass(verdict.what());
} catch (const std::invalid_argument& absurd_shape) {
  return Route::bypass(absurd_shape.what());
} catch (const std::bad_alloc&) {
  return Route::bypass(kOutOfMemory);
}

}  // namespace rcache
