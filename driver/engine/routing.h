#pragma once

#include "format.h"

namespace rcache {

// None for a driver that is not wrapped.
const Format* find_format(const char* driver);
// Whatever stands in the way of the format's own route makes it a bypass.
Route find_route(const SourceVariable& source, const RouteOptions& options);

}  // namespace rcache
