#include "cache_domain.h"

#include <stdexcept>
#include <string>

#include "budget.h"
#include "layer_reader.h"

namespace rcache {

char** CacheDomain::list(LayerReader* reader) {
  update_counters();
  if (reader != nullptr) reader->describe(items_);
  return items_.List();
}

const char* CacheDomain::item(const char* name, LayerReader* reader) {
  if (name == nullptr) return nullptr;
  update_counters();
  if (items_.FindName(name) < 0 && reader != nullptr) reader->describe(items_);
  return items_.FetchNameValue(name);
}

void CacheDomain::update_counters() {
  CacheStatistics now = CacheManager::instance().statistics();
  try {
    const Budget budget = Budget::preview(Settings::read());
    now.memory_limit = budget.limit;
    now.dispose_threshold = budget.dispose_threshold;
  } catch (const std::invalid_argument& error) {
    CPLError(CE_Failure, CPLE_IllegalArg, "%s", error.what());
  }
  items_.Clear();
  for (const auto& [name, value] :
       {std::pair{"CHUNK_LOADS", now.loads}, std::pair{"CHUNK_HITS", now.hits}, std::pair{"STORE_HITS", now.store_hits},
        std::pair{"REPEAT_LOADS", now.repeat_loads}, std::pair{"EVICTIONS", now.evictions},
        std::pair{"BYTES_CACHED", now.bytes_cached}, std::pair{"MEMORY_LIMIT", now.memory_limit},
        std::pair{"DISPOSE_THRESHOLD", now.dispose_threshold}}) {
    items_.AddNameValue(name, std::to_string(value).c_str());
  }
}

}  // namespace rcache
