#pragma once

#include <functional>
#include <string>

#include "rcache/variable_cache.h"
#include "route.h"
#include "settings.h"

namespace rcache {

// Such as "36x103x180".
std::string shape_text(const Extents& extents);

// Lists the variable in the report that RCACHE_REPORT asks for, if it does.
void add_to_report(const Settings& settings, const Route& route, const VariableCache& variable);
// Writes that report, if anything was added since the last time.
void write_report();

// Gives what appends a variable's reads to the file that RCACHE_TRACE names, or nothing.
std::function<void(const Selection&)> start_trace(const Settings& settings, const Route& route, const ChunkGrid& grid);

}  // namespace rcache
