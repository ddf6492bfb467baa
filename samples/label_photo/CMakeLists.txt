cmake_minimum_required(VERSION 3.24)
project(LabelPhoto LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)

find_package(Ingot REQUIRED)
find_package(libjpeg-turbo 3 REQUIRED)

# export.py puts the archive and the labels in the build folder.
ingot_add_model(resnet18 MODEL "${PROJECT_BINARY_DIR}/resnet18.pt2" STANDALONE)

add_executable(label_photo main.cpp)
target_link_libraries(label_photo PRIVATE resnet18 libjpeg-turbo::turbojpeg)
target_compile_definitions(label_photo PRIVATE "LABELS_PATH=\"${PROJECT_BINARY_DIR}/labels.txt\"")
