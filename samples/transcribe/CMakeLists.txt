cmake_minimum_required(VERSION 3.24)
project(Transcribe LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)

set(PRECISION archive CACHE STRING "archive (float32), bf16, fp16, int8 or int4")

find_package(Ingot REQUIRED)
find_package(CLI11 REQUIRED)
find_package(ICU REQUIRED COMPONENTS uc)
find_library(SNDFILE_LIBRARY sndfile REQUIRED)
find_path(SNDFILE_INCLUDE_DIR sndfile.hh REQUIRED)
find_library(SOXR_LIBRARY soxr REQUIRED)
find_path(SOXR_INCLUDE_DIR soxr.h REQUIRED)

# export.py puts the archive and the vocabulary in the build folder. `listen` writes the shared
# state and `decode` reads it.
ingot_add_model(whisper MODEL "${PROJECT_BINARY_DIR}/whisper.pt2" STANDALONE PRECISION ${PRECISION}
                SHARE_STATE heard_keys heard_values)

add_executable(transcribe main.cpp sound.cpp transcriber.cpp)
target_include_directories(transcribe SYSTEM PRIVATE "${SNDFILE_INCLUDE_DIR}" "${SOXR_INCLUDE_DIR}")
target_link_libraries(transcribe
  PRIVATE whisper CLI11::CLI11 ICU::uc "${SNDFILE_LIBRARY}" "${SOXR_LIBRARY}")
target_compile_definitions(transcribe
  PRIVATE "VOCABULARY_PATH=\"${PROJECT_BINARY_DIR}/vocabulary.txt\"")
