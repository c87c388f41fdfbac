#include "hdf5_library.h"

#include <fcntl.h>
#include <gdal.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include "memory_library.h"

namespace rcache {
namespace {

struct LoadedHdf5 {
  void* handle = nullptr;
  bool is_private = false;
};

// For calls before there is a library to bind names to.
template <typename... Arguments>
void call(void* library, const char* function, Arguments... arguments) {
  reinterpret_cast<herr_t (*)(Arguments...)>(dlsym(library, function))(arguments...);
}

link_map* holder_of(void* symbol) {
  Dl_info ignored{};
  link_map* holder = nullptr;
  if (symbol != nullptr) dladdr1(symbol, &ignored, reinterpret_cast<void**>(&holder), RTLD_DL_LINKMAP);
  return holder;
}

// Among GDAL's dependencies, or else by name, since its drivers may be plugins.
void* library_of_gdal() {
  void* const gdal = dlopen(holder_of(reinterpret_cast<void*>(&GDALVersionInfo))->l_name, RTLD_LAZY | RTLD_NOLOAD);
  const link_map* const linked = gdal == nullptr ? nullptr : holder_of(dlsym(gdal, "H5open"));
  return dlopen(linked != nullptr ? linked->l_name : RCACHE_HDF5_LIBRARY, RTLD_LAZY | RTLD_NOLOAD);
}

// Version 2 has kept all that is used here of 1.14, but for one name.
bool fits_the_headers(void* library) {
  unsigned major = 0;
  unsigned minor = 0;
  unsigned release = 0;
  call(library, "H5get_libversion", &major, &minor, &release);
  return major == 2 ? H5_VERSION_GE(1, 14, 0) : major == H5_VERS_MAJOR && minor == H5_VERS_MINOR;
}

// Mapped, since reading it into fresh memory first would take longer than loading it.
void* load_again(const char* path, int flags) {
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return nullptr;
  const auto size = static_cast<std::size_t>(lseek(file, 0, SEEK_END));
  void* const bytes = mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, file, 0);
  close(file);
  if (bytes == MAP_FAILED) return nullptr;
  void* const copy = load_library_from({static_cast<const char*>(bytes), size}, "/proc/self/fd/././", flags);
  munmap(bytes, size);
  return copy;
}

void* private_copy_of(void* library) {
  // Where GDAL's is global, the copy must prefer its own symbols. It then also prefers the C library's allocator.
  void* const program = dlopen(nullptr, RTLD_LAZY);
  const bool is_global = dlsym(program, "H5open") != nullptr;
  if (is_global && dlsym(program, "free") != dlsym(library, "free")) return nullptr;
  void* const copy = load_again(holder_of(dlsym(library, "H5open"))->l_name, is_global ? RTLD_DEEPBIND : 0);
  if (copy == nullptr) return nullptr;
  call(copy, "H5dont_atexit");
  // All of its threads share one printer of errors.
  call(copy, "H5Eset_auto2", hid_t{H5E_DEFAULT}, H5E_auto2_t{}, static_cast<void*>(nullptr));
  return copy;
}

const LoadedHdf5& loaded_hdf5() {
  static const LoadedHdf5 loaded = [] {
    void* library = library_of_gdal();
    if (library == nullptr) return LoadedHdf5{};
    hbool_t is_thread_safe = false;
    call(library, "H5is_library_threadsafe", &is_thread_safe);  // which touches no shared state
    const bool is_private = !is_thread_safe;
    if (is_private) library = private_copy_of(library);
    return library != nullptr && fits_the_headers(library) ? LoadedHdf5{library, is_private} : LoadedHdf5{};
  }();
  return loaded;
}

}  // namespace

void* hdf5_library() { return loaded_hdf5().handle; }

bool hdf5_is_private() { return loaded_hdf5().is_private; }

// A program that uses one of the library's variables itself may hold the copy that counts.
void* hdf5_symbol(const char* name) {
  void* const own = dlsym(hdf5_library(), name);
  void* const global = hdf5_is_private() ? own : dlsym(RTLD_DEFAULT, name);
  const link_map* const holder = global == own ? nullptr : holder_of(global);
  return holder != nullptr && holder->l_prev == nullptr ? global : own;
}

std::unique_lock<std::recursive_mutex> lock_hdf5() {
  static auto& mutex = *new std::recursive_mutex;
  return hdf5_is_private() ? std::unique_lock(mutex) : std::unique_lock<std::recursive_mutex>();
}

}  // namespace rcache
