#pragma once

#include "meeting.h"

// The marks that files leave when they are opened. A file that has changed is a new one. For any thread.

namespace rcache {

// Marks a file on a disk, or a subdataset of one, at the cost of one system call.
Meeting meet(const char* name, const Stake& stake);
void forget_met_files();

}  // namespace rcache
