// A reader of its own on the cache, without GDAL. Its "file" is a multiplication table.

#include <rcache/product_cache.h>

#include <array>
#include <cstring>
#include <iostream>

class Table : public rcache::CacheDataProvider {
 public:
  rcache::VariableDescriptor describe(const std::string& name) override {
    return {name, rcache::ElementType::kInt64, /*shape=*/{1000, 1000}, /*chunk_shape=*/{100, 100}};
  }

  // A real reader would decompress the chunk here.
  void read_chunk(const rcache::ChunkGrid& /*grid*/, const rcache::ChunkRegion& chunk,
                  std::span<std::byte> target) override {
    for (std::int64_t row = chunk.rows().start; row < chunk.rows().end(); ++row) {
      for (std::int64_t column = chunk.columns().start; column < chunk.columns().end(); ++column) {
        const std::int64_t value = row * column;
        std::memcpy(target.data(), &value, sizeof value);
        target = target.subspan(sizeof value);
      }
    }
  }
};

int main() {
  Table table;
  rcache::CacheManager& manager = rcache::CacheManager::instance();
  const auto product = manager.register_product("table", "version 1");
  std::array<std::int64_t, 2> values{};
  for (int time = 0; time < 3; ++time) {
    product->read(table, "products", /*offsets=*/{7, 99}, /*shape=*/{1, 2}, std::as_writable_bytes(std::span(values)));
  }
  std::cout << values[0] << ' ' << values[1] << " from " << manager.statistics().loads << " loads\n";
}
