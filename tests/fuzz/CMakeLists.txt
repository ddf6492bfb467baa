# A project of its own, since libFuzzer needs Clang. It instruments the parsers, and takes the rest
# of Ingot from the usual build, whose folder is INGOT_BUILD_DIR.
cmake_minimum_required(VERSION 3.24)
project(IngotFuzzer LANGUAGES CXX)
get_filename_component(root ${PROJECT_SOURCE_DIR}/../.. ABSOLUTE)
list(PREPEND CMAKE_MODULE_PATH ${root}/cmake)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

find_package(fmt REQUIRED)
find_package(libzip REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Libtorch 2.11 REQUIRED)

file(GLOB parsers CONFIGURE_DEPENDS ${root}/compiler/ir/*.cpp ${root}/compiler/frontend/*.cpp)
add_executable(fuzzer main.cpp mutators.cpp targets.cpp zip_entries.cpp ${parsers}
               ${root}/compiler/weights/safetensors.cpp ${root}/runtime_support/src/weights.cpp)
target_compile_features(fuzzer PRIVATE cxx_std_20)
target_include_directories(fuzzer PRIVATE ${root} ${root}/runtime_support/include)
target_compile_definitions(fuzzer PRIVATE _GLIBCXX_ASSERTIONS)
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize=vptr -fno-sanitize-recover=all)
target_compile_options(fuzzer PRIVATE -O1 -gline-tables-only ${sanitizers})
# Their coverage would guide nothing.
set_source_files_properties(mutators.cpp zip_entries.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
target_link_options(fuzzer PRIVATE ${sanitizers})
foreach(component system aten runtime)
  target_link_libraries(fuzzer PRIVATE ${INGOT_BUILD_DIR}/lib/libingot_${component}.a)
endforeach()
target_link_libraries(fuzzer PRIVATE fmt::fmt libzip::zip nlohmann_json::nlohmann_json
                                     Libtorch::libtorch)
