#include "hdf5_library.h"

#include <dlfcn.h>
#include <link.h>

namespace rcache {

void* hdf5_library() {
  static void* const library = dlopen(RCACHE_HDF5_LIBRARY, RTLD_LAZY | RTLD_NOLOAD);
  return library;
}

// A program that uses one of the library's variables itself may hold the copy that counts.
void* hdf5_symbol(const char* name) {
  void* const own = dlsym(hdf5_library(), name);
  void* const global = dlsym(RTLD_DEFAULT, name);
  Dl_info ignored{};
  link_map* holder = nullptr;
  if (global != nullptr && global != own) dladdr1(global, &ignored, reinterpret_cast<void**>(&holder), RTLD_DL_LINKMAP);
  return holder != nullptr && holder->l_prev == nullptr ? global : own;
}

}  // namespace rcache
