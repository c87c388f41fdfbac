#pragma once

#include <limits>
#include <memory>
#include <mutex>

#include "hdf5_variable.h"
#include "rcache/admission.h"

namespace rcache {

// Decodes the chunks of a netCDF-4 or HDF5 variable itself. Only their addresses come from libhdf5, so decoding
// is not under its lock.
class Hdf5Provider final : public PartProvider {
 public:
  Hdf5Provider(CacheManager& cache, FileVersion file, std::shared_ptr<Hdf5Variable> variable, int threads)
      : table_(cache.table()),
        version_(std::move(file)),
        variable_(std::move(variable)),
        remote_(RemoteRanges::of(cache, version_, RemoteRanges::Driver::kFetchesInTurn, threads)) {}

  VariableDescriptor describe(const std::string& /*variable*/) override { return variable_->stored; }
  void read_part(const ChunkGrid& grid, const ChunkRegion& chunk, const Box& part,
                 std::span<std::byte> target) override;
  bool works_unattended() const override { return dataset_is_open_; }
  bool remote() const override { return remote_ != nullptr; }
  void expect(const ChunkGrid& grid, std::span<const std::int64_t> chunks, std::size_t needed) override;
  int concurrency() const override { return remote_ && !remote_->has_helpers() ? 1 : std::numeric_limits<int>::max(); }
  // The libraries keep one layer of a chunk, or netCDF all of it up to this size.
  bool may_be_held(const ChunkGrid& grid) const override {
    return grid.chunk_box().layers.count == 1 || grid.chunk_bytes() <= 64 * Admission::kMiB;
  }
  std::int64_t working_bytes(const ChunkGrid& /*grid*/) const override {
    return ChunkCoding::working_bytes(variable_->stored);
  }

 private:
  std::vector<hsize_t> origin_of(const ChunkRegion& chunk) const;
  std::int64_t number_of(const std::vector<hsize_t>& origin) const;
  void open_dataset(Hdf5Session& session);
  void locate_together(std::vector<std::vector<hsize_t>> origins);
  ChunkAddress address_of(RawFile& file, const std::vector<hsize_t>& origin);

  ChunkTable& table_;
  const FileVersion version_;
  const std::shared_ptr<Hdf5Variable> variable_;
  const std::unique_ptr<RemoteRanges> remote_;
  KeptDescriptor descriptor_;
  std::atomic<bool> dataset_is_open_ = false;  // opening it makes libhdf5 read the environment
  std::mutex mutex_;                           // guards all below
  std::optional<ChunkTable::Reservation> library_memory_;
  Hdf5Id file_;
  Hdf5Id dataset_;
};

}  // namespace rcache
