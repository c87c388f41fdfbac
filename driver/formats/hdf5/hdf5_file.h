#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "dataset_name.h"
#include "hdf5_library.h"
#include "raw_file.h"

namespace rcache {

// Owns an identifier of libhdf5's, which is negative after a failed call.
class Hdf5Id {
 public:
  explicit Hdf5Id(hid_t id = H5I_INVALID_HID) : id_(id) {}
  Hdf5Id(Hdf5Id&& other) noexcept : id_(std::exchange(other.id_, H5I_INVALID_HID)) {}
  Hdf5Id& operator=(Hdf5Id&& other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  Hdf5Id(const Hdf5Id&) = delete;
  Hdf5Id& operator=(const Hdf5Id&) = delete;
  ~Hdf5Id();

  hid_t get() const { return id_; }
  bool valid() const { return id_ >= 0; }

 private:
  hid_t id_;
};

// Where a chunk lies in the file.
struct ChunkAddress {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;  // 0 if it is absent
  std::uint32_t skipped_filters = 0;
  std::array<std::byte, 8> fill_value{};  // of an absent one

  bool lies_within(std::int64_t file_size) const {
    const auto end = static_cast<std::uint64_t>(file_size);
    return size <= end && offset <= end - size;
  }
};

// While it lives, libhdf5 prints no errors on this thread, and files from open() read from `file`. They hold no
// descriptor or lock of their own, so they can be kept from one session to the next.
class Hdf5Session : Pinned {
 public:
  explicit Hdf5Session(RawFile& file);
  ~Hdf5Session();

  // False if there is no libhdf5 to call.
  static bool available(CacheManager& cache);

  // Links to other files lead nowhere.
  Hdf5Id open();
  // In logarithmic time, which libhdf5's own query is not. None if the chunk is absent or the index is damaged.
  std::optional<ChunkAddress> locate(hid_t dataset, const std::vector<hsize_t>& origin);
  // Gives the value of an absent chunk, in the machine's byte order. False if it is not simply absent.
  bool read_fill_value(hid_t dataset, const std::vector<hsize_t>& origin, std::span<std::byte> value);
  // From now on, reading a part of the file that `remote` does not expect fails, and adds that part to `missing`.
  void defer(const RemoteRanges& remote, std::vector<Range>& missing) { deferring_ = {&remote, &missing}; }

 private:
  struct Driver;

  RawFile& file_;
  H5E_auto2_t printer_ = nullptr;
  void* printer_data_ = nullptr;
  bool may_open_ = false;
  // While set, a read of chunk data is only noted.
  bool intercepting_ = false;
  bool intercepted_reads_fail_ = false;
  std::optional<ChunkAddress> intercepted_;
  std::pair<const RemoteRanges*, std::vector<Range>*> deferring_;
};

// Whether libhdf5 shows this process something else than what is on the disk, as far as it tells: it has the file open
// for writing or at another size, or has another file open under this name. A private copy can tell only the first.
bool library_differs_from_disk(const DatasetName& file);

// An attribute's values, which are texts or numbers. Empty if it is absent or of another kind.
struct Attribute {
  std::vector<std::string> texts;
  std::vector<double> numbers;
  bool single_precision = false;

  static Attribute of(hid_t object, const char* name);
};

std::vector<hsize_t> shape_of(hid_t dataset);
// Of a dataset with these creation properties: whether it is virtual, or has external storage.
bool has_data_elsewhere(hid_t creation);
// Whether any dataset of a file from Hdf5Session::open() has, or any link leads out of it.
bool has_anything_elsewhere(hid_t file);

// The links in a group, or anywhere below it, that `matches` accepts. They are relative to the group.
std::vector<std::string> find_links(hid_t file, const std::string& group, bool recursive,
                                    const std::function<bool(const std::string&)>& matches);

}  // namespace rcache
