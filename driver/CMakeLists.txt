# All of these must be the copies that GDAL itself loads.
find_package(TIFF 4.5 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(CODECS REQUIRED IMPORTED_TARGET libdeflate libzstd)

find_package(CLI11 CONFIG REQUIRED)
add_compile_definitions(RCACHE_VERSION="${PROJECT_VERSION}" RCACHE_FOR_WHEEL=$<BOOL:${RCACHE_FOR_WHEEL}>)
include_directories(include)

if(RCACHE_STATIC_RUNTIME)
  add_link_options(-static-libstdc++ LINKER:--gc-sections
    $<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:LINKER:--exclude-libs=libstdc++.a>)
  # Of libgcc, only the unwinder stays shared, so that exceptions can pass between GDAL and the plugin.
  set(CMAKE_CXX_STANDARD_LIBRARIES "-l:libstdc++.a -lgcc")
endif()

if(RCACHE_FOR_WHEEL)
  include(../packaging/wheel/host.cmake)
else()
  set(gdal GDAL::GDAL)
  set(codecs PkgConfig::CODECS)
  set(tiff TIFF::TIFF)
  add_link_options(LINKER:-z,defs)
endif()

rcache_layer(driver/support rcache_core ${gdal} ${CMAKE_DL_LIBS})
rcache_layer(driver/gate driver_support)
rcache_layer(driver/report driver_support)
rcache_layer(driver/codecs driver_support ${codecs})
rcache_layer(driver/files driver_support)
rcache_layer(driver/source driver_files driver_codecs)
rcache_layer(driver/formats/gdal driver_source)
file(GLOB formats RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS formats/*)
list(REMOVE_ITEM formats driver/formats/gdal)
foreach(format ${formats})
  rcache_layer(${format} driver_formats_gdal)
endforeach()
target_link_libraries(driver_formats_tiff PUBLIC ${tiff})
include(formats/hdf5/late_binding.cmake)
rcache_layer(driver/engine driver_source driver_gate driver_report)
rcache_layer(driver/mdim driver_engine)
rcache_layer(driver/raster driver_mdim)

get_directory_property(layers BUILDSYSTEM_TARGETS)
list(FILTER layers INCLUDE REGEX ^driver_)
set(RCACHE_ENGINE_LAYERS ${layers} PARENT_SCOPE)
add_library(rcache_engine MODULE)
target_link_libraries(rcache_engine PRIVATE ${layers})
string(REGEX MATCH "^[0-9]+\\.[0-9]+" gdal_version ${GDAL_VERSION})
set_target_properties(rcache_engine PROPERTIES OUTPUT_NAME rcache_engine_${gdal_version})

add_library(gdal_RCACHE SHARED front/front.cpp front/bridge.cpp support/virtual_path.cpp $<TARGET_OBJECTS:driver_gate>)
target_include_directories(gdal_RCACHE PUBLIC include PRIVATE gate $<TARGET_PROPERTY:driver_support,INCLUDE_DIRECTORIES>)
target_include_directories(gdal_RCACHE SYSTEM PRIVATE $<TARGET_PROPERTY:GDAL::GDAL,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(gdal_RCACHE PRIVATE ${CMAKE_DL_LIBS})
target_link_options(gdal_RCACHE PRIVATE LINKER:-z,noseparate-code)  # fewer pages to map
add_dependencies(gdal_RCACHE rcache_engine)
foreach(library gdal_RCACHE rcache_engine)
  # Their handlers for drivers, forks and the exit must outlive a dlclose().
  target_link_options(${library} PRIVATE LINKER:-z,nodelete LINKER:--as-needed
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  set_target_properties(${library} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/plugins)
endforeach()

rcache_layer(driver/tool driver_report CLI11::CLI11)
if(RCACHE_FOR_WHEEL)
  add_library(rcache MODULE)  # which Python runs, once it has loaded rasterio's GDAL
  set_target_properties(rcache PROPERTIES PREFIX "" OUTPUT_NAME rcache_tool)
  target_link_options(rcache PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
else()
  add_executable(rcache)
endif()
target_link_libraries(rcache PRIVATE driver_tool driver_report driver_support gdal_RCACHE)
set_target_properties(rcache PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
