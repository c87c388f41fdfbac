# All of these must be the copies that GDAL itself loads.
find_package(TIFF 4.5 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(CODECS REQUIRED IMPORTED_TARGET libdeflate libzstd)

find_package(CLI11 CONFIG REQUIRED)
add_compile_definitions(RCACHE_VERSION="${PROJECT_VERSION}")
include_directories(include)

rcache_layer(driver/support rcache_core GDAL::GDAL ${CMAKE_DL_LIBS})
rcache_layer(driver/gate driver_support)
rcache_layer(driver/codecs driver_support PkgConfig::CODECS)
rcache_layer(driver/files driver_support)
rcache_layer(driver/source driver_files driver_codecs)
rcache_layer(driver/formats/gdal driver_source)
file(GLOB formats RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS formats/*)
list(REMOVE_ITEM formats driver/formats/gdal)
foreach(format ${formats})
  rcache_layer(${format} driver_formats_gdal)
endforeach()
target_link_libraries(driver_formats_tiff PUBLIC TIFF::TIFF)
include(formats/hdf5/late_binding.cmake)
rcache_layer(driver/engine driver_source driver_gate)
rcache_layer(driver/raster driver_engine)

get_directory_property(layers BUILDSYSTEM_TARGETS)
set(RCACHE_ENGINE_LAYERS ${layers} PARENT_SCOPE)
add_library(rcache_engine MODULE)
target_link_libraries(rcache_engine PRIVATE ${layers})
string(REGEX MATCH "^[0-9]+\\.[0-9]+" gdal_version ${GDAL_VERSION})
set_target_properties(rcache_engine PROPERTIES OUTPUT_NAME rcache_engine_${gdal_version})

add_library(gdal_RCACHE SHARED front/front.cpp support/virtual_path.cpp $<TARGET_OBJECTS:driver_gate>)
target_include_directories(gdal_RCACHE PUBLIC include PRIVATE gate $<TARGET_PROPERTY:driver_support,INCLUDE_DIRECTORIES>)
target_include_directories(gdal_RCACHE SYSTEM PRIVATE $<TARGET_PROPERTY:GDAL::GDAL,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(gdal_RCACHE PRIVATE ${CMAKE_DL_LIBS})
target_link_options(gdal_RCACHE PRIVATE LINKER:-z,noseparate-code)  # fewer pages to map
add_dependencies(gdal_RCACHE rcache_engine)
foreach(library gdal_RCACHE rcache_engine)
  # Their handlers for drivers, forks and the exit must outlive a dlclose().
  target_link_options(${library} PRIVATE LINKER:-z,nodelete LINKER:-z,defs LINKER:--as-needed
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  set_target_properties(${library} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/plugins)
endforeach()

rcache_layer(driver/tool driver_support CLI11::CLI11)
add_executable(rcache support/options.cpp)
target_link_libraries(rcache PRIVATE driver_tool gdal_RCACHE)
set_target_properties(rcache PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
