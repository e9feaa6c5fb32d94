cmake_minimum_required(VERSION 3.19)
project(consumer C CXX Fortran)

foreach(request 999 0.1...0.9 0.1...<${VERSION})
  find_package(isodrop ${request} QUIET)
  if(isodrop_FOUND)
    message(FATAL_ERROR "isodrop ${isodrop_VERSION} answered a request for ${request}")
  endif()
endforeach()

# BACKENDS lists the modules that are installed.
foreach(component cuda hip opencl)
  find_package(isodrop QUIET COMPONENTS cpu ${component})
  if((isodrop_FOUND AND NOT component IN_LIST BACKENDS)
      OR (NOT isodrop_FOUND AND component IN_LIST BACKENDS))
    message(FATAL_ERROR "isodrop_FOUND is '${isodrop_FOUND}' for the component ${component}")
  endif()
endforeach()
find_package(isodrop 1 REQUIRED OPTIONAL_COMPONENTS cuda hip)
find_package(isodrop ${VERSION} EXACT REQUIRED)

add_executable(c consumer.c)
add_executable(cxx consumer.cpp)
add_executable(static consumer.c)
target_link_libraries(c PRIVATE isodrop::isodrop)
target_link_libraries(cxx PRIVATE isodrop::isodrop)
target_link_libraries(static PRIVATE isodrop::static)

add_library(plugin SHARED consumer.c)
target_link_libraries(plugin PRIVATE isodrop::static)
# Its main is the plugin's.
file(WRITE "${CMAKE_BINARY_DIR}/empty.c" "")
add_executable(with_plugin "${CMAKE_BINARY_DIR}/empty.c")
target_link_libraries(with_plugin PRIVATE plugin)

# inline.c needs -lm, which each target must bring.
add_executable(inline inline.c)
add_executable(inline_with_library inline.c)
target_link_libraries(inline PRIVATE isodrop::headers)
target_link_libraries(inline_with_library PRIVATE isodrop::isodrop)

add_executable(threads host.c)
target_link_libraries(threads PRIVATE isodrop::static)

add_executable(noise noise.f90 ${isodrop_FORTRAN_SOURCE})
target_link_libraries(noise PRIVATE isodrop::isodrop)
