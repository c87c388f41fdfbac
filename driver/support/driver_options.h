#pragma once

#include <cpl_string.h>

#include <cstdint>
#include <list>
#include <optional>
#include <string>

#include "options.h"

namespace rcache {

// The configuration options that can steer what a wrapped driver says of a file, as they are at one moment. They are
// read from the environment too, so this is for the program's threads.
class DriverOptions {
 public:
  DriverOptions();

  const std::string& text() const { return text_; }
  const char* value_of(const char* name) const { return options_.FetchNameValue(name); }
  bool are_in_force();

  // While this lives, the thread has those options and no others. GDAL cannot hide an option from one thread, so one
  // that has since been set for the whole process is unset for that long.
  class Imposed : Pinned {
   public:
    explicit Imposed(const DriverOptions& then);
    ~Imposed();

   private:
    std::list<CPLConfigOptionSetter> unset_for_thread_;
    CPLStringList unset_for_process_;
    CPLStringList unset_in_environment_;
    std::optional<ImposedOptions> set_;
  };

 private:
  std::uint64_t fingerprint_;  // of all options, which is quicker to take
  CPLStringList options_;
  std::string text_;
};

}  // namespace rcache
