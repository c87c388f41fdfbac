#pragma once

// libhdf5, as GDAL's own drivers have loaded it. Each of its names is looked up when it is first used.
// A library that is not thread-safe cannot be called beside GDAL, whose locks are out of reach. A second copy of it is
// then loaded, which nothing else sees, and each call of that takes a lock.

#include <hdf5.h>

#include <mutex>

// The lock lasts until the end of the expression, and so over the call.
#define RCACHE_HDF5(name)                                                                     \
  (                                                                                           \
      static_cast<void>(lock_hdf5()), *[] {                                                   \
        static auto* const address = reinterpret_cast<decltype(&(name))>(hdf5_symbol(#name)); \
        return address;                                                                       \
      }())

#include <hdf5_names.h>

// The library's own check ends the program. hdf5_library() has made one.
#undef H5CHECK
#define H5CHECK

namespace rcache {

// None if GDAL has a version that these headers do not fit. For use once its driver has opened a file.
void* hdf5_library();
// Whether that is the second copy, which knows nothing of the files that GDAL has open.
bool hdf5_is_private();
void* hdf5_symbol(const char* name);
std::unique_lock<std::recursive_mutex> lock_hdf5();

}  // namespace rcache
