# Fails where Clang's package is there but its libraries or headers are not, as on Debian with
# `clang` alone. That package would stop whichever project loads it, so this one tries first.
cmake_minimum_required(VERSION 3.24)
project(ClangProbe LANGUAGES C CXX)
find_package(Clang CONFIG REQUIRED)
find_path(clang_headers clang/Format/Format.h PATHS ${CLANG_INCLUDE_DIRS} NO_DEFAULT_PATH REQUIRED)
find_path(llvm_headers llvm/ADT/StringRef.h PATHS ${LLVM_INCLUDE_DIRS} NO_DEFAULT_PATH REQUIRED)
file(WRITE ${PROJECT_BINARY_DIR}/main.cpp "int main() {}\n")
add_executable(probe ${PROJECT_BINARY_DIR}/main.cpp)
target_link_libraries(probe PRIVATE clangFormat)
