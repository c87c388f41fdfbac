#include "chunk_store.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
// So that programs which link to the cache need no further library.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cinttypes>
#include <cstdio>
#include <ctime>
#include <system_error>
#include <utility>

#include "store_folder.h"

namespace rcache {
namespace {

using namespace std::chrono_literals;

// An entry is a chunk's elements, then their checksum. Changing that, or what elements mean, needs a new version.
constexpr std::uint64_t kFormatVersion = 2;
using Checksum = XXH128_hash_t;

// A hit makes an entry young again, unless it is younger than this.
constexpr std::time_t kRefreshSeconds = 60;
// The slowest codecs decode about this many bytes in a millisecond.
constexpr std::size_t kSlowDecoding = 4096;

// It depends on the key, so an entry under another's name is a miss.
Checksum checksum_of(const ChunkStore::Key& key, std::span<const std::byte> elements) {
  return XXH3_128bits_withSeed(elements.data(), elements.size(), key.high ^ key.low);
}

template <typename Byte, typename Call>
bool transfer(const Call& call, int descriptor, std::span<Byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = call(descriptor, bytes.data(), bytes.size());
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
    bytes = bytes.subspan(static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
  }
  return true;
}

bool fetch(const std::string& path, const ChunkStore::Key& key, std::span<std::byte> target) {
  const int entry = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (entry < 0) return false;
  struct stat status{};
  Checksum stored{};
  const bool sound = fstat(entry, &status) == 0 && status.st_uid == geteuid() &&
                     std::cmp_equal(status.st_size, target.size() + sizeof stored) && transfer(read, entry, target) &&
                     transfer(read, entry, std::as_writable_bytes(std::span<Checksum>(&stored, 1))) &&
                     XXH128_isEqual(stored, checksum_of(key, target)) != 0;
  if (sound && std::time(nullptr) - status.st_mtime > kRefreshSeconds) futimens(entry, nullptr);
  close(entry);
  return sound;
}

}  // namespace

ChunkStore::Key ChunkStore::Key::of(std::string_view identity) {
  const XXH128_hash_t hash = XXH3_128bits_withSeed(identity.data(), identity.size(), kFormatVersion);
  return {hash.high64, hash.low64};
}

std::string ChunkStore::Key::text() const {
  std::array<char, 33> digits{};
  std::snprintf(digits.data(), digits.size(), "%016" PRIx64 "%016" PRIx64, high, low);
  return digits.data();
}

ChunkStore::ChunkStore(std::string folder, std::int64_t limit, std::string decoders)
    : folder_(std::move(folder)), limit_(limit), decoders_(std::move(decoders)) {}

bool ChunkStore::has(const Key& key) {
  const auto folder = attach();
  return folder && access(folder->entry_path(key.text()).c_str(), R_OK) == 0;
}

bool ChunkStore::obtain(const Key& key, std::span<std::byte> target, const std::function<bool()>& decode) {
  const auto folder = attach();
  if (!folder) {
    decode();
    return false;
  }
  const std::string path = folder->entry_path(key.text());
  if (fetch(path, key, target)) return true;
  const auto patience = std::min(2s + std::chrono::milliseconds(target.size() / kSlowDecoding), 8000ms);
  const StoreFolder::Claim claim(*folder, key.low, patience);
  if (fetch(path, key, target)) return true;
  if (!decode()) return false;
  // At once, since a worker process may be ended as soon as it has its pixels.
  try {
    publish(*folder, key, target);
  } catch (const std::runtime_error& error) {
    warn(std::string("does not take new chunks: ") + error.what());
  }
  return false;
}

void ChunkStore::publish(StoreFolder& folder, const Key& key, std::span<const std::byte> elements) {
  const std::size_t size = elements.size() + sizeof(Checksum);
  // Exceeding this limit would raise a signal.
  if (rlimit most{}; getrlimit(RLIMIT_FSIZE, &most) == 0 && size > most.rlim_cur) {
    throw std::system_error(EFBIG, std::generic_category());
  }
  const auto incoming = folder.reserve(key.text(), static_cast<std::int64_t>(size), limit_);
  if (!incoming) return;
  const Checksum checksum = checksum_of(key, elements);
  const bool written = transfer(write, incoming->descriptor, elements) &&
                       transfer(write, incoming->descriptor, std::as_bytes(std::span<const Checksum>(&checksum, 1)));
  const bool closed = close(incoming->descriptor) == 0;
  if (written && closed && std::rename(incoming->path.c_str(), folder.entry_path(key.text()).c_str()) == 0) return;
  const int error = errno;
  // Otherwise it has been trimmed meanwhile.
  if (unlink(incoming->path.c_str()) == 0) throw std::system_error(error, std::generic_category());
}

std::shared_ptr<StoreFolder> ChunkStore::attach() {
  try {
    const std::scoped_lock lock(mutex_);
    if (!attached_ || !attached_->intact()) {
      attached_.reset();
      attached_ = std::make_shared<StoreFolder>(folder_);
    }
    return attached_;
  } catch (const std::runtime_error& error) {
    warn(std::string("is not used: ") + error.what());
    return nullptr;
  }
}

void ChunkStore::warn(const std::string& problem) {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(warned_, true)) return;
  warning_ = "the store in " + folder_ + ' ' + problem;
  has_warning_ = true;
}

std::string ChunkStore::take_warning() {
  // The text is never written again.
  return has_warning_.exchange(false) ? warning_ : std::string();
}

}  // namespace rcache
