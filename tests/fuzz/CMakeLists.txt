# Every build compiles the fuzzers. `./dev fuzz` builds with clang, and links and runs them.
option(RCACHE_FUZZ "Link the fuzzers with libFuzzer" OFF)

set(driver ${PROJECT_SOURCE_DIR}/driver)
set(names_sources ${driver}/files/dataset_name.cpp ${driver}/files/file_stamp.cpp ${driver}/support/virtual_path.cpp)
set(codecs_sources ${driver}/codecs/codec_pipeline.cpp ${driver}/codecs/kernels.cpp)
set(header_sources ${driver}/source/header_record.cpp)
pkg_check_modules(CODECS REQUIRED IMPORTED_TARGET libdeflate libzstd)

foreach(name names sizes store header codecs grid)
  if(RCACHE_FUZZ)
    add_executable(fuzz_${name} ${name}.cpp ${${name}_sources})
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer LINKER:--as-needed)
  else()
    add_library(fuzz_${name} OBJECT ${name}.cpp)
  endif()
  target_include_directories(fuzz_${name} PRIVATE ${driver}/support ${driver}/codecs ${driver}/files ${driver}/source)
  target_link_libraries(fuzz_${name} PRIVATE rcache_core GDAL::GDAL PkgConfig::CODECS)
endforeach()
