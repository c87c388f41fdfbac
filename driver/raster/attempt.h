#pragma once

#include <optional>

#include "source_file.h"

namespace rcache {

// Runs GDAL's general code, such as resampling or statistics, on one handle's wrappers. If the cache gives up on the
// way, the rest fails without a word, so that the source driver can do the whole call as it would without the plugin.
class Attempt : Pinned {
 public:
  explicit Attempt(const SourceFile& file) : file_(file) {}

  // Gives nothing if the call is the source driver's to do. Of calls that nest, that is the outermost.
  template <typename Call>
  std::optional<CPLErr> run(const Call& call) {
    if (given_up_before_) return call();
    given_up_before_ = file_.routes_given_up;
    const CPLErr result = call();
    const bool has_failed = silence_.has_value();
    silence_.reset();
    given_up_before_.reset();
    return has_failed ? std::nullopt : std::optional(result);
  }

  // For a read that the cache has not served: whether it should fail, and not go to the source driver.
  bool is_abandoned() {
    if (!silence_ && given_up_before_.value_or(file_.routes_given_up) != file_.routes_given_up) silence_.emplace();
    return silence_.has_value();
  }

 private:
  const SourceFile& file_;
  std::optional<int> given_up_before_;  // while a call runs
  std::optional<QuietErrors> silence_;  // once it has been abandoned
};

}  // namespace rcache
