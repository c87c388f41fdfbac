#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

// A job is a program with its workers. It has one report.

namespace rcache {

struct Process {
  pid_t id = 0;
  pid_t parent = 0;
  std::string start;  // which tells it from others that have had its number

  // None if it has ended.
  static std::optional<Process> of(pid_t id);
  // Whether it runs its parent's program, and has been forked, started by Python's multiprocessing, or given the
  // RCACHE_REPORT that its parent was started with. A shell's commands are not its workers.
  bool is_a_worker() const;
};

// Has a shell that outlives this process copy a file to its stderr when `process` has ended, and remove the file.
void print_after(const Process& process, const std::string& file);

}  // namespace rcache
