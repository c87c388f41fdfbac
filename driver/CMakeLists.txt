# All of these must be the copies that GDAL itself loads.
find_package(TIFF 4.5 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(CODECS REQUIRED IMPORTED_TARGET libdeflate libzstd)
# Not through FindHDF5 or pkg-config, which prefer the system's copy to a conda prefix's.
find_path(HDF5_INCLUDE_DIR hdf5.h PATH_SUFFIXES hdf5/serial REQUIRED)
find_library(HDF5_LIBRARY NAMES hdf5 hdf5_serial NAMES_PER_DIR REQUIRED)

add_library(gdal_RCACHE SHARED
  band_path.cpp
  budget.cpp
  c_api.cpp
  cache_domain.cpp
  cached_band.cpp
  cached_dataset.cpp
  dataset_name.cpp
  file_stamp.cpp
  header_memo.cpp
  layer_reader.cpp
  library_view.cpp
  options.cpp
  pixel_converter.cpp
  plugin.cpp
  raster_request.cpp
  report.cpp
  settings.cpp
  source_file.cpp
  source_key.cpp
  virtual_path.cpp
  virtual_version.cpp
  wrappers.cpp
  sources/codec_pipeline.cpp
  sources/driver_call.cpp
  sources/formats.cpp
  sources/gaps.cpp
  sources/gdal_provider.cpp
  sources/hdf5_file.cpp
  sources/hdf5_provider.cpp
  sources/hdf5_route.cpp
  sources/hdf5_variable.cpp
  sources/kernels.cpp
  sources/netcdf_bands.cpp
  sources/orientation_probe.cpp
  sources/png_route.cpp
  sources/raw_file.cpp
  sources/remote_ranges.cpp
  sources/route.cpp
  sources/server.cpp
  sources/tiff_directory.cpp
  sources/tiff_provider.cpp
  sources/tiff_route.cpp
  sources/window_provider.cpp
  sources/zarr_chunk_check.cpp
  sources/zarr_layout.cpp
  sources/zarr_provider.cpp)
target_include_directories(gdal_RCACHE PRIVATE . PUBLIC include)
target_compile_definitions(gdal_RCACHE PRIVATE RCACHE_VERSION="${PROJECT_VERSION}")
target_link_libraries(gdal_RCACHE PRIVATE rcache_core GDAL::GDAL TIFF::TIFF PkgConfig::CODECS ${HDF5_LIBRARY}
  ${CMAKE_DL_LIBS})
target_include_directories(gdal_RCACHE SYSTEM PRIVATE ${HDF5_INCLUDE_DIR})
# Its fork and exit handlers must outlive a dlclose().
target_link_options(gdal_RCACHE PRIVATE LINKER:-z,nodelete LINKER:--as-needed
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(gdal_RCACHE PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/plugins)

find_package(CLI11 CONFIG REQUIRED)
add_executable(rcache
  options.cpp
  tool/bounding_box.cpp
  tool/doctor.cpp
  tool/explain.cpp
  tool/main.cpp
  tool/store.cpp
  tool/tool.cpp
  tool/warm.cpp)
target_include_directories(rcache PRIVATE .)
target_compile_definitions(rcache PRIVATE RCACHE_VERSION="${PROJECT_VERSION}")
target_link_libraries(rcache PRIVATE gdal_RCACHE rcache_core GDAL::GDAL CLI11::CLI11 ${CMAKE_DL_LIBS})
set_target_properties(rcache PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
