#pragma once

#include <cpl_conv.h>
#include <cpl_string.h>

#include <cstdint>
#include <cstring>
#include <list>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "rcache/pinned.h"

// GDAL configuration options, by type. An empty value counts as unset, and a bad one is a std::invalid_argument
// that names the option and the forms that it accepts.

namespace rcache {

CPLString option(const char* name);
[[noreturn]] void reject(const char* name, const std::string& accepted);

std::optional<std::int64_t> size_option(const char* name);
// On unless it says otherwise.
bool switch_option(const char* name);

// Those of these options that are set, as NAME=VALUE. Spaces separate the names, each of which may have =DEFAULT.
CPLStringList options_named(std::string_view names);
// The same for all names with one of these beginnings. It walks the environment, so it is for the program's threads.
CPLStringList options_starting_with(std::span<const std::string_view> beginnings);
// The defaults in such a list of names, overruled by `given`.
CPLStringList over_defaults(std::string_view names, const CPLStringList& given);
// The same for the same items in any order.
std::string as_text(CPLStringList items);

// "stderr", the name of a file, or empty.
std::string report_option();
// RCACHE_STORE as an absolute path; empty if the store is off.
std::string store_option();
std::int64_t store_limit_option(const std::string& store);

// Gives a thread of the plugin, while it lives, the thread-local configuration options of the one that it works for.
class BorrowedOptions : Pinned {
 public:
  explicit BorrowedOptions(const CPLStringList& options) : own_(CPLGetThreadLocalConfigOptions()) {
    CPLSetThreadLocalConfigOptions(options.List());
  }
  ~BorrowedOptions() { CPLSetThreadLocalConfigOptions(own_.List()); }

 private:
  const CPLStringList own_;
};

// Sets these options on this thread while it lives. It touches none that has its value already, since the program may
// be pointing to that.
class ImposedOptions {
 public:
  explicit ImposedOptions(const CPLStringList& options) {
    for (int i = 0; i < options.size(); ++i) {
      const std::string name(options[i], std::strcspn(options[i], "="));
      const char* const value = options[i] + name.size() + 1;
      const char* const present = CPLGetConfigOption(name.c_str(), nullptr);
      if (present == nullptr || std::strcmp(present, value) != 0) setters_.emplace_back(name.c_str(), value, false);
    }
  }

 private:
  std::list<CPLConfigOptionSetter> setters_;
};

}  // namespace rcache
