cmake_minimum_required(VERSION 3.22)
project(rcache VERSION 0.2.0 DESCRIPTION "A GDAL plugin that decodes each chunk once" LANGUAGES C CXX)

include(CTest)
include(GNUInstallDirs)
option(RCACHE_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)
option(RCACHE_FOR_WHEEL "Build for a GDAL whose library has a name that is not known yet" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Contracting a multiply and an add would round resampled positions otherwise than GDAL does.
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-missing-field-initializers -ffp-contract=off)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options(-Wno-restrict)  # raised wrongly inside std::string
endif()
if(RCACHE_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()

# A conda prefix's libraries need its newer C++ runtime, which the loader finds and the system's linker does not.
add_link_options(LINKER:--allow-shlib-undefined)

find_package(GDAL CONFIG REQUIRED)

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
