#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "buffer.h"

namespace rcache {

class StoreFolder;

// Decoded chunks and other records in a folder that a user's processes share: one immutable, checksummed file each.
// Every method may be called from any thread. No fault of the folder's fails a read: it makes a miss, and one warning.
class ChunkStore {
 public:
  static constexpr std::int64_t kDefaultLimit = std::int64_t{10} << 30;

  struct Key {
    std::uint64_t high = 0;
    std::uint64_t low = 0;

    // A hash, so that nothing secret in `identity` reaches the disk.
    static Key of(std::string_view identity);
    std::string text() const;
  };

  // Touches the disk only when it is used. `folder` is absolute. `writer` names the code that makes the entries,
  // and is part of every key.
  ChunkStore(std::string folder, std::int64_t limit, std::string writer = {});

  const std::string& folder() const { return folder_; }
  std::int64_t limit() const { return limit_; }
  Key key_for(const std::string& chunk) const { return Key::of(writer_ + '\0' + chunk); }

  // Whether there is an entry, which may yet prove damaged.
  bool has(const Key& key);
  // Fills `target` from the store and returns true, or else through `decode`, and publishes it if that says so. While
  // another process decodes the same chunk, it waits for that, but not for long.
  bool obtain(const Key& key, std::span<std::byte> target, const std::function<bool()>& decode);
  // An entry of this size, in memory that all processes share. None if it is absent or cannot be had that way.
  std::optional<Buffer> map(const Key& key, std::int64_t size);

  // For records whose size is not known beforehand. A later one replaces the earlier.
  std::optional<std::string> get(const Key& key, std::int64_t most_bytes);
  void put(const Key& key, std::string_view record);

  // The first thing that went wrong, once. Otherwise empty.
  std::string take_warning();

 private:
  std::shared_ptr<StoreFolder> attach();
  void publish(StoreFolder& folder, const Key& key, std::span<const std::byte> contents);
  void warn(const std::string& problem);

  const std::string folder_;
  const std::int64_t limit_;
  const std::string writer_;
  std::atomic<bool> has_warning_ = false;
  std::mutex mutex_;  // guards all below
  std::shared_ptr<StoreFolder> attached_;
  bool warned_ = false;
  std::string warning_;
};

}  // namespace rcache
