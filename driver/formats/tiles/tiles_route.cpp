// GeoPackage and MBTiles: SQLite databases of PNG, JPEG and WebP tiles.

#include <unordered_set>

#include "gdal_provider.h"

namespace rcache {
namespace {

// What is written to a database can lie in these files alone.
bool logs_are_empty(const std::string& database, std::initializer_list<const char*> endings) {
  return std::ranges::all_of(
      endings, [&](const char* ending) { return FileStamp::of(database + ending).value_or(FileStamp{}).size == 0; });
}

// An open handle sees what others write to its database, in each tile that it has not read before.
class TileProvider final : public GdalProvider {
 public:
  TileProvider(const Route& route, const SourceVariable& source)
      : GdalProvider(route, source, source.in_blocks(source.depth()), Access::kParallel),
        database_(route.product->path()) {}

  std::uint64_t chunk_version(const ChunkGrid& /*grid*/, std::int64_t index) override {
    if (!on_owner_thread()) return 0;
    if (seen_.size() > kMostSeen) seen_.clear();
    if (seen_.insert(index).second || source().file->is_edited()) require_unchanged();
    return 0;
  }
  std::uint64_t confirm(const ChunkGrid& /*grid*/, std::int64_t /*index*/, std::uint64_t version) override {
    require_unchanged();
    return version;
  }

 private:
  static constexpr std::size_t kMostSeen = 1 << 14;

  // The log first, since it is emptied into the database. What a journal covers shows in the database's own stamp.
  void require_unchanged() const {
    if (source().file->is_edited() || !logs_are_empty(database_, {"-wal"}))
      throw UseSourceDriver("it has been changed", UseSourceDriver::Then::kFindNewRoute);
    key().require_unchanged();
  }

  const std::string database_;
  std::unordered_set<std::int64_t> seen_;  // for the handle's own thread
};

Route route_tiles(const SourceVariable& source, const RouteOptions& /*options*/) {
  if (source.path.passes_a_mask()) return Route::bypass("GDAL works this mask out from the bands");
  if (source.slow_to_reach()) return Route::bypass("its write-ahead log cannot be watched there");
  if (source.file->is_edited()) return Route::bypass("the program has changed how its tiles are decoded");
  Route route = Route::cached(source);
  if (!route.shared || !logs_are_empty(route.product->path(), {"-wal", "-journal"}))
    return Route::bypass("it is being written to");
  route.provider = std::make_unique<TileProvider>(route, source);
  route.reason = kOwnCodec;
  route.reads_by_blocks = true;
  return route;
}

}  // namespace

const Format kTilesFormat = {.route = route_tiles, .is_a_database = true, .sidecars = Format::Sidecars::kLate};

}  // namespace rcache
