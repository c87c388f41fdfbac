#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <stdexcept>
#include <vector>

#include "rcache/product_cache.h"

namespace rcache {

constexpr std::int64_t kKiB = 1024;
constexpr std::int64_t kMiB = 1024 * kKiB;

// A variable of 32-bit values that each tell their position. It counts the loads of every chunk.
class FakeSource : public CacheDataProvider {
 public:
  FakeSource(Extents shape, Extents chunk_shape)
      : descriptor_{"", ElementType::kUInt32, std::move(shape), std::move(chunk_shape)} {}

  static std::uint32_t value_at(std::int64_t layer, std::int64_t row, std::int64_t column) {
    return static_cast<std::uint32_t>(layer * 16'777'259 + row * 4099 + column);
  }

  VariableDescriptor describe(const std::string& /*variable*/) override { return descriptor_; }

  void read_chunk(const ChunkGrid& /*grid*/, const ChunkRegion& chunk, std::span<std::byte> target) override {
    if (before_load) before_load(chunk.index);
    std::byte* to = target.data();
    for (const std::int64_t layer : chunk.layers) {
      for (std::int64_t row = chunk.rows().start; row < chunk.rows().end(); ++row) {
        for (std::int64_t column = chunk.columns().start; column < chunk.columns().end(); ++column) {
          const std::uint32_t value = value_at(layer, row, column);
          std::memcpy(to, &value, sizeof value);
          to += sizeof value;
        }
      }
    }
    const std::scoped_lock lock(mutex_);
    ++loads_by_chunk_[chunk.index];
    ++loads;
  }

  int concurrency() const override { return threads; }
  bool works_unattended() const override { return unattended; }
  std::uint64_t confirm(const ChunkGrid& /*grid*/, std::int64_t /*index*/, std::uint64_t wanted) override {
    if (wanted != version) throw std::runtime_error("changed");
    return wanted;
  }
  std::uint64_t chunk_version(const ChunkGrid& /*grid*/, std::int64_t /*index*/) override { return version; }

  std::map<std::int64_t, int> loads_by_chunk() {
    const std::scoped_lock lock(mutex_);
    return loads_by_chunk_;
  }

  std::function<void(std::int64_t)> before_load;
  std::atomic<std::int64_t> loads = 0;
  int threads = 1;
  bool unattended = true;
  std::uint64_t version = 0;

 private:
  VariableDescriptor descriptor_;
  std::mutex mutex_;
  std::map<std::int64_t, int> loads_by_chunk_;
};

// Reads through a VariableCache or a VariableReader, and checks every value.
template <typename Read>
void check_read(const Selection& selection, const Read& read, std::int64_t height = 0) {
  std::vector<std::uint32_t> values(static_cast<std::size_t>(selection.elements()));
  read(Target::packed(values.data(), 4, selection.rows.count(), selection.columns.count()));
  auto value = values.begin();
  for (const std::int64_t layer : selection.layers) {
    for (std::int64_t row = 0; row < selection.rows.count(); ++row) {
      for (std::int64_t column = 0; column < selection.columns.count(); ++column, ++value) {
        if (*value !=
            FakeSource::value_at(layer, selection.upside_down ? height - 1 - selection.rows[row] : selection.rows[row],
                                 selection.columns[column])) {
          FAIL() << "at layer " << layer << ", row " << selection.rows[row] << ", column " << selection.columns[column];
        }
      }
    }
  }
}

// One open handle on a fake file.
struct FakeHandle {
  FakeHandle(CacheManager& manager, const std::string& path, FakeSource& source)
      : product(manager.register_product(path, "1")), reader(product->variable(source, "v"), source) {}

  void read(const std::vector<std::int64_t>& layers, const Range& rows, const Range& columns,
            std::string_view accessor = kDefaultAccessor) {
    const Selection selection{layers, AxisSelection(rows), AxisSelection(columns)};
    check_read(selection, [&](const Target& target) { reader.read(selection, target, {accessor}); });
  }

  VariableCache& variable() const { return reader.variable(); }

  std::shared_ptr<ProductCache> product;
  VariableReader reader;
};

// Counted from the chunks themselves, to check the table's accounts.
inline std::int64_t resident_bytes(VariableCache& variable) {
  const ChunkTable::Lock lock(variable.table());
  std::int64_t bytes = 0;
  for (const auto& [index, entry] : variable.account().entries) bytes += entry.chunk->elements.size();
  return bytes;
}

inline void set_budget(CacheManager& manager, std::int64_t bytes) {
  manager.set_dispose_threshold(0);
  manager.set_memory_limit(bytes);
}

}  // namespace rcache
