find_package(Catch2 REQUIRED)
if(Catch2_VERSION VERSION_LESS 3)
  # Debian 12 has Catch2 2. Each header of version 3 that the tests include leads to its only one.
  set(headers ${CMAKE_CURRENT_BINARY_DIR}/catch2_headers)
  foreach(header catch_approx catch_test_macros matchers/catch_matchers_string
                 matchers/catch_matchers_vector interfaces/catch_interfaces_capture)
    configure_file(catch2_version_2.h.in ${headers}/catch2/${header}.hpp COPYONLY)
  endforeach()
  target_include_directories(Catch2::Catch2 INTERFACE ${headers})
endif()

add_subdirectory(runtime_support)
if(INGOT_BUILD_COMPILER)
  add_subdirectory(compiler)
  # fuzz/ is a project of its own. This puts its sources in the compile database, for clang-tidy.
  file(GLOB fuzzer_sources CONFIGURE_DEPENDS fuzz/*.cpp)
  add_library(fuzzer_sources OBJECT EXCLUDE_FROM_ALL ${fuzzer_sources})
  target_link_libraries(fuzzer_sources PRIVATE ingot_frontend)
endif()
add_subdirectory(cuda)
