find_package(fmt REQUIRED)

# One static library for each folder, from the sources in it and in any further folders given.
function(ingot_add_component name)
  list(TRANSFORM ARGN APPEND /*.cpp OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp ${patterns})
  add_library(${name} STATIC ${sources})
  target_compile_features(${name} PUBLIC cxx_std_20)
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}
                                            ${PROJECT_SOURCE_DIR}/runtime_support/include)
  # Archives come from strangers: an index past a container's end must stop the compiler.
  target_compile_definitions(${name} PRIVATE _GLIBCXX_ASSERTIONS)
  # Aggregates are often initialized in part, leaving the rest to their default initializers.
  target_compile_options(${name} PUBLIC -Wno-missing-field-initializers)
  # GCC 15 wrongly warns inside its own headers where a std::variant or std::optional that holds a
  # vector is assigned.
  target_compile_options(${name} PUBLIC -Wno-free-nonheap-object
                                        $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  target_link_libraries(${name} PUBLIC fmt::fmt)
endfunction()

add_subdirectory(ir)
add_subdirectory(aten)
add_subdirectory(operators)
add_subdirectory(frontend)
add_subdirectory(passes)
add_subdirectory(ops)
add_subdirectory(weights)
add_subdirectory(user_kernels)
add_subdirectory(cli)
