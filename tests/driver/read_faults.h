#pragma once

#include <atomic>
#include <cstdint>

// Makes some calls of read() and fread() fail with EIO, in every library of the program that links it.
namespace rcache::read_faults {

// For the threads that have not called on_this_thread().
inline std::atomic<bool> on_other_threads = false;
inline std::atomic<std::int64_t> injected = 0;

void on_this_thread(bool on);

}  // namespace rcache::read_faults
