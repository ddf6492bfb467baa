add_executable(kernel_benchmark EXCLUDE_FROM_ALL kernel_benchmark.cpp
               ${PROJECT_SOURCE_DIR}/compiler/analysis/ceilings.cpp)
target_compile_features(kernel_benchmark PRIVATE cxx_std_20)
target_compile_options(kernel_benchmark PRIVATE -O2)
target_include_directories(kernel_benchmark PRIVATE . ${PROJECT_SOURCE_DIR})
target_link_libraries(kernel_benchmark PRIVATE Ingot::runtime)
