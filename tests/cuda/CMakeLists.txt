# The host harness: a library in place of CUDA's, and a script in place of nvcc. Both need the
# toolkit's headers, and GCC's instrumentation.
find_package(CUDAToolkit 12 QUIET)
if(CUDAToolkit_FOUND)
  find_path(INGOT_CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
endif()
if(NOT INGOT_CUDNN_INCLUDE_DIR OR NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  message(STATUS "The CUDA harness is not built: it needs GCC, the CUDA Toolkit and cuDNN")
  return()
endif()
set(cuda_headers ${CUDAToolkit_INCLUDE_DIRS} ${INGOT_CUDNN_INCLUDE_DIR})

file(GLOB sources CONFIGURE_DEPENDS harness/*.cpp)
add_library(cuda_harness SHARED ${sources})
target_compile_features(cuda_harness PRIVATE cxx_std_20)
target_include_directories(cuda_harness SYSTEM PRIVATE ${cuda_headers})
# Fibers jump between stacks, which a shadow stack forbids.
target_compile_options(cuda_harness PRIVATE -O2 -fcf-protection=none -fno-semantic-interposition
                       -Wno-missing-field-initializers)
target_link_libraries(cuda_harness PRIVATE ingot_runtime ${CMAKE_DL_LIBS})
target_link_options(cuda_harness PRIVATE LINKER:--exclude-libs,ALL
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/harness/symbols.map)
set_source_files_properties(harness/numbers.cpp PROPERTIES COMPILE_OPTIONS -O3)
set_target_properties(cuda_harness PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

list(JOIN cuda_headers "\" -isystem \"" cuda_headers)
configure_file(harness/nvcc.in nvcc @ONLY)
configure_file(harness/prelude.h prelude.h COPYONLY)
configure_file(harness/launch.h launch.h COPYONLY)
configure_file(harness/instructions.h instructions.h COPYONLY)
configure_file(harness/device_radix_sort.cuh cub/device/device_radix_sort.cuh COPYONLY)
configure_file(harness/control.h cuda_harness.h COPYONLY)
add_custom_command(OUTPUT prelude.h.gch COMMAND ./nvcc --precompile
  DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/nvcc ${CMAKE_CURRENT_BINARY_DIR}/prelude.h
          ${CMAKE_CURRENT_BINARY_DIR}/launch.h ${CMAKE_CURRENT_BINARY_DIR}/instructions.h)
add_custom_target(cuda_harness_prelude ALL DEPENDS prelude.h.gch)
add_dependencies(cuda_harness cuda_harness_prelude)
