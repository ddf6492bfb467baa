# ingot_add_model(<name> MODEL <file.pt2> [TARGET cpu|cuda] [PRECISION <precision>]
#                 [STANDALONE] [SINGLE_FILE] [EMBED_WEIGHTS] [C_API] [JS] [NO_WINOGRAD]
#                 [LEAST_MEMORY]
#                 [KEEP <module>[=<precision>]...] [CALIBRATE <file>...] [KERNELS <header>...]
#                 [OP_LIBRARIES <file or target>...] [SHARE_STATE <name of a buffer>...]
#                 [SEPARATE_STATE <name of a buffer>...] [OPTIONS <option of `ingot compile`>...])
#
# Adds the static library <name>, generated from the archive at build time. What links it can
# include "<name>.h", and finds the weights file at the string literal <NAME>_WEIGHTS_PATH. The
# target's property INGOT_WEIGHTS holds the same path.
#
# ingot_install_model(<name> PROGRAM <executable> [DESTINATION <folder>] [COMPONENT <component>])
#
# Puts the weights where ingot_program_file("<name>.weights") finds them, as built and as installed.
#
# The functions that start with an underscore read the variables of ingot_add_model.
cmake_policy(VERSION 3.20...3.24)

function(ingot_add_model name)
  cmake_parse_arguments(PARSE_ARGV 1 arg
                        "STANDALONE;SINGLE_FILE;EMBED_WEIGHTS;C_API;JS;NO_WINOGRAD;LEAST_MEMORY"
                        "MODEL;TARGET;PRECISION"
                        "KEEP;CALIBRATE;KERNELS;OP_LIBRARIES;SHARE_STATE;SEPARATE_STATE;OPTIONS")
  _ingot_check_arguments()
  if(arg_JS)
    set(arg_C_API ON)
    set(arg_STANDALONE ON)
  endif()
  string(MAKE_C_IDENTIFIER "${name}" identifier)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/ingot_models/${identifier}")
  set(stem "${folder}/${identifier}")
  set(source "${stem}.cpp")
  if(arg_TARGET STREQUAL "cuda")
    set(source "${stem}.cu")
  endif()

  # The weights file is listed so that building the library brings it up to date.
  add_library(${name} STATIC "${source}" "${stem}.h" "${stem}.weights")
  # The source includes itself, which a unity build would break.
  set_target_properties(${name} PROPERTIES UNITY_BUILD OFF INGOT_WEIGHTS "${stem}.weights")
  _ingot_set_code_options(${name} -ffunction-sections -fdata-sections)
  target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-O2>)
  string(TOUPPER "${identifier}_WEIGHTS_PATH" macro)
  target_compile_definitions(${name} INTERFACE "$<BUILD_INTERFACE:${macro}=\"${stem}.weights\">")
  _ingot_expose_header()
  _ingot_add_generation()
  _ingot_link_support()
  if(arg_JS)
    _ingot_add_webassembly()
  endif()
endfunction()

function(ingot_install_model name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "PROGRAM;DESTINATION;COMPONENT" "")
  if(arg_UNPARSED_ARGUMENTS OR arg_KEYWORDS_MISSING_VALUES OR NOT TARGET "${arg_PROGRAM}")
    message(FATAL_ERROR "ingot_install_model: ${name} needs PROGRAM and the target of an "
                        "executable, and may have DESTINATION and COMPONENT")
  endif()
  if(TARGET ${name})
    get_target_property(weights ${name} INGOT_WEIGHTS)
  endif()
  if(NOT TARGET ${name} OR NOT weights)
    message(FATAL_ERROR "ingot_install_model: ${name} is not a target of ingot_add_model")
  endif()

  # A link stays right when new weights need no new build of the program.
  cmake_path(GET weights FILENAME file)
  add_custom_command(TARGET ${arg_PROGRAM} POST_BUILD
    COMMAND "${CMAKE_COMMAND}" -E create_symlink "${weights}"
            "$<TARGET_FILE_DIR:${arg_PROGRAM}>/${file}"
    VERBATIM)
  # For ingot_program_file. Unlike target_link_libraries, this suits a program linked by either form.
  set_property(TARGET ${arg_PROGRAM} APPEND PROPERTY LINK_LIBRARIES Ingot::runtime)

  if(NOT arg_DESTINATION)
    set(arg_DESTINATION "share/$<TARGET_FILE_BASE_NAME:${arg_PROGRAM}>")
  endif()
  if(arg_COMPONENT)
    list(PREPEND arg_COMPONENT COMPONENT)
  endif()
  install(FILES "${weights}" DESTINATION "${arg_DESTINATION}" ${arg_COMPONENT})
endfunction()

function(_ingot_check_arguments)
  if(arg_UNPARSED_ARGUMENTS)
    list(JOIN arg_UNPARSED_ARGUMENTS " " words)
    set(problem "unknown arguments: ${words}")
  elseif(NOT arg_MODEL)
    set(problem "${name} needs MODEL and the path of a .pt2 file")
  elseif(arg_KEYWORDS_MISSING_VALUES MATCHES "TARGET|PRECISION")
    set(problem "${CMAKE_MATCH_0} needs a value")
  elseif(NOT "${arg_TARGET}" MATCHES "^(cpu|cuda)?$")
    set(problem "TARGET is cpu or cuda, not ${arg_TARGET}")
  elseif(arg_TARGET STREQUAL "cuda" AND NOT CMAKE_CUDA_COMPILER_LOADED)
    set(problem "TARGET cuda needs CUDA among the project's languages")
  elseif(arg_JS AND NOT CMAKE_SYSTEM_NAME MATCHES "Emscripten|WASI")
    set(problem "JS needs a toolchain for WebAssembly, as `emcmake cmake` gives")
  elseif(NOT CMAKE_CXX_COMPILER_LOADED)
    set(problem "the generated code needs CXX among the project's languages")
  elseif(NOT TARGET Ingot::ingot)
    get_property(problem GLOBAL PROPERTY INGOT_COMPILER_PROBLEM)
    if(NOT problem)
      set(problem "call find_package(Ingot) in this folder or one above it")
    endif()
  else()
    return()
  endif()
  message(FATAL_ERROR "ingot_add_model: ${problem}")
endfunction()

function(_ingot_expose_header)
  set(namesakes ${CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES})
  list(TRANSFORM namesakes APPEND "/${identifier}.h")
  file(GLOB namesakes ${namesakes})
  if(namesakes)
    # A model called "features" must not hide the C library's <features.h>.
    set(to_host "$<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:-Xcompiler=>")
    target_compile_options(${name} PUBLIC "$<BUILD_INTERFACE:${to_host}-iquote${folder}>")
  else()
    target_include_directories(${name} PUBLIC "$<BUILD_INTERFACE:${folder}>")
  endif()
endfunction()

# Sets `options` to those of `ingot compile`, and `inputs` to the files and targets that they name.
function(_ingot_collect_options)
  set(options ${arg_OPTIONS})
  foreach(keyword STANDALONE SINGLE_FILE EMBED_WEIGHTS C_API JS NO_WINOGRAD LEAST_MEMORY TARGET
                  PRECISION)
    string(TOLOWER "--${keyword}" option)
    string(REPLACE "_" "-" option ${option})
    if(arg_${keyword} AND keyword MATCHES "TARGET|PRECISION")
      list(APPEND options "${option}=${arg_${keyword}}")
    elseif(arg_${keyword})
      list(APPEND options ${option})
    endif()
  endforeach()
  # The libtorch that `ingot` has is for Linux.
  if(CMAKE_CROSSCOMPILING AND NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" AND NOT arg_STANDALONE)
    list(APPEND options --standalone)
  endif()
  if(arg_EMBED_WEIGHTS)
    list(APPEND options --embed-by-absolute-path)
  endif()
  foreach(module IN LISTS arg_KEEP)
    list(APPEND options "--keep=${module}")
  endforeach()
  foreach(buffer IN LISTS arg_SHARE_STATE)
    list(APPEND options "--share-state=${buffer}")
  endforeach()
  foreach(buffer IN LISTS arg_SEPARATE_STATE)
    list(APPEND options "--separate-state=${buffer}")
  endforeach()
  set(inputs "")
  foreach(file IN LISTS arg_CALIBRATE)
    cmake_path(ABSOLUTE_PATH file NORMALIZE)
    list(APPEND options "--calibrate=${file}")
    list(APPEND inputs "${file}")
  endforeach()
  foreach(library IN LISTS arg_OP_LIBRARIES)
    if(TARGET "${library}")
      list(APPEND options --op-library "$<TARGET_FILE:${library}>")
    else()
      cmake_path(ABSOLUTE_PATH library NORMALIZE)
      list(APPEND options --op-library "${library}")
    endif()
    list(APPEND inputs "${library}")
  endforeach()
  set(options "${options}" PARENT_SCOPE)
  set(inputs "${inputs}" PARENT_SCOPE)
endfunction()

# Adds the headers of KERNELS to `options` and `inputs`, and sets `scan` to the arguments of
# add_custom_command that track what they include. They are read with the library's own include
# folders and definitions, so target_link_libraries(<name> ...) configures both.
function(_ingot_add_kernels)
  set(includes "")
  foreach(header IN LISTS arg_KERNELS)
    cmake_path(ABSOLUTE_PATH header NORMALIZE)
    cmake_path(GET header PARENT_PATH parent)
    target_include_directories(${name} PRIVATE "${parent}")
    list(APPEND options --kernels "${header}")
    list(APPEND inputs "${header}")
    list(APPEND includes -include "${header}")
  endforeach()
  set(flags "")
  set(letters I D)
  set(properties INCLUDE_DIRECTORIES COMPILE_DEFINITIONS)
  foreach(letter property IN ZIP_LISTS letters properties)
    set(values "$<TARGET_PROPERTY:${name},${property}>")
    set(option "--kernel-flag=-${letter}")
    list(APPEND flags "$<$<BOOL:${values}>:-${letter}$<JOIN:${values},$<SEMICOLON>-${letter}>>")
    list(APPEND options "$<$<BOOL:${values}>:${option}$<JOIN:${values},$<SEMICOLON>${option}>>")
  endforeach()
  set(support "$<TARGET_PROPERTY:Ingot::runtime,INTERFACE_INCLUDE_DIRECTORIES>")
  set(scan
    COMMAND "${CMAKE_CXX_COMPILER}" -std=c++17 -w ${flags} "-I$<JOIN:${support},$<SEMICOLON>-I>"
            ${includes} -x c++ /dev/null
            -MM -MQ "${stem}.weights" -MF "${stem}.kernels.d"
    DEPFILE "${stem}.kernels.d" PARENT_SCOPE)
  set(options "${options}" PARENT_SCOPE)
  set(inputs "${inputs}" PARENT_SCOPE)
endfunction()

# Only the weights file is new after each run. The text files keep their dates unless they change,
# so a retrained model recompiles nothing.
function(_ingot_add_generation)
  _ingot_collect_options()
  set(scan "")
  if(arg_KERNELS)
    _ingot_add_kernels()
  endif()
  set(texts "${source}" "${stem}.h" "${stem}.cxxflags" "${stem}.ldflags")
  if(arg_C_API)
    list(APPEND texts "${stem}_c.h")
  endif()
  if(arg_JS)
    list(APPEND texts "${stem}.mjs" "${stem}.d.mts")
  endif()
  cmake_path(ABSOLUTE_PATH arg_MODEL NORMALIZE OUTPUT_VARIABLE archive)
  set(keep_dates "-Dstem=${stem}" -P "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/IngotKeepDates.cmake")
  add_custom_command(
    OUTPUT "${stem}.weights"
    BYPRODUCTS ${texts}
    COMMAND "${CMAKE_COMMAND}" -Dstage=before ${keep_dates}
    COMMAND Ingot::ingot compile "${archive}" --output "${folder}" --name ${identifier}
            --write-flags ${options}
    COMMAND "${CMAKE_COMMAND}" -Dstage=after ${keep_dates}
    ${scan}
    DEPENDS "${archive}" "$<TARGET_FILE:Ingot::ingot>" ${inputs}
    COMMENT "Compiling the model ${name}"
    COMMAND_EXPAND_LISTS VERBATIM)
  if(arg_EMBED_WEIGHTS)
    set_property(SOURCE "${source}" APPEND PROPERTY OBJECT_DEPENDS "${stem}.weights")
    # The assembler reads the weights, so it must run now.
    target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fno-lto>)
  endif()
endfunction()

function(_ingot_link_support)
  if(arg_SINGLE_FILE)
    _ingot_link_threads(${name})
    target_compile_features(${name} PUBLIC cxx_std_17)
  else()
    target_link_libraries(${name} PUBLIC Ingot::runtime)
  endif()
  if(arg_TARGET STREQUAL "cuda")
    _ingot_link_cuda()
  elseif(arg_STANDALONE OR (CMAKE_CROSSCOMPILING AND NOT CMAKE_SYSTEM_NAME STREQUAL "Linux"))
    return()
  endif()
  # Whether the model needs libtorch, cuBLASLt or cuDNN is known only at build time.
  target_compile_options(${name} PRIVATE
    "$<IF:$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>,--options-file=,@>${stem}.cxxflags")
  set_property(SOURCE "${source}" APPEND PROPERTY OBJECT_DEPENDS "${stem}.cxxflags")
  # Whatever links the library is linked again when that changes, and so reads this anew.
  target_link_options(${name} INTERFACE "$<BUILD_INTERFACE:$<HOST_LINK:@${stem}.ldflags>>")
endfunction()

# The target <name>_wasm puts NAME.wasm beside NAME.mjs and the weights.
function(_ingot_add_webassembly)
  file(CONFIGURE OUTPUT "${stem}_module.cpp" CONTENT "// The model's library has all the code.\n")
  add_executable(${name}_wasm "${stem}_module.cpp")
  target_link_libraries(${name}_wasm PRIVATE -Wl,--whole-archive ${name} -Wl,--no-whole-archive)
  set_target_properties(${name}_wasm PROPERTIES OUTPUT_NAME ${identifier} SUFFIX .wasm
                                                RUNTIME_OUTPUT_DIRECTORY "$<1:${folder}>")
  set_target_properties(${name} PROPERTIES INGOT_JS_FOLDER "${folder}")
  target_compile_options(${name} PRIVATE -fno-exceptions)
  if(EMSCRIPTEN)
    # Above -O1 the link runs wasm-opt, which gains little here and fails in conda's Emscripten.
    target_link_options(${name}_wasm PRIVATE -O1 --no-entry -sALLOW_MEMORY_GROWTH -sSTACK_SIZE=1MB)
  else()
    target_link_options(${name}_wasm PRIVATE -mexec-model=reactor -rdynamic
                        -Wl,-z,stack-size=1048576)
  endif()
endfunction()

function(_ingot_link_cuda)
  find_package(CUDAToolkit REQUIRED)
  target_compile_features(${name} PUBLIC cuda_std_17)
  if(CMAKE_CUDA_RUNTIME_LIBRARY MATCHES "^(Shared|SHARED|shared)$")
    target_link_libraries(${name} PUBLIC CUDA::cudart)
  else()
    target_link_libraries(${name} PUBLIC CUDA::cudart_static)
  endif()

  # NAME.ldflags names the libraries that the model needs, and these are their folders.
  find_path(INGOT_CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(INGOT_CUDNN_LIBRARY cudnn HINTS "${CUDAToolkit_LIBRARY_DIR}")
  if(INGOT_CUDNN_INCLUDE_DIR)
    target_include_directories(${name} SYSTEM PRIVATE "${INGOT_CUDNN_INCLUDE_DIR}")
  endif()
  foreach(library IN ITEMS "${CUDA_cublasLt_LIBRARY}" "${CUDA_cufft_LIBRARY}"
                           "${CUDA_cusolver_LIBRARY}" "${INGOT_CUDNN_LIBRARY}")
    if(library)
      cmake_path(GET library PARENT_PATH parent)
      target_link_directories(${name} INTERFACE "$<BUILD_INTERFACE:${parent}>")
    endif()
  endforeach()
endfunction()
