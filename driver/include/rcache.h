/* The C API of the RCACHE plugin. Link to gdal_RCACHE.so, or look the functions up in it. They act on the process's
 * one cache and may be called from any thread. Each returns 0, or -1 after raising a GDAL error. */
#ifndef RCACHE_H
#define RCACHE_H

#include <stdint.h>

#define RCACHE_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* Frees the chunks that only this accessor holds and that it has not used since it was last advanced.
 * NULL and "" name the accessor "default". */
RCACHE_API int rcache_advance_accessor(const char* name);
/* Frees the chunks that only this accessor holds. */
RCACHE_API int rcache_clear_accessor(const char* name);
/* Frees every chunk. */
RCACHE_API int rcache_clear(void);
/* Frees the chunks of a file or subdataset's file, or of every file below a folder. */
RCACHE_API int rcache_invalidate(const char* path);

/* In bytes. A value stands until the matching configuration option changes. */
RCACHE_API int rcache_set_memory_limit(int64_t bytes);
RCACHE_API int rcache_set_dispose_threshold(int64_t bytes);

/* Reads one counter of the RCACHE metadata domain, such as "CHUNK_LOADS". */
RCACHE_API int rcache_get_statistic(const char* name, int64_t* value);

/* Loads the library that does the work, and gives its path. NULL if the plugin is off. */
RCACHE_API const char* rcache_engine_file(void);

#ifdef __cplusplus
}
#endif

#endif
