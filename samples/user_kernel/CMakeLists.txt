cmake_minimum_required(VERSION 3.24)
project(FindOnsets LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)

find_package(Ingot REQUIRED)

# export.py puts the archive in the build folder.
ingot_add_model(onsets MODEL "${PROJECT_BINARY_DIR}/onsets.pt2" KERNELS audio_kernels.h STANDALONE)

add_executable(find_onsets main.cpp)
target_link_libraries(find_onsets PRIVATE onsets)
