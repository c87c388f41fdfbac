#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace rcache {

// Reads sizes such as "512MB", "512 mb", "1.5G", "64 KiB" and "10%" (of `whole`). Units are powers of 1024.
// As for GDAL_CACHEMAX, a bare number is megabytes below 100000 and bytes from there on.
std::optional<std::int64_t> parse_byte_size(std::string_view text, std::int64_t whole);

}  // namespace rcache
