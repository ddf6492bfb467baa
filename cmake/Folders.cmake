# Makes a static library of a folder of the compiler:
#
#   ingot_add_folder(compiler/passes/graph RESTS_ON operators [WITH SUBFOLDER...])
#
# gives ingot_passes_graph. Its files may include those of the folders that it rests on, directly or
# not, and the build fails if one includes any other. Those folders must have been added before.
find_package(fmt REQUIRED)

function(ingot_add_folder folder)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "" "RESTS_ON;WITH")
  string(REGEX REPLACE "^compiler/" "" name ${folder})
  string(MAKE_C_IDENTIFIER ingot_${name} name)
  set(folders ${given_WITH})
  list(TRANSFORM folders PREPEND ${folder}/)
  list(APPEND folders ${folder})
  set(files "")
  foreach(each IN LISTS folders)
    file(GLOB found CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${each}/*.cpp
                                      ${PROJECT_SOURCE_DIR}/${each}/*.h)
    list(APPEND files ${found})
  endforeach()
  list(FILTER files EXCLUDE REGEX "/main\\.cpp$")
  add_library(${name} STATIC ${files} ${name}.checked)

  foreach(base IN LISTS given_RESTS_ON)
    get_target_property(below ingot_${base} INGOT_FOLDERS)
    list(APPEND folders ${below})
    target_link_libraries(${name} PUBLIC ingot_${base})
  endforeach()
  list(REMOVE_DUPLICATES folders)
  set_target_properties(${name} PROPERTIES INGOT_FOLDERS "${folders}")
  set(check ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/CheckIncludes.cmake)
  add_custom_command(
    OUTPUT ${name}.checked
    COMMAND ${CMAKE_COMMAND} "-Dfiles=${files}" "-Dfolders=${folders}" -P ${check}
    COMMAND ${CMAKE_COMMAND} -E touch ${name}.checked
    DEPENDS ${files} ${check}
    COMMENT "Checking the includes of ${folder}"
    VERBATIM)

  # Most of a file's build goes into the headers and templates that its neighbours have too.
  set_target_properties(${name} PROPERTIES UNITY_BUILD ${INGOT_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 14)
  # No folder waits for another's library before it compiles.
  set_target_properties(${name} PROPERTIES OPTIMIZE_DEPENDENCIES ON)
  target_compile_features(${name} PUBLIC cxx_std_20)
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}
                                            ${PROJECT_SOURCE_DIR}/runtime_support/include)
  # Archives come from strangers: an index past a container's end must stop the compiler.
  target_compile_definitions(${name} PRIVATE _GLIBCXX_ASSERTIONS)
  # Release's -O3 takes a twelfth longer to build, and compiles models no sooner.
  target_compile_options(${name} PRIVATE $<$<CONFIG:Release>:-O2>)
  # Aggregates are often initialized in part, leaving the rest to their default initializers.
  target_compile_options(${name} PUBLIC -Wno-missing-field-initializers)
  # GCC 15 wrongly warns inside its own headers where a std::variant or std::optional that holds a
  # vector is assigned.
  target_compile_options(${name} PUBLIC -Wno-free-nonheap-object
                                        $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  target_link_libraries(${name} PUBLIC fmt::fmt)
endfunction()
