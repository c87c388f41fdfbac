#pragma once

#include <list>
#include <unordered_map>

#include "format.h"

namespace rcache {

// Works out how many chunks one handle would decode without the plugin, by playing its reads through GDAL's block cache
// and the driver's own. It gives the handle all of the block cache, so it errs towards too few.
class StockModel {
 public:
  StockModel(const SourceVariable& source, const ChunkGrid& grid, bool is_stream);

  std::int64_t loads_for(const Selection& selection);

 private:
  class LeastRecentlyUsed {
   public:
    LeastRecentlyUsed(std::int64_t room, std::int64_t bytes_each);
    // Tells whether it was there.
    bool use(std::int64_t key);

   private:
    std::size_t capacity_;
    std::list<std::int64_t> order_;
    std::unordered_map<std::int64_t, std::list<std::int64_t>::iterator> places_;
  };

  const ChunkGrid& grid_;
  const Format::Stock::Blocks kind_;
  const bool is_stream_;
  LeastRecentlyUsed blocks_;
  LeastRecentlyUsed library_;
};

}  // namespace rcache
