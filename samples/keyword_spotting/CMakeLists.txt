cmake_minimum_required(VERSION 3.24)
project(KeywordSpotting LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)
# Unwinding would bring in the C library's heap.
add_compile_options(-O2 -fno-exceptions -fno-rtti)

find_package(Ingot REQUIRED)

# export.py puts the archive, the clips to calibrate on and clips.h in the build folder.
file(GLOB calibration "${PROJECT_BINARY_DIR}/calibration/*.safetensors")
ingot_add_model(keywords MODEL "${PROJECT_BINARY_DIR}/keywords.pt2" EMBED_WEIGHTS LEAST_MEMORY
                PRECISION int8 CALIBRATE ${calibration})

add_executable(keyword_spotting main.cpp board.cpp)
target_include_directories(keyword_spotting PRIVATE "${PROJECT_BINARY_DIR}")
target_link_libraries(keyword_spotting PRIVATE keywords)
target_link_options(keyword_spotting PRIVATE -nostartfiles --specs=nano.specs -Wl,--gc-sections
                    "-T${PROJECT_SOURCE_DIR}/board.ld")
