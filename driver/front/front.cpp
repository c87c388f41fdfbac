// gdal_RCACHE.so. It links to neither GDAL nor a codec, so that it loads quickly and under any GDAL. The engine lies
// beside it, and is loaded by the first open that is worth taking or the first call of the C API.

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <atomic>
#include <span>

#include "bridge.h"
#include "gate.h"
#include "numbers.h"
#include "rcache.h"

namespace rcache {
namespace {

constexpr int kMinorVersion = GDAL_COMPUTE_VERSION(0, 1, 0);
constexpr bool kIsBridged = RCACHE_FOR_WHEEL;

// The file of the library that holds an address. dladdr() would go through all of its symbols.
const char* file_at(const void* address) noexcept {
  std::pair<const void*, const char*> search(address, "");
  const auto look = [](dl_phdr_info* library, std::size_t /*size*/, void* data) {
    auto& [wanted, name] = *static_cast<decltype(search)*>(data);
    for (const auto& part : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
      const auto offset = reinterpret_cast<std::uintptr_t>(wanted) - library->dlpi_addr - part.p_vaddr;
      if (part.p_type == PT_LOAD && offset < part.p_memsz) name = library->dlpi_name;
    }
    return 0;
  };
  dl_iterate_phdr(look, &search);
  return search.second;
}

// Found at once, since the path may be relative to a folder that the program leaves.
const char* const own_file = realpath(file_at(&kMinorVersion), nullptr);
std::atomic<void*> host = nullptr;  // the GDAL that the driver is registered with
std::atomic<int> host_version = GDAL_VERSION_NUM / kMinorVersion;
std::atomic<void*> loaded = nullptr;

std::string engine_path(int version) {
  const std::string own = own_file == nullptr ? "" : own_file;
  return own.substr(0, own.rfind('/')) + "/rcache_engine_" + std::to_string(version / 100) + '.' +
         std::to_string(version % 100) + ".so";
}

// Not an error, which would end a program that turns errors into exceptions.
void warn(void* gdal, const char* cause) {
  if (const auto raise = RCACHE_FIND(gdal, CPLError)) raise(CE_Warning, CPLE_None, "RCACHE is off: %s.", cause);
}

// None if it cannot be used.
void* engine() {
  static std::atomic<bool> failed = false;
  if (loaded != nullptr || failed) return loaded;
  if (kIsBridged && host == nullptr) return nullptr;
  // Without a bridge, the engine gets an empty library of that name, and so fails for lack of GDAL's symbols.
  [[maybe_unused]] static const bool once = kIsBridged && bridge_to(file_at(dlsym(host, "GDALOpenEx")));
  void* const library = dlopen(engine_path(host_version).c_str(), kIsBridged ? RTLD_NOW : RTLD_LAZY);
  const char* const cause = library == nullptr ? dlerror() : "its engine links to another copy of GDAL";
  if (library != nullptr && (host == nullptr || dlsym(library, "GDALOpenEx") == dlsym(host, "GDALOpenEx")))
    return loaded = library;
  if (!failed.exchange(true)) warn(host, std::string(cause).c_str());
  return nullptr;
}

void register_with(const char* caller) {
  // In Python, a process may have several GDALs, and none among its global symbols. Opening one by name takes longer.
  void* const program = dlopen(nullptr, RTLD_LAZY);
  const bool global = file_at(dlsym(program, "GDALOpenEx")) == caller;
  void* gdal = global ? program : dlopen(caller, RTLD_LAZY | RTLD_NOLOAD);
  if (gdal == nullptr || dlsym(gdal, "GDALVersionInfo") == nullptr) gdal = engine();  // the program has called
  if (gdal == nullptr) return;
  const int version = number_in(RCACHE_FIND(gdal, GDALVersionInfo)("VERSION_NUM")) / kMinorVersion;
  const std::string path = engine_path(version);
  if (access(path.c_str(), F_OK) != 0) return warn(gdal, ("this version of GDAL needs " + path).c_str());
  void* const known = loaded != nullptr ? loaded : host;
  if (known != nullptr && dlsym(known, "GDALOpenEx") != dlsym(gdal, "GDALOpenEx"))
    return warn(gdal, "it serves another copy of GDAL");
  host = gdal;
  host_version = version;
  if (version == GDAL_VERSION_NUM / kMinorVersion) {
    const auto open = [](GDALOpenInfo& info, GDALDriver* likely, const Meeting& meeting) -> GDALDataset* {
      if (engine() == nullptr) return nullptr;
      static const auto open_there = RCACHE_FIND(loaded, rcache_engine_open);
      return open_there(info, likely, meeting);
    };
    const auto report = [](const char* name, const char* reason) {
      if (engine() != nullptr) RCACHE_FIND(loaded, rcache_engine_report)(name, reason);
    };
    const auto look_at = [](GDALOpenInfo& info) {
      if (loaded != nullptr) RCACHE_FIND(loaded, rcache_engine_look_at)(info);
    };
    const auto unload = [] {
      if (loaded != nullptr) RCACHE_FIND(loaded, rcache_engine_unload)();
    };
    register_driver(gdal, {open, report, look_at, unload});
  } else if (engine() != nullptr) {
    RCACHE_FIND(loaded, rcache_engine_register)(gdal);
  }
}

}  // namespace
}  // namespace rcache

// NOLINTNEXTLINE(readability-identifier-naming): GDAL derives the name from the file's.
extern "C" RCACHE_API void GDALRegister_RCACHE() {
  rcache::register_with(rcache::file_at(__builtin_return_address(0)));
}

const char* rcache_engine_file() {
  return rcache::engine() == nullptr ? nullptr : static_cast<link_map*>(rcache::loaded.load())->l_name;
}

#define RCACHE_FORWARD(function, ...) \
  (rcache::engine() == nullptr ? -1 : RCACHE_FIND(rcache::loaded, function)(__VA_ARGS__))

int rcache_advance_accessor(const char* name) { return RCACHE_FORWARD(rcache_advance_accessor, name); }
int rcache_clear_accessor(const char* name) { return RCACHE_FORWARD(rcache_clear_accessor, name); }
int rcache_clear() {
  rcache::forget_met_files();
  return RCACHE_FORWARD(rcache_clear);
}
int rcache_invalidate(const char* path) { return RCACHE_FORWARD(rcache_invalidate, path); }
int rcache_set_memory_limit(int64_t bytes) { return RCACHE_FORWARD(rcache_set_memory_limit, bytes); }
int rcache_set_dispose_threshold(int64_t bytes) { return RCACHE_FORWARD(rcache_set_dispose_threshold, bytes); }
int rcache_get_statistic(const char* name, int64_t* value) { return RCACHE_FORWARD(rcache_get_statistic, name, value); }
