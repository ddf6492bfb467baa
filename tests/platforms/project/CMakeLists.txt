# The tour and its driver, built as a customer's project with a toolchain file builds a model.
cmake_minimum_required(VERSION 3.24)
project(Tour LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_COMPILE_WARNING_AS_ERROR ON)

find_package(Ingot REQUIRED)
ingot_add_model(tour MODEL "${ARCHIVE}" EMBED_WEIGHTS STANDALONE OPTIONS ${OPTIONS})
if(NOT MSVC)
  target_compile_options(tour PRIVATE -Wall -Wextra)
endif()

add_executable(driver ../driver.cpp ${MORE_SOURCES})
target_compile_definitions(driver PRIVATE EMBEDDED_WEIGHTS)
target_link_libraries(driver PRIVATE tour)
