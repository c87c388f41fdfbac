#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "file_stamp.h"

namespace rcache {

// A name as GDAL takes it, such as `x.tif` or `NETCDF:"x.nc":tas`, split around the file that it names.
struct DatasetName {
  std::string prefix;    // `NETCDF:`
  std::string path;      // absolute or virtual; empty if the name holds no file that could have a stamp
  std::string spelling;  // the path as it stands in the name
  std::string selector;  // `tas`
  std::optional<FileStamp> stamp;

  bool on_disk() const { return place_of(path) == Place::kDisk; }
  static DatasetName parse(const std::string& name);
};

// The name without the passwords and query strings that a URL in it may carry.
std::string without_credentials(std::string_view name);

}  // namespace rcache
