cmake_minimum_required(VERSION 4.4)
project(reader LANGUAGES CXX)

if(NOT TARGET rcache::core)
  find_package(rcache REQUIRED)
endif()
add_executable(reader reader.cpp)
target_link_libraries(reader PRIVATE rcache::core)
