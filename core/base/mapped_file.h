#pragma once

#include <sys/stat.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "pinned.h"

namespace rcache {

// A file that ends in its checksum, mapped so that all processes hold one copy of it. Whatever is done to the file
// afterwards makes the mapping lost, and never ends the program. For any thread.
class MappedFile : Pinned {
 public:
  using Check = std::function<bool(std::span<const std::byte>)>;
  static constexpr std::size_t kChecksumBytes = 16;

  // Touching the lost end of a file raises SIGBUS. The handler for that is there only while some thread has one of
  // these. read() takes one itself, so a further one merely saves system calls over many reads.
  class Guard : Pinned {
   public:
    Guard();
    ~Guard();
  };

  // None if it does not pass the check, or the process has too many mappings. `status` is the descriptor's.
  static std::unique_ptr<MappedFile> of(int descriptor, const struct stat& status, std::string path, Check is_sound);
  MappedFile(std::span<std::byte> mapping, std::string path, Check is_sound);
  ~MappedFile();

  static bool any();
  // To be touched only within read().
  std::byte* data() const { return mapping_.data(); }
  bool is_lost() const { return is_lost_; }
  // Runs `use`, which takes about that many bytes, and tells whether it has seen the file as it was checked.
  bool read(std::int64_t bytes, const std::function<void()>& use);

 private:
  static void on_bus_error(int signal, siginfo_t* info, void* context);
  bool is_unchanged_on_disk();

  const std::span<std::byte> mapping_;
  const std::string path_;
  const Check is_sound_;
  std::array<std::byte, kChecksumBytes> checksum_{};
  std::atomic<std::int64_t> checked_version_ = 0;
  std::atomic<std::int64_t> tick_of_last_look_ = 0;
  std::atomic<bool> is_lost_ = false;
};

}  // namespace rcache
