#pragma once

#include <cpl_string.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

// GDAL configuration options, by type. An empty value counts as unset, and a bad one is a std::invalid_argument
// that names the option and the forms that it accepts.

namespace rcache {

CPLString option(const char* name);
[[noreturn]] void reject(const char* name, const std::string& accepted);

std::optional<std::int64_t> size_option(const char* name);
// On unless it says otherwise.
bool switch_option(const char* name);

// Those of these options that are set, as NAME=VALUE. Spaces separate the names.
CPLStringList options_named(std::string_view names);
// The same for all names with one of these beginnings. It walks the environment, so it is for the program's threads.
CPLStringList options_starting_with(std::span<const std::string_view> beginnings);
// The same for the same items in any order.
std::string as_text(CPLStringList items);

// RCACHE_STORE as an absolute path; empty if the store is off.
std::string store_option();
std::int64_t store_limit_option(const std::string& store);

}  // namespace rcache
