#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "mapped_file.h"

namespace rcache {

// Uninitialised memory for a chunk or for decoding one. All but small buffers lie on the pages that PageCosts chooses,
// and go back to the system when freed, so that the heap cannot fragment.
class Buffer {
 public:
  Buffer() = default;
  // Throws std::bad_alloc.
  explicit Buffer(std::int64_t size);
  // The first bytes of a file, which are for reading only.
  Buffer(std::unique_ptr<MappedFile> file, std::int64_t size)
      : data_(file->data()), size_(size), file_(std::move(file)) {}
  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    swap(other);
    return *this;
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  // For work of varying size: rounds the memory up, so that the next such buffer can reuse it.
  static Buffer scratch(std::int64_t size);
  // The memory that a buffer of this size occupies.
  static std::int64_t footprint(std::int64_t size);
  // Gives back the few freed buffers that are kept for reuse.
  static void release_spares();

  std::byte* data() const { return data_; }
  std::int64_t size() const { return size_; }
  std::span<std::byte> span() const { return {data_, static_cast<std::size_t>(size_)}; }

  // None unless it is a part of one. It must then be read through that.
  MappedFile* file() const { return file_.get(); }
  // Has the system supply the pages now. Safe while another thread writes to them.
  void populate() const;

  struct Mapping;

 private:
  void swap(Buffer& other) noexcept;

  std::byte* data_ = nullptr;
  std::int64_t size_ = 0;
  std::int64_t capacity_ = 0;
  std::shared_ptr<Mapping> mapping_;  // none for a small buffer
  std::unique_ptr<MappedFile> file_;
};

}  // namespace rcache
