#include "mapped_file.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <ctime>
#include <mutex>
#include <utility>

#include "fork_gate.h"
#include "nanoseconds.h"

namespace rcache {
namespace {

// A third of what Linux allows a process.
constexpr int kMostMappedFiles = 20'000;
// Asking the system about the file takes as long as copying several times this much, so smaller reads ask only once in
// each tick of its clock. They still notice at once that the file has been cut.
constexpr std::int64_t kBytesWorthALook = 4096;

std::atomic<int> mapped_files = 0;
thread_local MappedFile* file_being_read = nullptr;
thread_local int guards_on_this_thread = 0;

std::mutex guard_mutex;  // guards the next two
int guarded_threads = 0;
struct sigaction programs_handler;

}  // namespace

MappedFile::Guard::Guard() {
  if (guards_on_this_thread++ > 0) return;
  static constexpr auto kForgetOtherThreads = [] {
    const int left = guards_on_this_thread > 0 ? 1 : 0;
    if (std::exchange(guarded_threads, left) > 0 && left == 0) sigaction(SIGBUS, &programs_handler, nullptr);
  };
  const ForkGate::Pass pass;
  [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, kForgetOtherThreads);
  const std::scoped_lock lock(guard_mutex);
  struct sigaction ours{};
  ours.sa_sigaction = on_bus_error;
  ours.sa_flags = SA_SIGINFO | SA_ONSTACK;
  if (guarded_threads++ == 0) sigaction(SIGBUS, &ours, &programs_handler);
}

MappedFile::Guard::~Guard() {
  if (--guards_on_this_thread > 0) return;
  const ForkGate::Pass pass;
  const std::scoped_lock lock(guard_mutex);
  if (--guarded_threads > 0) return;
  struct sigaction replaced{};
  sigaction(SIGBUS, &programs_handler, &replaced);
  // The program has set another meanwhile.
  if (replaced.sa_sigaction != on_bus_error) sigaction(SIGBUS, &replaced, nullptr);
}

// The read goes on over zeros, and is then told that it has failed.
void MappedFile::on_bus_error(int signal, siginfo_t* info, void* /*context*/) {
  MappedFile* const file = file_being_read;
  if (file != nullptr && info->si_code > 0 && info->si_addr >= file->data() &&
      info->si_addr < file->data() + file->mapping_.size()) {
    file->is_lost_ = true;
    if (mmap(file->data(), file->mapping_.size(), PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) !=
        MAP_FAILED) {
      return;
    }
  }
  // It is the program's. A fault comes again by itself, unlike a signal that was sent.
  sigaction(signal, &programs_handler, nullptr);
  if (info->si_code <= 0) raise(signal);
}

std::unique_ptr<MappedFile> MappedFile::of(int descriptor, const struct stat& status, std::string path,
                                           Check is_sound) {
  const auto size = static_cast<std::size_t>(status.st_size);
  if (mapped_files >= kMostMappedFiles || size < kChecksumBytes) return nullptr;
  void* const start = mmap(nullptr, size, PROT_READ, MAP_SHARED | MAP_POPULATE, descriptor, 0);
  if (start == MAP_FAILED) return nullptr;
  auto file = std::make_unique<MappedFile>(std::span(static_cast<std::byte*>(start), size), std::move(path),
                                           std::move(is_sound));
  file->checked_version_ = nanoseconds(status.st_ctim);
  const auto check = [&file] {
    std::ranges::copy(file->mapping_.last(kChecksumBytes), file->checksum_.begin());
    if (!file->is_sound_(file->mapping_)) file->is_lost_ = true;
  };
  return file->read(status.st_size, check) ? std::move(file) : nullptr;
}

MappedFile::MappedFile(std::span<std::byte> mapping, std::string path, Check is_sound)
    : mapping_(mapping), path_(std::move(path)), is_sound_(std::move(is_sound)) {
  ++mapped_files;
}

MappedFile::~MappedFile() {
  munmap(mapping_.data(), mapping_.size());
  --mapped_files;
}

bool MappedFile::any() { return mapped_files > 0; }

bool MappedFile::read(std::int64_t bytes, const std::function<void()>& use) {
  struct Reading : Guard {
    explicit Reading(MappedFile* file) { file_being_read = file; }
    ~Reading() { file_being_read = nullptr; }
  } const reading(this);
  use();
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  const bool looks = tick_of_last_look_.exchange(nanoseconds(now)) != nanoseconds(now) || bytes >= kBytesWorthALook;
  if (!std::ranges::equal(mapping_.last(kChecksumBytes), checksum_) || (looks && !is_unchanged_on_disk()))
    is_lost_ = true;
  return !is_lost_;
}

// Its time also changes when it is marked as used, or removed, and neither does any harm.
bool MappedFile::is_unchanged_on_disk() {
  struct stat status{};
  stat(path_.c_str(), &status);
  const std::int64_t version = nanoseconds(status.st_ctim);
  if (version == checked_version_) return true;
  if (!is_sound_(mapping_)) return false;
  checked_version_ = version;
  return true;
}

}  // namespace rcache
