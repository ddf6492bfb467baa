# The options of Ingot's own build. docs/installing.md describes them.

# Another project builds the compiler only if it has no other way to get one.
set(needs_compiler ON)
if(CMAKE_CROSSCOMPILING OR INGOT_EXECUTABLE)
  set(needs_compiler OFF)
elseif(NOT PROJECT_IS_TOP_LEVEL AND NOT DEFINED INGOT_BUILD_COMPILER)
  _ingot_find_compiler(executable problem ${PROJECT_VERSION})
  if(NOT problem)
    set(needs_compiler OFF)
  endif()
endif()
option(INGOT_BUILD_COMPILER "Build the compiler as well as the support library" ${needs_compiler})
if(INGOT_BUILD_COMPILER AND CMAKE_CROSSCOMPILING AND NOT PROJECT_IS_TOP_LEVEL)
  message(FATAL_ERROR "A cross-compiled ingot could not compile models on this machine. "
                      "Turn INGOT_BUILD_COMPILER off, and set INGOT_EXECUTABLE to the host's.")
endif()

option(INGOT_BUILD_CUDA_HARNESS "Build the stand-in for a GPU, even without the tests" OFF)

# A build of the support library alone must not need Catch2.
set(needs_tests OFF)
if(PROJECT_IS_TOP_LEVEL AND INGOT_BUILD_COMPILER)
  set(needs_tests ON)
endif()
option(INGOT_BUILD_TESTS "Build the unit tests" ${needs_tests})
option(INGOT_INSTALL "Add rules that install Ingot" ${PROJECT_IS_TOP_LEVEL})
option(INGOT_BUNDLE_LIBRARIES "Install libtorch and the compiler's other libraries with it" OFF)
option(INGOT_UNITY_BUILD "Compile the files of each folder of the compiler together" ON)
