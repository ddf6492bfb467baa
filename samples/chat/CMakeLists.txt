cmake_minimum_required(VERSION 3.24)
project(Chat LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)

set(PRECISION archive CACHE STRING "archive (float32), bf16, fp16, int8 or int4")

find_package(Ingot REQUIRED)
find_package(CLI11 REQUIRED)
find_package(ICU REQUIRED COMPONENTS uc)
find_library(LLAMA_LIBRARY llama REQUIRED)
find_path(LLAMA_INCLUDE_DIR llama.h REQUIRED)

# export.py puts the archive and the vocabulary in the build folder.
ingot_add_model(smollm2 MODEL "${PROJECT_BINARY_DIR}/hub/model.pt2" STANDALONE PRECISION ${PRECISION})

add_executable(chat main.cpp conversation.cpp tokenizer.cpp)
target_include_directories(chat SYSTEM PRIVATE "${LLAMA_INCLUDE_DIR}")
target_link_libraries(chat PRIVATE smollm2 CLI11::CLI11 ICU::uc "${LLAMA_LIBRARY}")
target_compile_definitions(chat PRIVATE "VOCABULARY_PATH=\"${PROJECT_BINARY_DIR}/vocabulary.gguf\"")
