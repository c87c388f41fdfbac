#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "file_stamp.h"

namespace rcache {

// A name as GDAL takes it, such as `x.tif` or `NETCDF:"x.nc":tas`, split around the local file that it names.
struct DatasetName {
  std::string prefix;    // `NETCDF:`
  std::string path;      // absolute; empty if the name holds no local file
  std::string selector;  // `tas`
  std::optional<FileStamp> stamp;

  static DatasetName parse(const std::string& name);
};

// The name without the passwords and query strings that a URL in it may carry.
std::string without_credentials(std::string_view name);

}  // namespace rcache
