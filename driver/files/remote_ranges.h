#pragma once

#include <cpl_string.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <thread>

#include "file_version.h"
#include "handle_pool.h"
#include "rcache/cache_manager.h"
#include "server.h"

namespace rcache {

// Reads a file on a network in few round trips. Ranges that are expected are merged into spans, and helpers fetch the
// next spans while one is decoded.
//
// The handle's own thread sends only what the source driver would. A helper ends as soon as it has nothing to fetch,
// and with it its connection, so that no idle one keeps a server's worker from the others.
class RemoteRanges {
 public:
  // Whether the source driver asks for all the ranges of a request at once.
  enum class Driver : std::uint8_t { kFetchesInTurn, kFetchesTogether };

  // None for a file that is not on a network. With one thread, there are no helpers.
  static std::unique_ptr<RemoteRanges> of(CacheManager& cache, const FileVersion& file, Driver driver, int threads);
  RemoteRanges(CacheManager& cache, const FileVersion& file, Driver driver, int threads);
  ~RemoteRanges();

  // Replaces what was expected, and starts fetching. `ranges` are in the order of need, and those after the first
  // `needed` are extras. For the handle's thread, whose options then apply, and while no read is under way.
  void expect(std::span<const Range> ranges, std::size_t needed);
  bool expects(const Range& range) const;
  bool has_helpers() const { return threads_ > 1 && server_.bears_company(); }

  // For any thread. Returns how many bytes there were, and raises no error.
  std::size_t read(std::uint64_t offset, std::span<std::byte> target);

 private:
  struct Span;
  struct Plan;

  bool on_owner_thread() const { return owner_ == std::this_thread::get_id(); }
  const VirtualFile& own_file();
  void as_helper(const std::function<bool(const VirtualFile&)>& request);
  void from_any_thread(const std::function<bool(const VirtualFile&)>& request);
  void fetch_first_spans(Plan& plan);
  void move_on_to(std::size_t span);
  bool read_expected(const Range& range, std::span<std::byte> target);

  CacheManager& cache_;
  const FileVersion file_;
  const Driver driver_;
  const int threads_;
  Server& server_;
  std::thread::id owner_ = std::this_thread::get_id();
  // It is kept because GDAL asks for more at a time as reads through a handle follow on from each other.
  std::unique_ptr<VirtualFile> own_file_;
  HandlePool<std::unique_ptr<VirtualFile>> helpers_files_;
  CPLStringList helpers_options_;
  std::unique_ptr<Plan> plan_;  // last: its helpers use the rest
};

}  // namespace rcache
