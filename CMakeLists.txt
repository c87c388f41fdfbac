cmake_minimum_required(VERSION 4.4)
project(rcache VERSION 0.2.5 DESCRIPTION "A GDAL plugin that decodes each chunk once" LANGUAGES C CXX)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "This needs GCC 16 or later, and ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}.")
endif()

include(CTest)
include(GNUInstallDirs)
option(RCACHE_FOR_WHEEL "Build for a GDAL whose library has a name that is not known yet" OFF)
option(RCACHE_STATIC_RUNTIME "Work in programs that load an older C++ runtime than the compiler's" ON)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile the files of a layer together, which takes less than half as long")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(CMAKE_C_STANDARD 23)
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Contracting a multiply and an add would round resampled positions otherwise than GDAL does.
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-missing-field-initializers -ffp-contract=off)
# In a unity build, GCC takes each source file for a header.
if(CMAKE_UNITY_BUILD)
  add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
endif()

find_package(GDAL CONFIG REQUIRED)
if(GDAL_VERSION VERSION_GREATER_EQUAL 3.7 AND GDAL_VERSION VERSION_LESS 3.12)
  add_compile_options("SHELL:-include stdint.h")  # which some of its headers expect of the standard library's
endif()

# Makes a folder a layer, whose target is its path with underscores. It can include only the headers of the layers that
# it is said to be built on, and of theirs.
function(rcache_layer folder)
  string(REPLACE / _ target ${folder})
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cpp)
  add_library(${target} OBJECT ${sources})
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR}/${folder})
  target_link_libraries(${target} PUBLIC ${ARGN})
endfunction()

add_subdirectory(core)
add_subdirectory(driver)
if(RCACHE_FOR_WHEEL)
  install(TARGETS gdal_RCACHE rcache_engine rcache rcache_host LIBRARY DESTINATION . COMPONENT wheel)
else()
  add_subdirectory(packaging)
endif()
if(BUILD_TESTING)
  add_subdirectory(tests)
endif()
