# Gives the build folder the layout of an installation, and makes it a package for find_package.
include(CMakePackageConfigHelpers)

set(support ${PROJECT_SOURCE_DIR}/runtime_support)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include ${PROJECT_BINARY_DIR}/lib/ingot
                    ${PROJECT_BINARY_DIR}/share/ingot)
file(CREATE_LINK ${support}/include/ingot ${PROJECT_BINARY_DIR}/include/ingot SYMBOLIC)
file(CREATE_LINK ${support} ${PROJECT_BINARY_DIR}/share/ingot/runtime_support SYMBOLIC)
foreach(configuration IN LISTS CMAKE_CONFIGURATION_TYPES)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${configuration}/lib)
  foreach(folder include lib/ingot)
    file(CREATE_LINK ${PROJECT_BINARY_DIR}/${folder}
                     ${PROJECT_BINARY_DIR}/${configuration}/${folder} SYMBOLIC)
  endforeach()
endforeach()

set(package lib/cmake/Ingot)
set(package_files ${PROJECT_BINARY_DIR}/${package}/IngotConfig.cmake
                  ${PROJECT_BINARY_DIR}/${package}/IngotConfigVersion.cmake)
configure_file(cmake/package/IngotConfig.cmake.in ${package}/IngotConfig.cmake @ONLY)
# The package serves any architecture, since it can build the support library from source.
write_basic_package_version_file(${package}/IngotConfigVersion.cmake
                                 COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)
file(GLOB modules CONFIGURE_DEPENDS cmake/package/*.cmake)
foreach(module IN LISTS modules)
  configure_file(${module} ${PROJECT_BINARY_DIR}/${package} COPYONLY)
  list(APPEND package_files ${module})
endforeach()

export(TARGETS ingot_runtime NAMESPACE Ingot:: FILE ${package}/IngotRuntimeTargets.cmake)
if(INGOT_BUILD_COMPILER)
  export(TARGETS ingot NAMESPACE Ingot:: FILE ${package}/IngotCompilerTargets.cmake)
endif()
