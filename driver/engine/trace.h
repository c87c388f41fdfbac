#pragma once

#include <functional>

#include "route.h"
#include "settings.h"

namespace rcache {

// Gives what appends a variable's reads to the file that RCACHE_TRACE names, or nothing.
std::function<void(const Selection&)> start_trace(const Settings& settings, const Route& route, const ChunkGrid& grid);

}  // namespace rcache
