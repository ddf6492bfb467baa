# The library that generated code links. It builds with no -march flag: each kernel is compiled once
# per instruction set under a target pragma, and the choice is made at run time.
file(GLOB runtime_sources CONFIGURE_DEPENDS src/*.cpp src/cpu/*.cpp src/os/*.cpp)
add_library(ingot_runtime STATIC ${runtime_sources})
add_library(Ingot::runtime ALIAS ingot_runtime)
set_target_properties(ingot_runtime PROPERTIES EXPORT_NAME runtime CXX_STANDARD 17 CXX_EXTENSIONS OFF)
target_compile_features(ingot_runtime PUBLIC cxx_std_17)
target_include_directories(ingot_runtime
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>
  PRIVATE src)
# Type information stays, since a caller's sanitizer checks virtual calls against it.
_ingot_set_code_options(ingot_runtime -Wall -Wextra -Wpedantic -fno-exceptions -fno-math-errno
                        -Wno-psabi -ffunction-sections -fdata-sections)
_ingot_link_threads(ingot_runtime)
