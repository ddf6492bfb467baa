# ingot_add_model(<name> MODEL <file.pt2> [STANDALONE] [OP_LIBRARIES <file or target>...]
#                 [SHARE_STATE <name of a buffer>...] [OPTIONS <option of `ingot compile`>...])
#
# Adds the static library <name>, generated from the archive at build time. What links it can
# include "<name>.h", and finds the weights file at the string literal <NAME>_WEIGHTS_PATH. The
# target's property INGOT_WEIGHTS holds the same path, for install(FILES).
cmake_policy(VERSION 3.20...3.24)

function(ingot_add_model name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "STANDALONE" "MODEL" "OP_LIBRARIES;SHARE_STATE;OPTIONS")
  if(arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "ingot_add_model: unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  endif()
  if(NOT arg_MODEL)
    message(FATAL_ERROR "ingot_add_model: ${name} needs MODEL and the path of a .pt2 file")
  endif()
  if(NOT TARGET Ingot::ingot)
    message(FATAL_ERROR "ingot_add_model: this package has no compiler; set INGOT_EXECUTABLE")
  endif()

  cmake_path(ABSOLUTE_PATH arg_MODEL NORMALIZE OUTPUT_VARIABLE archive)
  string(MAKE_C_IDENTIFIER "${name}" identifier)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/ingot_models/${identifier}")
  set(stem "${folder}/${identifier}")
  set(outputs "${stem}.cpp" "${stem}.h" "${stem}.weights")

  set(options ${arg_OPTIONS})
  foreach(buffer IN LISTS arg_SHARE_STATE)
    list(APPEND options "--share-state=${buffer}")
  endforeach()
  set(libraries)
  foreach(library IN LISTS arg_OP_LIBRARIES)
    if(TARGET "${library}")
      list(APPEND options --op-library "$<TARGET_FILE:${library}>")
    else()
      cmake_path(ABSOLUTE_PATH library NORMALIZE)
      list(APPEND options --op-library "${library}")
    endif()
    list(APPEND libraries "${library}")
  endforeach()
  if(arg_STANDALONE)
    list(APPEND options --standalone)
  else()
    list(APPEND options --write-flags)
    list(APPEND outputs "${stem}.cxxflags" "${stem}.ldflags")
  endif()

  add_custom_command(
    OUTPUT ${outputs}
    COMMAND Ingot::ingot compile "${archive}" --output "${folder}" --name ${identifier} ${options}
    DEPENDS "${archive}" "$<TARGET_FILE:Ingot::ingot>" ${libraries}
    COMMENT "Compiling the model ${name}"
    VERBATIM)

  add_library(${name} STATIC "${stem}.cpp" "${stem}.h")
  set(namesakes ${CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES})
  list(TRANSFORM namesakes APPEND "/${identifier}.h")
  file(GLOB namesakes ${namesakes})
  if(namesakes)
    # A model called "features" must not hide the C library's <features.h>.
    target_compile_options(${name} PUBLIC "$<BUILD_INTERFACE:-iquote${folder}>")
  else()
    target_include_directories(${name} PUBLIC "$<BUILD_INTERFACE:${folder}>")
  endif()
  target_link_libraries(${name} PUBLIC Ingot::runtime)
  # Unoptimized loops are a hundred times slower, which no debug build of an application wants.
  target_compile_options(${name} PRIVATE -O2)
  # These undo flags of the project that would give wrong results or, with MinGW, a crash.
  target_compile_options(${name} PRIVATE -fno-fast-math $<$<PLATFORM_ID:Windows>:-fno-lto>)
  # The source includes itself, which a unity build would break.
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON UNITY_BUILD OFF
                                           INGOT_WEIGHTS "${stem}.weights")
  string(TOUPPER "${identifier}_WEIGHTS_PATH" macro)
  target_compile_definitions(${name} INTERFACE "$<BUILD_INTERFACE:${macro}=\"${stem}.weights\">")
  if(NOT arg_STANDALONE)
    # Whether the model needs libtorch is known only at build time. If not, these files are empty.
    target_compile_options(${name} PRIVATE "@${stem}.cxxflags")
    target_link_options(${name} INTERFACE "$<BUILD_INTERFACE:@${stem}.ldflags>")
  endif()
endfunction()
