#include "trace.h"

#include <unistd.h>

#include <fstream>
#include <sstream>

#include "wording.h"

namespace rcache {

std::function<void(const Selection&)> start_trace(const Settings& settings, const Route& route, const ChunkGrid& grid) {
  if (settings.trace.empty()) return nullptr;
  // Lines are written whole, so those of several handles and processes do not mix.
  const auto append = [path = settings.trace](const std::ostringstream& line) {
    if (!(std::ofstream(path, std::ios::app) << line.str() + '\n' << std::flush)) {
      throw std::runtime_error("cannot append to RCACHE_TRACE='" + path + "'");
    }
  };
  static std::atomic<std::int64_t> readers = 0;
  const std::string reader = std::to_string(getpid()) + '.' + std::to_string(++readers);
  const VariableDescriptor& descriptor = grid.descriptor();
  std::ostringstream opening;
  opening << "open " << reader << ' ' << std::hash<std::string>()(route.product->key()) << ' '
          << std::hash<std::string>()(route.key.text()) << ' ' << grid.element_size() << ' '
          << shape_text(descriptor.shape) << ' ' << shape_text(descriptor.chunk_shape) << ' ' << route.upside_down;
  append(opening);
  return [=](const Selection& selection) {
    std::ostringstream line;
    line << "read " << reader;
    for (const Range& range : {selection.rows.bounds(), selection.columns.bounds()}) {
      line << ' ' << range.start << ' ' << range.count;
    }
    line << ' ' << shape_text({selection.layers.begin(), selection.layers.end()});
    append(line);
  };
}

}  // namespace rcache
