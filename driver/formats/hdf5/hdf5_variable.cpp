#include "hdf5_variable.h"

#include <numeric>

namespace rcache {
namespace {

constexpr H5Z_filter_t kBloscFilter = 32001;
constexpr H5Z_filter_t kZstdFilter = 32015;
constexpr std::int64_t kBytesPerAddress = 64;
// Beyond this, the index starts afresh: looking an address up again costs little beside decoding its chunk.
constexpr std::size_t kMostAddresses = 1 << 14;
// The format's own limit.
constexpr double kLargestChunkBytes = 0x1p32;

double product_of(std::span<const hsize_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), 1.0,
                         [](double a, hsize_t b) { return a * static_cast<double>(b); });
}

}  // namespace

std::optional<ChunkAddress> Hdf5Variable::known_address(std::int64_t chunk) {
  const std::scoped_lock lock(mutex_);
  const auto known = index_.find(chunk);
  return known == index_.end() ? std::nullopt : std::optional(known->second);
}

void Hdf5Variable::remember(std::int64_t chunk, const ChunkAddress& address) {
  const std::scoped_lock lock(mutex_);
  if (index_.size() >= kMostAddresses) index_.clear();
  index_[chunk] = address;
  index_size_ = std::ssize(index_);
}

void Hdf5Variable::forget_addresses() {
  const std::scoped_lock lock(mutex_);
  index_.clear();
}

std::int64_t Hdf5Variable::bytes() const { return 1024 + kBytesPerAddress * index_size_; }

bool Hdf5Variable::has_shape_of(const VariableDescriptor& bands) const {
  if (stored.shape.empty() || one_row) return false;
  const ChunkGrid grid(stored);
  return bands.shape == Extents{grid.layer_count(), grid.rows().size, grid.columns().size};
}

Hdf5Variable::Hdf5Variable(hid_t dataset, std::string path_in_file) : path(std::move(path_in_file)) {
  const Hdf5Id creation(H5Dget_create_plist(dataset));
  const H5D_layout_t layout = H5Pget_layout(creation.get());
  if (has_data_elsewhere(creation.get())) {
    obstacle = "its data lies in other files";
    return;
  }
  storage = layout == H5D_CHUNKED && H5Pget_nfilters(creation.get()) > 0 ? Storage::kFiltered : Storage::kUnfiltered;
  if (layout != H5D_CHUNKED) {
    obstacle = "it is not stored in chunks";
    return;
  }

  const std::vector<hsize_t> shape = shape_of(dataset);
  const std::size_t rank = shape.size();
  std::vector<hsize_t> chunk(rank);
  const std::size_t element_size = H5Tget_size(Hdf5Id(H5Dget_type(dataset)).get());
  if (rank == 0 || H5Pget_chunk(creation.get(), static_cast<int>(rank), chunk.data()) < 0 || product_of(chunk) == 0 ||
      product_of(shape) == 0 || product_of(chunk) * static_cast<double>(element_size) > kLargestChunkBytes) {
    obstacle = "its axes are not those of the bands";
    return;
  }
  stored = {.shape = {shape.begin(), shape.end()}, .chunk_shape = {chunk.begin(), chunk.end()}};
  one_row = rank == 1;
  for (Extents* const axes : {&stored.shape, &stored.chunk_shape}) axes->insert(axes->begin(), one_row ? 1 : 0, 1);
  obstacle = inspect_filters(creation.get(), element_size);
  has_plain_type = inspect_type(dataset);
  if (obstacle.empty() && !has_plain_type) obstacle = kOtherType;
}

std::string Hdf5Variable::inspect_filters(hid_t creation, std::size_t element_size) {
  std::string found;
  int compressors = 0;
  for (int position = 0; position < H5Pget_nfilters(creation); ++position) {
    unsigned flags = 0;
    unsigned first_value = 0;
    std::size_t values = 1;
    const H5Z_filter_t filter =
        H5Pget_filter2(creation, static_cast<unsigned>(position), &flags, &values, &first_value, 0, nullptr, nullptr);
    const std::size_t known = codecs.size();
    const Codec of_plugin = filter == kZstdFilter ? Codec::kZstd : Codec::kBlosc;
    // Where libhdf5 has no plugin for a filter, stock GDAL cannot read the variable either.
    if (filter == H5Z_FILTER_DEFLATE ||
        ((filter == kZstdFilter || filter == kBloscFilter) && H5Zfilter_avail(filter) > 0 && can_decode(of_plugin))) {
      codecs.push_back(filter == H5Z_FILTER_DEFLATE ? Codec::kDeflate : of_plugin);
      if (++compressors > 1) found = "it is compressed twice";
    } else if (filter == H5Z_FILTER_SHUFFLE && first_value == element_size) {
      codecs.push_back(Codec::kShuffle);
    } else if (filter == H5Z_FILTER_FLETCHER32) {
      codecs.push_back(Codec::kFletcher32);
    } else {
      found = "it uses HDF5 filter " + std::to_string(filter);
      library_has_its_filters &= H5Zfilter_avail(filter) > 0;
    }
    filter_names += (position > 0 ? ", " : "") +
                    (codecs.size() > known ? name_of(codecs.back()) : "filter " + std::to_string(filter));
  }
  unsigned chunk_options = 0;
  return H5Pget_chunk_opts(creation, &chunk_options) < 0 || chunk_options != 0 ? "its edge chunks are not filtered"
                                                                               : found;
}

bool Hdf5Variable::inspect_type(hid_t dataset) {
  const Hdf5Id type(H5Dget_type(dataset));
  using enum ElementType;
  for (const auto& [element, little, big] :
       {std::tuple{kInt8, H5T_STD_I8LE, H5T_STD_I8BE}, std::tuple{kUInt8, H5T_STD_U8LE, H5T_STD_U8BE},
        std::tuple{kInt16, H5T_STD_I16LE, H5T_STD_I16BE}, std::tuple{kUInt16, H5T_STD_U16LE, H5T_STD_U16BE},
        std::tuple{kInt32, H5T_STD_I32LE, H5T_STD_I32BE}, std::tuple{kUInt32, H5T_STD_U32LE, H5T_STD_U32BE},
        std::tuple{kInt64, H5T_STD_I64LE, H5T_STD_I64BE}, std::tuple{kUInt64, H5T_STD_U64LE, H5T_STD_U64BE},
        std::tuple{kFloat32, H5T_IEEE_F32LE, H5T_IEEE_F32BE}, std::tuple{kFloat64, H5T_IEEE_F64LE, H5T_IEEE_F64BE}}) {
    big_endian = H5Tequal(type.get(), big) > 0;
    stored.type = element;
    if (big_endian || H5Tequal(type.get(), little) > 0) return true;
  }
  return false;
}

}  // namespace rcache
