#pragma once

#include <gdal_priv.h>
#include <gtest/gtest.h>

#include <array>
#include <mutex>
#include <string>

namespace rcache {

inline std::string sample(const std::string& name) { return RCACHE_SAMPLES "/" + name; }

// GDALAllRegister is not safe among threads.
inline void register_drivers() {
  static std::once_flag once;
  std::call_once(once, GDALAllRegister);
}

inline GDALDatasetUniquePtr open_cached(const std::string& name) {
  register_drivers();
  GDALDatasetUniquePtr dataset(GDALDataset::Open(name.c_str(), GDAL_OF_RASTER | GDAL_OF_VERBOSE_ERROR));
  EXPECT_TRUE(dataset && dataset->GetMetadataItem("CHUNK_LOADS", "RCACHE") != nullptr) << name << " is not wrapped";
  return dataset;
}

// The plugin leaves internal opens alone. The option covers the opens that HDF4's driver makes in turn.
inline GDALDatasetUniquePtr open_stock(const std::string& name) {
  register_drivers();
  const CPLConfigOptionSetter others("RCACHE_DRIVERS", "HFA", false);
  return GDALDatasetUniquePtr(GDALDataset::Open(name.c_str(), GDAL_OF_RASTER | GDAL_OF_INTERNAL));
}

}  // namespace rcache
