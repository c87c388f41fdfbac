find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)

add_library(rcache_core STATIC
  src/accessor.cpp
  src/buffer.cpp
  src/byte_size.cpp
  src/cache_data_provider.cpp
  src/cache_manager.cpp
  src/chunk_grid.cpp
  src/chunk_store.cpp
  src/eviction_policy.cpp
  src/fork_gate.cpp
  src/keep_rule.cpp
  src/product_cache.cpp
  src/read_plan.cpp
  src/store_folder.cpp
  src/sweep.cpp
  src/variable_cache.cpp
  src/variable_read.cpp
  src/variable_reader.cpp
  src/worker_pool.cpp)
target_include_directories(rcache_core PUBLIC include)
target_link_libraries(rcache_core PUBLIC Threads::Threads PRIVATE PkgConfig::XXHASH)
