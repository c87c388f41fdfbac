# Loading libhdf5 takes longer than the rest of the engine, so the engine does not link to it. See hdf5_library.h.

# Not through FindHDF5 or pkg-config, which prefer the system's copy to a conda prefix's.
find_path(HDF5_INCLUDE_DIR hdf5.h PATH_SUFFIXES hdf5/serial REQUIRED)
find_library(HDF5_LIBRARY NAMES hdf5 hdf5_serial NAMES_PER_DIR REQUIRED)
execute_process(COMMAND ${CMAKE_OBJDUMP} -p -T ${HDF5_LIBRARY} OUTPUT_VARIABLE contents COMMAND_ERROR_IS_FATAL ANY)

string(REGEX MATCH "SONAME +([^\n]+)" ignored "${contents}")
set(header "#define RCACHE_HDF5_LIBRARY \"${CMAKE_MATCH_1}\"\n")
# Its public functions, and the variables behind its predefined identifiers.
string(REGEX MATCHALL " H5([A-Z]*[a-z][a-z0-9_]*|_?[A-Za-z0-9_]+_g)\n" names "${contents}")
list(TRANSFORM names STRIP)
foreach(name ${names})
  string(APPEND header "#ifndef ${name}\n#define ${name} RCACHE_HDF5(${name})\n#endif\n")
endforeach()
file(GENERATE OUTPUT hdf5/hdf5_names.h CONTENT "${header}")
target_include_directories(driver_formats_hdf5 SYSTEM PUBLIC ${HDF5_INCLUDE_DIR} ${CMAKE_CURRENT_BINARY_DIR}/hdf5)
