cmake_minimum_required(VERSION 3.24)
project(MolecularDynamics LANGUAGES C CXX) # The generated code is C++.
set(CMAKE_C_STANDARD 99)

find_package(Ingot REQUIRED)

# export.py puts the archive in the build folder.
ingot_add_model(potential MODEL "${PROJECT_BINARY_DIR}/potential.pt2" STANDALONE C_API)

add_executable(molecular_dynamics main.c)
target_link_libraries(molecular_dynamics PRIVATE potential)
