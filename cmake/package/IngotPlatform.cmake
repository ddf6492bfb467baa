# What the support library and generated code need of each platform and compiler.
cmake_policy(VERSION 3.20...3.24)

# Bare metal has no threads, and WebAssembly has them if the project's flags say -pthread.
if(CMAKE_SYSTEM_NAME MATCHES "^(Generic|Emscripten|WASI)" OR MSVC)
  set_property(GLOBAL PROPERTY INGOT_LINKS_THREADS OFF)
else()
  set_property(GLOBAL PROPERTY INGOT_LINKS_THREADS ON)
endif()

function(_ingot_link_threads target)
  get_property(links_threads GLOBAL PROPERTY INGOT_LINKS_THREADS)
  if(links_threads)
    find_package(Threads REQUIRED)
    target_link_libraries(${target} PUBLIC Threads::Threads)
  endif()
endfunction()

# Gives a target's C++ files the options that follow, in the spelling of GCC, and those that make
# its results right.
function(_ingot_set_code_options target)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "MSVC")
    message(FATAL_ERROR "Ingot's code needs the vector extensions of GCC or Clang. In Visual "
                        "Studio, choose clang-cl: cmake -T ClangCL")
  endif()
  # Unoptimized loops are a hundred times slower, which no debug build of an application wants.
  # The others undo flags of the project; see ingot/floating_point.h and ingot/cpu/windows_stack.h.
  set(options -O2 -fno-fast-math ${ARGN})
  if(CMAKE_CXX_COMPILER_ID MATCHES "Clang")
    list(APPEND options -ffp-contract=on)
  endif()
  if(WIN32)
    list(APPEND options -fno-lto)
  endif()
  if(CMAKE_SIZEOF_VOID_P EQUAL 4 AND NOT CMAKE_SYSTEM_NAME MATCHES "Emscripten|WASI" AND
     CMAKE_SYSTEM_PROCESSOR MATCHES "^(i.86|[xX]86|x86_64|AMD64)$")
    list(APPEND options -msse2 -mfpmath=sse)
  endif()
  if(MSVC)
    # A template that is parsed late would miss the instruction set of its region.
    list(APPEND options -fno-delayed-template-parsing)
    list(TRANSFORM options PREPEND /clang:)
    # Unlike GCC, clang-cl takes a debug build's /Ob0 to mean that nothing is inlined.
    list(APPEND options /Ob2)
  endif()
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${options}>")
  if(NOT CMAKE_SYSTEM_NAME MATCHES "^(Generic|Emscripten|WASI)")
    set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  endif()
endfunction()
