cmake_minimum_required(VERSION 3.24)
project(AudioEffect LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)

find_package(Ingot REQUIRED)

# export.py puts the archive in the build folder.
ingot_add_model(overdrive MODEL "${PROJECT_BINARY_DIR}/overdrive.pt2" STANDALONE)

add_executable(audio_effect main.cpp wav.cpp)
target_link_libraries(audio_effect PRIVATE overdrive)
