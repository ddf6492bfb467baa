cmake_minimum_required(VERSION 3.24)
project(CudaStream LANGUAGES CXX CUDA)
set(CMAKE_CXX_STANDARD 17)

find_package(Ingot REQUIRED)

# export.py puts the archive in the build folder.
ingot_add_model(classifier MODEL "${PROJECT_BINARY_DIR}/classifier.pt2" TARGET cuda STANDALONE)

# Plain C++: the model brings the CUDA runtime and its headers.
add_executable(cuda_stream main.cpp)
target_link_libraries(cuda_stream PRIVATE classifier)
