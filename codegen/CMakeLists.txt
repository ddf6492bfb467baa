option(INGOT_WITH_CLANG "Format generated code and read users' kernels with Clang, if it is there" ON)

ingot_add_folder(codegen/text RESTS_ON ir)
ingot_add_folder(codegen/clang RESTS_ON ir)
ingot_add_folder(codegen/interface RESTS_ON codegen_text)
ingot_add_folder(codegen/kernels RESTS_ON codegen_text)
ingot_add_folder(codegen/steps RESTS_ON codegen_interface codegen_kernels)
ingot_add_folder(codegen/cpu RESTS_ON codegen_steps)
ingot_add_folder(codegen/cuda RESTS_ON codegen_steps)
ingot_add_folder(codegen/packaging RESTS_ON codegen_clang codegen_cpu codegen_cuda weights
                 WITH single_file)

# Each file of templates/ becomes a row {name, text} of a table in templates.cpp.
file(GLOB_RECURSE templates CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/templates/*.in)
# A model's C header stands alone, so it repeats this one.
list(APPEND templates ${PROJECT_SOURCE_DIR}/runtime_support/include/ingot/c_types.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${templates})
set(rows "")
foreach(template IN LISTS templates)
  cmake_path(GET template STEM LAST_ONLY name)
  file(READ ${template} text)
  string(APPEND rows "{\"${name}\", R\"template(${text})template\"},\n")
endforeach()
file(CONFIGURE OUTPUT embedded_templates.inc CONTENT "@rows@" @ONLY)

include(packaging/single_file/SupportFiles.cmake)

if(INGOT_WITH_CLANG)
  set(probe ${CMAKE_CURRENT_BINARY_DIR}/clang_probe)
  execute_process(
    COMMAND ${CMAKE_COMMAND} --fresh -S ${PROJECT_SOURCE_DIR}/cmake/clang_probe -B ${probe}
            -G ${CMAKE_GENERATOR} "-DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM}"
            "-DCMAKE_C_COMPILER=${CMAKE_C_COMPILER}" "-DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}"
            "-DCMAKE_PREFIX_PATH=${CMAKE_PREFIX_PATH}" "-DClang_ROOT=${Clang_ROOT}"
            "-DClang_DIR=${Clang_DIR}"
    RESULT_VARIABLE failure OUTPUT_QUIET ERROR_QUIET)
  if(NOT failure)
    execute_process(COMMAND ${CMAKE_COMMAND} --build ${probe}
                    RESULT_VARIABLE failure OUTPUT_QUIET ERROR_QUIET)
  endif()
  if(NOT failure)
    find_package(Clang CONFIG QUIET)
  endif()
endif()
if(TARGET clangFormat)
  target_include_directories(ingot_codegen_clang SYSTEM PRIVATE ${CLANG_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS})
  target_link_libraries(ingot_codegen_clang PRIVATE clangFormat)
  set_source_files_properties(clang/format.cpp PROPERTIES COMPILE_DEFINITIONS INGOT_WITH_CLANG)
else()
  message(STATUS "Without libFormat, generated code keeps its long lines")
endif()

# Clang's parser needs its own <stddef.h> and intrinsics, so they go wherever `ingot` goes.
find_path(INGOT_CLANG_HEADERS stddef.h NO_DEFAULT_PATH NO_CACHE
          PATHS ${LLVM_LIBRARY_DIR}/clang/${LLVM_VERSION_MAJOR}/include)
if(TARGET clangTooling AND INGOT_CLANG_HEADERS AND LLVM_VERSION_MAJOR GREATER_EQUAL 16)
  target_link_libraries(ingot_codegen_clang PRIVATE clangTooling)
  set_source_files_properties(clang/kernel_reader.cpp
                              PROPERTIES COMPILE_DEFINITIONS INGOT_WITH_LIBTOOLING)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/lib/ingot/clang)
  file(CREATE_LINK ${INGOT_CLANG_HEADERS} ${PROJECT_BINARY_DIR}/lib/ingot/clang/include SYMBOLIC)
  install(DIRECTORY ${INGOT_CLANG_HEADERS}/ DESTINATION lib/ingot/clang/include
          COMPONENT kernels)
else()
  message(STATUS "Without libTooling 16 or later, --kernels is refused")
endif()
