#pragma once

#include <cstdint>

namespace rcache {

// Whether the process could map this much more under its limit on address space, if it has one.
bool has_address_space(std::int64_t bytes);

}  // namespace rcache
