find_package(Threads REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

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
add_library(rcache::core ALIAS rcache_core)
set_target_properties(rcache_core PROPERTIES EXPORT_NAME core)
target_compile_features(rcache_core PUBLIC cxx_std_20)
target_include_directories(rcache_core PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_include_directories(rcache_core SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_link_libraries(rcache_core PUBLIC Threads::Threads)
