#include "settings.h"

#include <cpl_conv.h>
#include <cpl_multiproc.h>
#include <cpl_string.h>
#include <dlfcn.h>
#include <gdal.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bitset>
#include <charconv>
#include <filesystem>
#include <map>

#include "options.h"
#include "rcache/cache_manager.h"
#include "rcache/fork_gate.h"
#include "sources/formats.h"

namespace rcache {
namespace {

constexpr int kDefaultMostThreads = 8;
constexpr int kMostThreads = 256;

int usable_cores() {
  static const int cores = [] {
    cpu_set_t allowed;
    const int counted = CPLGetNumCPUs();
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? std::min(counted, CPU_COUNT(&allowed)) : counted;
  }();
  return cores;
}

std::optional<int> thread_count(const std::string& text) {
  if (EQUAL(text.c_str(), "ALL_CPUS")) return usable_cores();
  int count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc{} || *end != '\0' || count < 1) return std::nullopt;
  return count;
}

int threads_option() {
  if (const std::string own = option("RCACHE_THREADS"); !own.empty()) {
    const auto count = thread_count(own);
    if (!count || *count > kMostThreads) {
      reject("RCACHE_THREADS", "a whole number from 1 to " + std::to_string(kMostThreads) + ", or ALL_CPUS");
    }
    return *count;
  }
  const std::string shared = option("GDAL_NUM_THREADS");
  if (shared.empty()) return std::min(usable_cores(), kDefaultMostThreads);
  return std::min(thread_count(shared).value_or(1), kMostThreads);
}

std::string drivers_option() {
  const CPLStringList names(CSLTokenizeString2(option("RCACHE_DRIVERS").toupper(), ",; ", 0));
  std::string drivers;
  for (int i = 0; i < names.size(); ++i) {
    bool known = false;
    std::string accepted;
    for (const Format& format : formats()) {
      accepted += std::string(accepted.empty() ? "" : ", ") + format.driver;
      if (!EQUAL(names[i], format.driver) && !EQUAL(names[i], format.other_name)) continue;
      known = true;
      drivers += "," + CPLString(format.driver).toupper() + ",";
    }
    if (!known) reject("RCACHE_DRIVERS", "names from this list, separated by commas: " + accepted);
  }
  return drivers;
}

std::string report_option() {
  std::string text = option("RCACHE_REPORT");
  if (EQUAL(text.c_str(), "stderr")) return "stderr";
  if (!text.empty() && !CPLString(text).tolower().endsWith(".json")) {
    reject("RCACHE_REPORT", "stderr, or the name of a file that ends in .json");
  }
  return text;
}

// The code that decodes. Two installations of one GDAL version may have other codecs.
std::string decoders() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&GDALVersionInfo), &library);
  std::error_code ignored;
  return RCACHE_VERSION " " + std::string(GDALVersionInfo("--version")) +
         std::filesystem::canonical(library.dli_fname == nullptr ? "" : library.dli_fname, ignored).string();
}

constexpr auto kWords =
    std::to_array<std::string_view>({"GTIFF", "TIFF", "JPEG", "JP2", "JXL", "YCBCR", "NETCDF", "HDF", "GRIB", "ZARR",
                                     "PNG", "WEBP", "HFA", "RRD", "PAM", "OSR", "PROJ", "GEOREF"});
// Names that start with one of these may have such a word anywhere.
constexpr auto kGeneralPrefixes = std::to_array<std::string_view>({"GDAL_", "USE_", "CONVERT_"});

// A quick first sieve, since the whole environment is searched at each open.
bool may_concern_decoding(const char* entry) {
  constexpr auto kSlot = [](const char* text) {
    return ((text[0] & 31U) << 10) | ((text[1] & 31U) << 5) | (text[2] & 31U);
  };
  static const auto starts = [&] {
    std::bitset<1 << 15> known;
    for (const std::string_view word : kWords) known.set(kSlot(word.data()));
    for (const std::string_view word : kGeneralPrefixes) known.set(kSlot(word.data()));
    return known;
  }();
  return entry[0] != '\0' && entry[1] != '\0' && starts[kSlot(entry)];
}

bool concerns_decoding(std::string_view name) {
  const bool general =
      std::ranges::any_of(kGeneralPrefixes, [&](std::string_view start) { return name.starts_with(start); });
  return name != "GRIB_CACHEMAX" && std::ranges::any_of(kWords, [&](std::string_view word) {
           return general ? name.find(word) != std::string_view::npos : name.starts_with(word);
         });
}

}  // namespace

Settings Settings::read() {
  const ForkGate::Pass pass;
  const std::string store = store_option();
  return {size_option("RCACHE_MEMORY_LIMIT"),
          size_option("RCACHE_DISPOSE_THRESHOLD").value_or(CacheManager::kDefaultDisposeThreshold),
          threads_option(),
          switch_option("RCACHE_DIRECT_DECODE"),
          drivers_option(),
          report_option(),
          option("RCACHE_TRACE"),
          store,
          store_limit_option(store)};
}

bool Settings::allows(std::string_view driver) const {
  return drivers.empty() || drivers.find("," + CPLString(std::string(driver)).toupper() + ",") != std::string::npos;
}

void Settings::apply() const {
  static std::atomic<std::int64_t> applied_limit = -1;
  static std::atomic<std::int64_t> applied_threshold = -1;
  CacheManager& manager = CacheManager::instance();
  const std::int64_t limit = memory_limit ? *memory_limit : std::clamp<std::int64_t>(GDALGetCacheMax64(), 0, 1LL << 59);
  if (applied_threshold.exchange(dispose_threshold) != dispose_threshold)
    manager.set_dispose_threshold(dispose_threshold);
  if (applied_limit.exchange(limit) != limit) manager.set_memory_limit(limit);
  manager.set_threads(threads);

  const std::shared_ptr<ChunkStore> current = manager.store();
  if (const std::string warning = current ? current->take_warning() : ""; !warning.empty()) {
    CPLError(CE_Warning, CPLE_FileIO, "RCACHE: %s.", warning.c_str());
  }
  if (current ? current->folder() != store || current->limit() != store_limit : !store.empty()) {
    manager.set_store(store.empty() ? nullptr : std::make_shared<ChunkStore>(store, store_limit, decoders()));
  }
}

std::string decoding_options() {
  std::map<std::string, std::string> options;
  const auto collect = [&options](const char* const* list, bool any_case) {
    for (; list != nullptr && *list != nullptr; ++list) {
      if (!may_concern_decoding(*list)) continue;
      const std::string_view entry = *list;
      std::string_view name = entry.substr(0, entry.find('='));
      const CPLString capitals = any_case ? CPLString(std::string(name)).toupper() : CPLString();
      if (any_case) name = capitals;
      if (concerns_decoding(name)) options[std::string(name)] = entry.substr(name.size());
    }
  };
  collect(environ, false);
  collect(CPLStringList(CPLGetConfigOptions()).List(), true);
  collect(CPLStringList(CPLGetThreadLocalConfigOptions()).List(), true);
  std::string text;
  for (const auto& [name, value] : options) text.append(name).append(value).push_back('\0');
  return text;
}

}  // namespace rcache
