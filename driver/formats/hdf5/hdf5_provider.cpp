#include "hdf5_provider.h"

#include "kernels.h"

namespace rcache {
namespace {

// What libhdf5 needs for an open file, mostly for its cache of index nodes.
constexpr std::int64_t kOpenFileBytes = std::int64_t{768} << 10;

// Deeper than any chunk index.
constexpr int kMostIndexLevels = 8;

}  // namespace

std::vector<hsize_t> Hdf5Provider::origin_of(const ChunkRegion& chunk) const {
  return {chunk.offsets.begin() + (variable_->one_row ? 1 : 0), chunk.offsets.end()};
}

std::int64_t Hdf5Provider::number_of(const std::vector<hsize_t>& origin) const {
  std::int64_t number = 0;
  for (std::size_t axis = 0; axis < origin.size(); ++axis) {
    const std::size_t stored_axis = axis + (variable_->one_row ? 1 : 0);
    const GridAxis grid{variable_->stored.shape[stored_axis], variable_->stored.chunk_shape[stored_axis]};
    number = number * grid.chunks() + grid.chunk_of(static_cast<std::int64_t>(origin[axis]));
  }
  return number;
}

void Hdf5Provider::expect(const ChunkGrid& grid, std::span<const std::int64_t> chunks, std::size_t needed) {
  remote_->expect({}, 0);
  std::vector<std::vector<hsize_t>> origins;
  for (const std::int64_t index : chunks) origins.push_back(origin_of(grid.region_of(index)));
  if (!origins.empty()) locate_together(origins);
  std::vector<Range> extents;
  std::size_t needed_extents = 0;
  for (std::size_t number = 0; number < origins.size(); ++number) {
    const ChunkAddress address = variable_->known_address(number_of(origins[number])).value_or(ChunkAddress{});
    if (address.size == 0 || !address.lies_within(version_.stamp.size)) continue;
    extents.push_back({static_cast<std::int64_t>(address.offset), static_cast<std::int64_t>(address.size)});
    if (number < needed) needed_extents = extents.size();
  }
  remote_->expect(extents, needed_extents);
}

// Walks down the index for all chunks at once. Each round stops at the nodes that libhdf5 lacks, and the next has
// them fetched together.
void Hdf5Provider::locate_together(std::vector<std::vector<hsize_t>> origins) {
  std::erase_if(origins,
                [this](const auto& origin) { return variable_->known_address(number_of(origin)).has_value(); });
  if (origins.empty()) return;
  RawFile file(version_, remote_.get(), &descriptor_);
  const std::scoped_lock lock(mutex_);
  Hdf5Session session(file);
  open_dataset(session);
  std::vector<Range> nodes;
  session.defer(*remote_, nodes);
  for (int level = 0; level < kMostIndexLevels && !origins.empty(); ++level) {
    remote_->expect(nodes, nodes.size());
    nodes.clear();
    std::erase_if(origins, [&](const std::vector<hsize_t>& origin) {
      const std::size_t lacking = nodes.size();
      const std::optional<ChunkAddress> address = session.locate(dataset_.get(), origin);
      file.require_unchanged();
      if (address && nodes.size() == lacking) variable_->remember(number_of(origin), *address);
      return nodes.size() == lacking;
    });
  }
}

void Hdf5Provider::read_part(const ChunkGrid& grid, const ChunkRegion& chunk, const Box& part,
                             std::span<std::byte> target) {
  RawFile file(version_, remote_.get(), &descriptor_);
  const ChunkAddress address = address_of(file, origin_of(chunk));
  const bool present = address.size > 0;
  if (present && !address.lies_within(file.size())) throw DamagedChunk("it lies beyond the end of the file");
  Buffer stored = Buffer::scratch(static_cast<std::int64_t>(address.size));
  if (present) file.read(address.offset, stored.span());
  file.require_unchanged();
  if (!present) return copy_strided(address.fill_value.data(), 0, grid.element_size(), part.elements(), target.data());
  ChunkCoding coding{{}, variable_->big_endian};
  for (std::size_t position = 0; position < variable_->codecs.size(); ++position) {
    if ((address.skipped_filters >> position & 1U) == 0) coding.codecs.push_back(variable_->codecs[position]);
  }
  coding.decode(std::move(stored), grid, chunk, part, target);
}

// Needs the lock.
void Hdf5Provider::open_dataset(Hdf5Session& session) {
  if (dataset_.valid()) return;
  library_memory_.emplace(table_, kOpenFileBytes);
  file_ = session.open();
  dataset_ = Hdf5Id(H5Dopen2(file_.get(), variable_->path.c_str(), H5P_DEFAULT));
  if (!dataset_.valid()) throw UseSourceDriver("libhdf5 cannot open the variable again");
  dataset_is_open_ = true;
}

ChunkAddress Hdf5Provider::address_of(RawFile& file, const std::vector<hsize_t>& origin) {
  const std::int64_t number = number_of(origin);
  if (const auto known = variable_->known_address(number)) return *known;

  const std::scoped_lock lock(mutex_);
  Hdf5Session session(file);
  open_dataset(session);
  std::optional<ChunkAddress> address = session.locate(dataset_.get(), origin);
  if (!address) {
    address.emplace();
    if (!session.read_fill_value(dataset_.get(), origin, address->fill_value)) {
      file.require_unchanged();
      throw DamagedChunk("the chunk index cannot be read");
    }
  }
  file.require_unchanged();
  variable_->remember(number, *address);
  return *address;
}

}  // namespace rcache
