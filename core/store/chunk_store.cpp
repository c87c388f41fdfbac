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
#include <cstring>
#include <ctime>
#include <system_error>
#include <utility>

#include "store_folder.h"

namespace rcache {
namespace {

using namespace std::chrono_literals;

// An entry is its contents, then their checksum. Changing that, or what contents mean, needs a new version.
constexpr std::uint64_t kFormatVersion = 2;
using Checksum = XXH128_hash_t;
static_assert(sizeof(Checksum) == MappedFile::kChecksumBytes);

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

// An entry's file, open for reading.
class OpenEntry : Pinned {
 public:
  OpenEntry(const StoreFolder& folder, const ChunkStore::Key& key)
      : key_(key),
        path_(folder.entry_path(key.text())),
        descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)) {
    if (descriptor_ < 0 || fstat(descriptor_, &status_) != 0 || status_.st_uid != geteuid()) status_ = {};
  }
  ~OpenEntry() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  // Of its contents. Negative if it is absent.
  std::int64_t size() const { return status_.st_size - std::int64_t{sizeof(Checksum)}; }

  bool read_into(std::span<std::byte> target) {
    Checksum stored{};
    const bool sound = size() == std::ssize(target) && transfer(read, descriptor_, target) &&
                       transfer(read, descriptor_, std::as_writable_bytes(std::span<Checksum>(&stored, 1))) &&
                       XXH128_isEqual(stored, checksum_of(key_, target)) != 0;
    if (sound) refresh();
    return sound;
  }

  std::unique_ptr<MappedFile> map() {
    refresh();
    return MappedFile::of(descriptor_, status_, path_, [key = key_](std::span<const std::byte> bytes) {
      const Checksum found = checksum_of(key, bytes.first(bytes.size() - sizeof(Checksum)));
      return std::memcmp(&found, bytes.last(sizeof found).data(), sizeof found) == 0;
    });
  }

 private:
  void refresh() {
    if (std::time(nullptr) - status_.st_mtime > kRefreshSeconds && futimens(descriptor_, nullptr) == 0)
      fstat(descriptor_, &status_);
  }

  const ChunkStore::Key key_;
  const std::string path_;
  const int descriptor_;
  struct stat status_{};
};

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

ChunkStore::ChunkStore(std::string folder, std::int64_t limit, std::string writer)
    : folder_(std::move(folder)), limit_(limit), writer_(std::move(writer)) {}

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
  if (OpenEntry(*folder, key).read_into(target)) return true;
  const auto patience = std::min(2s + std::chrono::milliseconds(target.size() / kSlowDecoding), 8000ms);
  const StoreFolder::Claim claim(*folder, key.low, patience);
  if (OpenEntry(*folder, key).read_into(target)) return true;
  // At once, since a worker process may be ended as soon as it has its pixels.
  if (decode()) publish(*folder, key, target);
  return false;
}

std::optional<Buffer> ChunkStore::map(const Key& key, std::int64_t size) {
  const auto folder = attach();
  if (!folder) return std::nullopt;
  OpenEntry entry(*folder, key);
  std::unique_ptr<MappedFile> file = entry.size() == size ? entry.map() : nullptr;
  return file ? std::optional(Buffer(std::move(file), size)) : std::nullopt;
}

std::optional<std::string> ChunkStore::get(const Key& key, std::int64_t most_bytes) {
  const auto folder = attach();
  if (!folder) return std::nullopt;
  OpenEntry entry(*folder, key);
  if (entry.size() < 0 || entry.size() > most_bytes) return std::nullopt;
  std::string record(static_cast<std::size_t>(entry.size()), '\0');
  return entry.read_into(std::as_writable_bytes(std::span(record))) ? std::optional(std::move(record)) : std::nullopt;
}

void ChunkStore::put(const Key& key, std::string_view record) {
  if (const auto folder = attach()) publish(*folder, key, std::as_bytes(std::span(record)));
}

void ChunkStore::publish(StoreFolder& folder, const Key& key, std::span<const std::byte> contents) try {
  const std::size_t size = contents.size() + sizeof(Checksum);
  // Exceeding this limit would raise a signal.
  if (rlimit most{}; getrlimit(RLIMIT_FSIZE, &most) == 0 && size > most.rlim_cur) {
    throw std::system_error(EFBIG, std::generic_category());
  }
  const auto incoming = folder.reserve(key.text(), static_cast<std::int64_t>(size), limit_);
  if (!incoming) return;
  const Checksum checksum = checksum_of(key, contents);
  const bool written = transfer(write, incoming->descriptor, contents) &&
                       transfer(write, incoming->descriptor, std::as_bytes(std::span<const Checksum>(&checksum, 1)));
  const bool closed = close(incoming->descriptor) == 0;
  if (written && closed && std::rename(incoming->path.c_str(), folder.entry_path(key.text()).c_str()) == 0) return;
  const int error = errno;
  // Otherwise it has been trimmed meanwhile.
  if (unlink(incoming->path.c_str()) == 0) throw std::system_error(error, std::generic_category());
} catch (const std::runtime_error& error) {
  warn(std::string("does not take new chunks: ") + error.what());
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
