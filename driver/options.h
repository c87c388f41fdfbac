#pragma once

#include <cpl_string.h>

#include <cstdint>
#include <optional>
#include <string>

// GDAL configuration options, by type. An empty value counts as unset, and a bad one is a std::invalid_argument
// that names the option and the forms that it accepts.

namespace rcache {

CPLString option(const char* name);
[[noreturn]] void reject(const char* name, const std::string& accepted);

std::optional<std::int64_t> size_option(const char* name);
// On unless it says otherwise.
bool switch_option(const char* name);

// RCACHE_STORE as an absolute path; empty if the store is off.
std::string store_option();
std::int64_t store_limit_option(const std::string& store);

}  // namespace rcache
