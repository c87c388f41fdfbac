#pragma once

#include <array>
#include <string>
#include <vector>

namespace rcache {

inline constexpr std::array kSettingNames = {
    "RCACHE_MEMORY_LIMIT", "RCACHE_DISPOSE_THRESHOLD", "RCACHE_THREADS",  "RCACHE_STORE",  "RCACHE_STORE_LIMIT",
    "RCACHE_DRIVERS",      "RCACHE_DIRECT_DECODE",     "RCACHE_ACCESSOR", "RCACHE_REPORT", "RCACHE_TRACE"};

struct UnknownSetting {
  std::string name;
  std::string nearest;

  std::string complaint() const { return name + " is not a setting, and has no effect. Did you mean " + nearest + '?'; }
};

// The options that this thread sees, that begin with RCACHE_ and that mean nothing. It walks the environment.
std::vector<UnknownSetting> unknown_settings();

}  // namespace rcache
