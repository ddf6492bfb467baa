cmake_minimum_required(VERSION 3.24)
project(CCaller LANGUAGES C CXX) # The generated code is C++.
set(CMAKE_C_STANDARD 99)

find_package(Ingot REQUIRED)

# export.py puts the archive in the build folder.
ingot_add_model(spirals MODEL "${PROJECT_BINARY_DIR}/spirals.pt2" STANDALONE C_API)

add_executable(c_caller main.c)
target_link_libraries(c_caller PRIVATE spirals)
