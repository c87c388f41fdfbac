#pragma once

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <string>
#include <string_view>

namespace rcache {

// Loads a shared library from its bytes, with all symbols bound and none made global. None if that fails.
// The loader remembers a library by its path, and a descriptor's number comes back: `folder` is a spelling of
// /proc/self/fd/ that nothing else in the process uses.
inline void* load_library_from(std::string_view bytes, const char* folder, int flags = 0) {
  const int file = memfd_create("rcache", MFD_CLOEXEC);
  const bool is_written = write(file, bytes.data(), bytes.size()) == std::ssize(bytes);
  void* const library = is_written ? dlopen((folder + std::to_string(file)).c_str(), RTLD_NOW | flags) : nullptr;
  if (file >= 0) close(file);
  return library;
}

}  // namespace rcache
