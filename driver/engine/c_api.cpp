#include <cpl_conv.h>
#include <cpl_error.h>

#include <filesystem>
#include <stdexcept>

#include "budget.h"
#include "cache_domain.h"
#include "dataset_name.h"
#include "met_files.h"
#include "rcache.h"
#include "rcache/cache_manager.h"
#include "settings.h"

namespace {

using rcache::CacheManager;

template <typename Action>
int guarded(const Action& action) {
  try {
    action(CacheManager::instance());
    return 0;
  } catch (const std::exception& error) {
    CPLError(CE_Failure, CPLE_IllegalArg, "RCACHE: %s", error.what());
    return -1;
  }
}

std::string_view accessor_named(const char* name) {
  return name == nullptr || *name == '\0' ? rcache::kDefaultAccessor : name;
}

}  // namespace

int rcache_advance_accessor(const char* name) {
  return guarded([=](CacheManager& manager) { manager.advance_accessor(accessor_named(name)); });
}

int rcache_clear_accessor(const char* name) {
  return guarded([=](CacheManager& manager) { manager.clear_accessor(accessor_named(name)); });
}

int rcache_clear() {
  rcache::forget_met_files();
  return guarded([](CacheManager& manager) { manager.clear(); });
}

int rcache_invalidate(const char* path) {
  return guarded([=](CacheManager& manager) {
    if (path == nullptr || *path == '\0') throw std::invalid_argument("no path to invalidate");
    const bool in_store = !rcache::Settings::read().store.empty() || rcache::Settings::any_store_is_open();
    const std::string file = rcache::DatasetName::parse(path).path;
    manager.invalidate(
        std::filesystem::weakly_canonical(std::filesystem::absolute(file.empty() ? path : file)).string(), in_store);
    manager.invalidate(rcache::without_credentials(path), in_store);
  });
}

// The options are applied first, or they would count as a later change.
int rcache_set_memory_limit(int64_t bytes) {
  return guarded([=](CacheManager& manager) {
    rcache::Budget::apply(rcache::Settings::read());
    manager.set_memory_limit(bytes);
  });
}

int rcache_set_dispose_threshold(int64_t bytes) {
  return guarded([=](CacheManager& manager) {
    rcache::Budget::apply(rcache::Settings::read());
    manager.set_dispose_threshold(bytes);
  });
}

int rcache_get_statistic(const char* name, int64_t* value) {
  return guarded([=](CacheManager& /*manager*/) {
    rcache::CacheDomain domain;
    const char* const text = domain.item(name, nullptr);
    if (text == nullptr || value == nullptr) {
      throw std::invalid_argument(std::string("no statistic is called ") + (name == nullptr ? "NULL" : name));
    }
    *value = CPLAtoGIntBig(text);
  });
}
