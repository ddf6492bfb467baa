find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

set(INGOT_DEFAULT_CXX c++ CACHE STRING "The compiler of `ingot run` where CXX is not set")
configure_file(configuration.h.in configuration.h @ONLY ESCAPE_QUOTES)

ingot_add_component(ingot_cli commands)
# These measure the machine, in every configuration.
set_source_files_properties(ceilings.cpp profile.cpp PROPERTIES COMPILE_OPTIONS -O2)
target_include_directories(ingot_cli PUBLIC ${PROJECT_BINARY_DIR})
target_link_libraries(ingot_cli
  PUBLIC ingot_ir
  PRIVATE ingot_aten ingot_codegen ingot_frontend ingot_ops ingot_passes ingot_runtime
          ingot_user_kernels ingot_weights nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})

add_executable(ingot main/main.cpp)
target_link_libraries(ingot PRIVATE ingot_cli CLI11::CLI11)
add_executable(Ingot::ingot ALIAS ingot)
