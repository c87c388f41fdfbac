#pragma once

#include <cpl_conv.h>
#include <cpl_string.h>

#include <cstring>
#include <list>
#include <string>

namespace rcache {

// Gives a thread of the plugin, while it lives, the thread-local configuration options of the one that it works for.
class BorrowedOptions {
 public:
  explicit BorrowedOptions(const CPLStringList& options) : own_(CPLGetThreadLocalConfigOptions()) {
    CPLSetThreadLocalConfigOptions(options.List());
  }
  BorrowedOptions(const BorrowedOptions&) = delete;
  BorrowedOptions& operator=(const BorrowedOptions&) = delete;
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
