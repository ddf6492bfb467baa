find_package(Catch2 3 REQUIRED)

add_subdirectory(runtime_support)
if(INGOT_BUILD_COMPILER)
  add_subdirectory(compiler)
endif()
add_subdirectory(cuda)
