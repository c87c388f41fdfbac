#pragma once

#include <cpl_string.h>

namespace rcache {

class LayerReader;

// The metadata domain RCACHE. It is never listed, so it does not leak into copies.
class CacheDomain {
 public:
  static bool is(const char* domain) { return domain != nullptr && EQUAL(domain, "RCACHE"); }

  // `reader` is none for a dataset without bands. A result lasts until the next call.
  char** list(LayerReader* reader);
  const char* item(const char* name, LayerReader* reader);

 private:
  void update_counters();

  CPLStringList items_;
};

}  // namespace rcache
