# Makes both the build tree and an installation a package for find_package(Ingot).
#
# The folders are not configurable, since `ingot` finds include/ and lib/ beside its own bin/.
include(CMakePackageConfigHelpers)

set(package lib/cmake/Ingot)
set(exported ingot_runtime)
if(INGOT_BUILD_COMPILER)
  list(APPEND exported ingot)
endif()

set(headers ${PROJECT_SOURCE_DIR}/runtime_support/include/ingot)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include)
file(CREATE_LINK ${headers} ${PROJECT_BINARY_DIR}/include/ingot SYMBOLIC)
install(DIRECTORY ${headers} DESTINATION include)

install(TARGETS ${exported} EXPORT IngotTargets RUNTIME DESTINATION bin ARCHIVE DESTINATION lib)
install(EXPORT IngotTargets NAMESPACE Ingot:: DESTINATION ${package})
export(EXPORT IngotTargets NAMESPACE Ingot:: FILE ${PROJECT_BINARY_DIR}/${package}/IngotTargets.cmake)

write_basic_package_version_file(${PROJECT_BINARY_DIR}/${package}/IngotConfigVersion.cmake
                                 COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/${package}/IngotConfigVersion.cmake DESTINATION ${package})
foreach(file IngotConfig.cmake IngotAddModel.cmake)
  configure_file(cmake/${file} ${package}/${file} COPYONLY)
  install(FILES cmake/${file} DESTINATION ${package})
endforeach()
