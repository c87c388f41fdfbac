# What `cmake --install` and CPack's Debian package put where.
include(CMakePackageConfigHelpers)

set(python_folder lib/python3/dist-packages)
file(GLOB own_python RELATIVE ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_PREFIX}/lib/python3.*/*-packages)
if(own_python AND NOT CMAKE_INSTALL_PREFIX STREQUAL /usr)
  list(GET own_python -1 python_folder)
endif()
set(RCACHE_PLUGIN_DIR ${CMAKE_INSTALL_LIBDIR}/gdalplugins CACHE STRING "Where the plugin goes, below the prefix")
set(RCACHE_PYTHON_DIR ${python_folder} CACHE STRING "Where the Python module goes, below the prefix")

# Relative paths, so that the prefix can be moved.
file(RELATIVE_PATH from_bin /${CMAKE_INSTALL_BINDIR} /${RCACHE_PLUGIN_DIR})
file(RELATIVE_PATH from_module /${RCACHE_PYTHON_DIR}/rcache /${RCACHE_PLUGIN_DIR})
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/plugin_folder ${from_module})
set_target_properties(rcache PROPERTIES INSTALL_RPATH "$ORIGIN/${from_bin}")
set_target_properties(rcache rcache_engine PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

install(TARGETS rcache)
install(TARGETS gdal_RCACHE rcache_engine LIBRARY DESTINATION ${RCACHE_PLUGIN_DIR})
install(FILES ../driver/python/rcache/__init__.py ../driver/python/rcache/py.typed
  ${CMAKE_CURRENT_BINARY_DIR}/plugin_folder DESTINATION ${RCACHE_PYTHON_DIR}/rcache)
install(DIRECTORY ../driver/include/ TYPE INCLUDE)
install(FILES ../LICENSE ../README.md ../CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/gdal-rcache)
install(DIRECTORY ../docs DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/gdal-rcache)

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/rcache)
install(TARGETS rcache_core EXPORT rcache-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT rcache-targets NAMESPACE rcache:: DESTINATION ${config_folder})
write_basic_package_version_file(rcache-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES rcache-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/rcache-config-version.cmake DESTINATION ${config_folder})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME gdal-rcache)
set(CPACK_PACKAGE_CONTACT "The gdal-rcache maintainers")
set(CPACK_PACKAGE_DESCRIPTION "Makes programs that read rasters through GDAL share decoded chunks.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_OUTPUT_CONFIG_FILE ${PROJECT_BINARY_DIR}/CPackConfig.cmake)
include(CPack)
