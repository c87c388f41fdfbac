#include "read_faults.h"

#include <dlfcn.h>
#include <sys/types.h>

#include <cerrno>
#include <cstddef>
#include <optional>

namespace rcache::read_faults {
namespace {

constexpr std::uint64_t kOneIn = 61;

thread_local std::optional<bool> on_here;

bool fails_now() {
  static std::atomic<std::uint64_t> calls = 0;
  if (!on_here.value_or(on_other_threads) || ++calls % kOneIn != 0) return false;
  ++injected;
  errno = EIO;
  return true;
}

}  // namespace

void on_this_thread(bool on) { on_here = on; }

// Their own names, so that they do not clash with the headers' fortified declarations.
__attribute__((visibility("default"))) ssize_t faulty_read(int file, void* data, std::size_t size) asm("read");
__attribute__((visibility("default"))) ssize_t faulty_pread(int file, void* data, std::size_t size,
                                                            off_t at) asm("pread");
__attribute__((visibility("default"))) std::size_t faulty_fread(void* data, std::size_t size, std::size_t count,
                                                                void* file) asm("fread");

ssize_t faulty_read(int file, void* data, std::size_t size) {
  static const auto real = reinterpret_cast<decltype(&faulty_read)>(dlsym(RTLD_NEXT, "read"));
  return fails_now() ? -1 : real(file, data, size);
}

ssize_t faulty_pread(int file, void* data, std::size_t size, off_t at) {
  static const auto real = reinterpret_cast<decltype(&faulty_pread)>(dlsym(RTLD_NEXT, "pread"));
  return fails_now() ? -1 : real(file, data, size, at);
}

std::size_t faulty_fread(void* data, std::size_t size, std::size_t count, void* file) {
  static const auto real = reinterpret_cast<decltype(&faulty_fread)>(dlsym(RTLD_NEXT, "fread"));
  return fails_now() ? 0 : real(data, size, count, file);
}

}  // namespace rcache::read_faults
