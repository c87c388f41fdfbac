#pragma once

// libhdf5, as GDAL's own drivers have loaded it. Each of its names is looked up there when it is first used.

#include <hdf5.h>

#define RCACHE_HDF5(name)                                                                 \
  (*[] {                                                                                  \
    static auto* const address = reinterpret_cast<decltype(&(name))>(hdf5_symbol(#name)); \
    return address;                                                                       \
  }())

#include <hdf5_names.h>

namespace rcache {

// None if GDAL has another version than the plugin was built for. For use once its driver has opened a file.
void* hdf5_library();
void* hdf5_symbol(const char* name);

}  // namespace rcache
