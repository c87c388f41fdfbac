#include <array>

#include "dataset_name.h"
#include "fuzzer.h"

void rcache::fuzz(FuzzInput input) {
  constexpr std::array kStarts = {"", "NETCDF:\"", "GTIFF_DIR:", "HDF5:", "/vsizip/", "/vsitar/{/vsigzip/"};
  const std::string start = kStarts[input.take<std::uint8_t>() % kStarts.size()];
  const std::string name = start + std::string(input.rest.substr(0, input.rest.find('\0')));
  check(without_credentials(name).size() <= name.size());
  check(towards_archive(name).size() <= name.size());
  // GDAL's network file systems are never asked.
  for (const char* const network : {"vsic", "vsis", "vsigs", "vsia", "vsio", "vsiw"}) {
    if (name.contains(network)) return;
  }
  const DatasetName parts = DatasetName::parse(name);
  check(name.starts_with(parts.prefix) && name.ends_with(parts.selector));
  check(!parts.path.empty() || (!parts.stamp && parts.selector.empty()));
}
