#pragma once

// Marks a function that is compiled for several instruction sets, of which the loader picks one. ARM needs only one,
// and the thread sanitizer cannot start with such functions.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define RCACHE_KERNEL __attribute__((target_clones("avx2", "default"), flatten))
#else
#define RCACHE_KERNEL
#endif
