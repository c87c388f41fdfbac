# A wheel has only the headers of GDAL and its codecs. Their symbols come through the bridge: see driver/front/bridge.h.

# An empty library with the bridge's name, so that the wheel lacks none that it names.
file(CONFIGURE OUTPUT empty.c CONTENT "")
add_library(rcache_host SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
target_include_directories(rcache_host SYSTEM INTERFACE $<TARGET_PROPERTY:GDAL::GDAL,INTERFACE_INCLUDE_DIRECTORIES>)
set(gdal -Wl,--push-state,--no-as-needed rcache_host -Wl,--pop-state)

set(CMAKE_INSTALL_RPATH $ORIGIN)
