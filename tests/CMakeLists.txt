find_package(GTest REQUIRED)
find_package(benchmark REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(PROJ REQUIRED IMPORTED_TARGET proj)
# The interpreter whose GDAL bindings use this GDAL: a conda prefix's, or else the system's.
find_program(RCACHE_PYTHON python3 HINTS ${CMAKE_PREFIX_PATH} /usr PATH_SUFFIXES bin NO_DEFAULT_PATH REQUIRED)

add_executable(core_tests
  core/accessor_test.cpp
  core/admission_test.cpp
  core/budget_test.cpp
  core/buffer_test.cpp
  core/byte_size_test.cpp
  core/concurrency_test.cpp
  core/eviction_policy_test.cpp
  core/memory_shortage_test.cpp
  core/page_costs_test.cpp
  core/read_ahead_test.cpp
  core/reading_test.cpp
  core/store_test.cpp
  core/variable_reader_test.cpp
  core/worker_pool_test.cpp)
target_link_libraries(core_tests PRIVATE rcache_core GTest::gtest_main)
add_test(NAME core COMMAND core_tests --gtest_brief=1)

add_executable(driver_tests driver/georeferencing_test.cpp driver/raster_io_test.cpp)
target_link_libraries(driver_tests PRIVATE GDAL::GDAL PkgConfig::PROJ GTest::gtest_main)
target_compile_definitions(driver_tests PRIVATE RCACHE_SAMPLES="${PROJECT_SOURCE_DIR}/data")
add_dependencies(driver_tests gdal_RCACHE)
add_test(NAME driver COMMAND driver_tests --gtest_brief=1)

add_executable(route_tests driver/file_stamp_test.cpp driver/route_test.cpp)
target_link_libraries(route_tests PRIVATE ${RCACHE_ENGINE_LAYERS} GTest::gtest_main)
target_compile_definitions(route_tests PRIVATE RCACHE_SAMPLES="${PROJECT_SOURCE_DIR}/data")
add_test(NAME route COMMAND route_tests --gtest_brief=1)

add_executable(model_test driver/model_test.cpp driver/read_faults.cpp)
target_link_libraries(model_test PRIVATE gdal_RCACHE GDAL::GDAL GTest::gtest_main ${CMAKE_DL_LIBS})
target_compile_definitions(model_test PRIVATE RCACHE_SAMPLES="${PROJECT_SOURCE_DIR}/data")
set_target_properties(model_test PROPERTIES ENABLE_EXPORTS ON)
add_test(NAME model COMMAND model_test --gtest_brief=1)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  add_test(NAME virtuals COMMAND_EXPAND_LISTS COMMAND ${RCACHE_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/driver/check_virtuals.py
    ${CMAKE_CXX_COMPILER} "$<$<BOOL:1>:-I$<JOIN:$<TARGET_PROPERTY:driver_raster,INCLUDE_DIRECTORIES>,;-I>>")
endif()

add_test(NAME clients COMMAND ${RCACHE_PYTHON} -m pytest tests/clients WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
add_test(NAME differential COMMAND ${RCACHE_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/differential/run.py 1-60 66 102 147)
add_test(NAME install COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install/by_hand ${PROJECT_BINARY_DIR} ${RCACHE_PYTHON})
set_tests_properties(driver model clients differential PROPERTIES
  ENVIRONMENT "PROJ_NETWORK=OFF;PYTHONDONTWRITEBYTECODE=1"
  ENVIRONMENT_MODIFICATION "GDAL_DRIVER_PATH=path_list_prepend:${PROJECT_BINARY_DIR}/plugins;PATH=path_list_prepend:${PROJECT_BINARY_DIR}/bin")

set_tests_properties(clients PROPERTIES COST 1000)  # the longest starts first

# Their files are small, and the plugin would step aside for them.
set_property(TEST driver model APPEND PROPERTY ENVIRONMENT RCACHE_ACCESSOR=default)

add_subdirectory(fuzz)
add_subdirectory(../examples/reader reader)

add_executable(warm_window bench/warm_window.cpp)
target_link_libraries(warm_window PRIVATE GDAL::GDAL benchmark::benchmark)
add_dependencies(warm_window gdal_RCACHE)

add_executable(replay_traces bench/replay_traces.cpp)
target_link_libraries(replay_traces PRIVATE rcache_core)
