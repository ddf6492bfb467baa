cmake_minimum_required(VERSION 3.24)
project(Ingot VERSION 0.1.0 LANGUAGES C CXX)

option(INGOT_BUILD_COMPILER "Build the compiler as well as the support library" ON)
option(INGOT_BUILD_TESTS "Build the unit tests" ${PROJECT_IS_TOP_LEVEL})

set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
# The build tree has the layout of an installation, so `ingot` finds its support library in both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_compile_options(-Wall -Wextra)

add_subdirectory(runtime_support)
if(INGOT_BUILD_COMPILER)
  add_subdirectory(compiler)
  add_subdirectory(codegen)
endif()
if(INGOT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(benchmarks/kernels)
endif()
include(cmake/Package.cmake)
