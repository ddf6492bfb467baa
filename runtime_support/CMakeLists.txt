# The library that generated code links. It builds with no -march flag: each kernel is compiled once
# per instruction set under a target pragma, and the choice is made at run time.
find_package(Threads REQUIRED)

file(GLOB runtime_sources CONFIGURE_DEPENDS src/*.cpp src/cpu/*.cpp)
add_library(ingot_runtime STATIC ${runtime_sources})
add_library(Ingot::runtime ALIAS ingot_runtime)
set_target_properties(ingot_runtime PROPERTIES EXPORT_NAME runtime POSITION_INDEPENDENT_CODE ON
                      CXX_STANDARD 17 CXX_EXTENSIONS OFF)
target_compile_features(ingot_runtime PUBLIC cxx_std_17)
target_include_directories(ingot_runtime
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>
  PRIVATE src)
# Unoptimized kernels are a hundred times slower, which no debug build of an application wants.
# Type information stays, since a caller's sanitizer checks virtual calls against it.
target_compile_options(ingot_runtime PRIVATE -O2 -Wall -Wextra -Wpedantic -fno-exceptions
                       -ffunction-sections -fdata-sections)
# These undo flags of the enclosing project; see ingot/floating_point.h and ingot/cpu/windows_stack.h.
target_compile_options(ingot_runtime PRIVATE -fno-fast-math -fno-math-errno
                       $<$<PLATFORM_ID:Windows>:-fno-lto>)
target_link_libraries(ingot_runtime PUBLIC Threads::Threads)
