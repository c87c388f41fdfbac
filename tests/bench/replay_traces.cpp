// Replays files written through RCACHE_TRACE against the cache, and against whole chunks under three other policies.
//
// usage: replay_traces TRACE...      Prints the decodes of each at several budgets, as a Markdown table.

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>
#include <limits>
#include <map>
#include <set>
#include <sstream>
#include <vector>

#include "rcache/product_cache.h"

namespace rcache {
namespace {

struct Variable {
  std::string product;
  VariableDescriptor descriptor;
  bool upside_down = false;
};

struct Read {
  std::string reader;
  std::vector<std::int64_t> layers;
  Range rows;
  Range columns;
};

struct Trace {
  std::map<std::string, Variable> readers;
  std::vector<Read> reads;
};

Extents next_extents(std::istream& in) {
  std::string text;
  in >> text;
  std::ranges::replace(text, 'x', ' ');
  std::istringstream numbers(text);
  return {std::istream_iterator<std::int64_t>(numbers), {}};
}

Trace read_trace(const std::string& path) {
  const std::map<int, ElementType> types = {{1, ElementType::kUInt8},
                                            {2, ElementType::kUInt16},
                                            {4, ElementType::kUInt32},
                                            {8, ElementType::kUInt64},
                                            {16, ElementType::kComplexFloat64}};
  Trace trace;
  std::ifstream in(path);
  for (std::string kind, reader; in >> kind >> reader;) {
    if (kind == "open") {
      auto& [product, descriptor, upside_down] = trace.readers[reader];
      int size = 0;
      in >> product >> descriptor.name >> size;
      descriptor.type = types.at(size);
      descriptor.shape = next_extents(in);
      descriptor.chunk_shape = next_extents(in);
      in >> upside_down;
    } else {
      Read& read = trace.reads.emplace_back(Read{reader});
      in >> read.rows.start >> read.rows.count >> read.columns.start >> read.columns.count;
      read.layers = next_extents(in);
    }
  }
  if (trace.reads.empty()) throw std::runtime_error(path + " holds no reads");
  return trace;
}

struct Reference {
  std::size_t chunk = 0;
  std::size_t product = 0;
  std::int64_t bytes = 0;
  std::int64_t next_use = std::numeric_limits<std::int64_t>::max();
};

std::vector<Reference> references_of(const Trace& trace) {
  std::map<std::pair<std::string, std::int64_t>, std::size_t> chunks;
  std::map<std::string, std::size_t> products;
  std::map<std::size_t, std::size_t> last_reference;
  std::vector<Reference> references;
  for (const Read& read : trace.reads) {
    const Variable& variable = trace.readers.at(read.reader);
    const ChunkGrid grid(variable.descriptor);
    std::set<std::int64_t> indexes;
    const Range rows = grid.rows().chunks_of(
        variable.upside_down ? Range{grid.rows().size - read.rows.end(), read.rows.count} : read.rows);
    const Range columns = grid.columns().chunks_of(read.columns);
    for (const std::int64_t layer : read.layers) {
      for (std::int64_t i = 0; i < rows.count * columns.count; ++i) {
        indexes.insert(grid.index_of(grid.place_of(layer).slab, rows.start + i / columns.count,
                                     columns.start + i % columns.count));
      }
    }
    for (const std::int64_t index : indexes) {
      const std::size_t chunk =
          chunks.try_emplace({variable.product + variable.descriptor.name, index}, chunks.size()).first->second;
      if (last_reference.contains(chunk)) references[last_reference[chunk]].next_use = std::ssize(references);
      last_reference[chunk] = references.size();
      references.push_back({chunk, products.try_emplace(variable.product, products.size()).first->second,
                            grid.region_of(index).whole().elements() * grid.element_size()});
    }
  }
  return references;
}

enum class Policy : std::uint8_t { kOptimum, kLeastRecent, kOldestProduct };

std::int64_t simulate(const std::vector<Reference>& references, std::int64_t budget, Policy policy) {
  struct Resident {
    Reference last;
    std::int64_t time;
  };
  std::map<std::size_t, Resident> resident;
  std::map<std::size_t, std::int64_t> product_times;
  const auto eviction_order = [&](const auto& entry) {
    const auto& [last, time] = entry.second;
    if (policy == Policy::kOptimum) return std::pair(-last.next_use, time);
    return std::pair(policy == Policy::kOldestProduct ? product_times[last.product] : 0, time);
  };
  std::int64_t loads = 0;
  std::int64_t bytes = 0;
  std::int64_t time = 0;
  for (const Reference& reference : references) {
    product_times[reference.product] = ++time;
    if (!resident.insert_or_assign(reference.chunk, Resident{reference, time}).second) continue;
    ++loads;
    for (bytes += reference.bytes; bytes > budget;) {
      const auto victim = std::ranges::min_element(resident, {}, eviction_order);
      bytes -= victim->second.last.bytes;
      resident.erase(victim);
    }
  }
  return loads;
}

// Decodes and copies nothing: only the decisions count.
class IdleProvider final : public PartProvider, public ElementConverter {
 public:
  explicit IdleProvider(const Trace& trace) : trace_(trace) {}
  VariableDescriptor describe(const std::string& /*variable*/) override { return trace_.readers.at(reader).descriptor; }
  void read_part(const ChunkGrid& /*grid*/, const ChunkRegion& /*chunk*/, const Box& /*part*/,
                 std::span<std::byte> /*target*/) override {}
  void convert(const std::byte* /*from*/, std::byte* /*to*/, std::int64_t /*stride*/,
               std::int64_t /*count*/) const override {}

  std::string reader;  // the one being opened

 private:
  const Trace& trace_;
};

std::int64_t replay(const Trace& trace, std::int64_t budget) {
  CacheManager manager;
  manager.set_memory_limit(budget);
  manager.set_dispose_threshold(0);
  IdleProvider provider(trace);
  std::vector<std::shared_ptr<ProductCache>> products;
  std::map<std::string, std::optional<VariableReader>> readers;
  for (const Read& read : trace.reads) {
    std::optional<VariableReader>& reader = readers[read.reader];
    const Variable& variable = trace.readers.at(provider.reader = read.reader);
    if (!reader) {
      products.push_back(manager.register_product(variable.product, ""));
      reader.emplace(products.back()->variable(provider, variable.descriptor.name), provider);
    }
    reader->read({read.layers, AxisSelection(read.rows), AxisSelection(read.columns), variable.upside_down},
                 {nullptr, 0, 0, 0, &provider});
  }
  return manager.statistics().loads;
}

void print_rows(const std::string& path) {
  const Trace trace = read_trace(path);
  const std::vector<Reference> references = references_of(trace);
  std::int64_t working_set = 0;
  for (const Reference& reference : references) {
    if (reference.next_use == Reference().next_use) working_set += reference.bytes;
  }
  for (const int percent : {25, 67}) {
    const std::int64_t budget = working_set * percent / 100;
    std::cout << "| " << std::filesystem::path(path).stem().string() << " | " << percent << "% | ";
    for (const Policy policy : {Policy::kOptimum, Policy::kLeastRecent, Policy::kOldestProduct}) {
      std::cout << simulate(references, budget, policy) << " | ";
    }
    std::cout << replay(trace, budget) << " |\n";
  }
}

}  // namespace
}  // namespace rcache

int main(int argc, char** argv) {
  std::cout << "| Trace | Budget | Optimum | LRU | Oldest product first | RCACHE |\n|---|--:|--:|--:|--:|--:|\n";
  try {
    for (int argument = 1; argument < argc; ++argument) rcache::print_rows(argv[argument]);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
