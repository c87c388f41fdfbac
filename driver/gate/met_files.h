#pragma once

#include "meeting.h"

// The marks that files leave when they are opened. A file that has changed is a new one. For any thread.

namespace rcache {

// Marks a file on a disk, or a subdataset of one, at the cost of one system call.
// Opens that would show vector layers too can be useless where others are not.
Meeting meet(const char* name, const Stake& stake, bool shows_layers);
void forget_met_files();

}  // namespace rcache
