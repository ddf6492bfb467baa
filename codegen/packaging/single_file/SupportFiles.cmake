# The text of runtime_support as a table. It is made at build time, so that an edit of the support
# library does not configure the project again.
set(support ${PROJECT_SOURCE_DIR}/runtime_support)
file(GLOB_RECURSE support_files CONFIGURE_DEPENDS ${support}/*.h ${support}/*.cpp)
add_custom_command(
  OUTPUT embedded_support.inc
  COMMAND ${CMAKE_COMMAND} "-Dfiles=${support_files}" -Dsupport=${support}
          -Dtable=embedded_support.inc -P ${CMAKE_CURRENT_LIST_DIR}/WriteTable.cmake
  DEPENDS ${support_files} ${CMAKE_CURRENT_LIST_DIR}/WriteTable.cmake
  VERBATIM)

target_sources(ingot_codegen_packaging PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded_support.inc)
