cmake_minimum_required(VERSION 3.24)
project(RankSentences LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)

find_package(Ingot REQUIRED)
find_package(ICU REQUIRED COMPONENTS uc)

# export.py puts the archive and the vocabulary in the build folder.
ingot_add_model(minilm MODEL "${PROJECT_BINARY_DIR}/hub/model.pt2" STANDALONE)

add_executable(rank_sentences main.cpp word_piece.cpp)
target_link_libraries(rank_sentences PRIVATE minilm ICU::uc)
target_compile_definitions(rank_sentences
  PRIVATE "VOCABULARY_PATH=\"${PROJECT_BINARY_DIR}/vocab.txt\"")
