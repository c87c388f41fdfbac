#pragma once

#include <cstdint>
#include <filesystem>

namespace rcache {

// How much would have to be freed for a reserve of memory to be available: on the machine, and in each control group
// around the process, such as a container or a batch job. What the system caches of files counts as available.
std::int64_t memory_shortage(const std::filesystem::path& root = "/");

}  // namespace rcache
