#pragma once

#include <memory>
#include <optional>
#include <string>

#include "sources/hdf5_variable.h"
#include "sources/kernels.h"

namespace rcache {

// How a driver, with its options, shows a variable as bands.
struct Hdf5View final : ProductNotes {
  std::shared_ptr<Hdf5Variable> variable;  // none if it was not found
  bool in_one_file = false;                // it is known not to have data elsewhere
  bool filtered = false;
  bool axes_are_the_bands = false;
  // The driver's answers depend on the order of reading, so none of them may be cached.
  bool unrepeatable = false;
  std::string obstacle;  // to direct decoding; empty if there is none

  bool upside_down = false;
  std::optional<NodataRule> nodata_rule;

  std::int64_t bytes() const override { return 512; }
};

}  // namespace rcache
