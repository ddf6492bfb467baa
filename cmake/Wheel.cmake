# Installs `ingot` in site-packages/ingot, from where it finds the libtorch of the package beside it.
set_target_properties(ingot PROPERTIES INSTALL_RPATH $ORIGIN/../../torch/lib)
target_link_options(ingot PRIVATE LINKER:--enable-new-dtags LINKER:--allow-shlib-undefined)
install(TARGETS ingot EXPORT IngotCompilerTargets RUNTIME DESTINATION bin)
if(SKBUILD_PROJECT_NAME STREQUAL "ingot_kernels")
  get_source_file_property(reads_kernels ${PROJECT_SOURCE_DIR}/codegen/clang/kernel_reader.cpp
                           TARGET_DIRECTORY ingot_codegen_clang COMPILE_DEFINITIONS)
  if(NOT reads_kernels)
    message(FATAL_ERROR "The wheel ingot-kernels needs Clang's libraries, of version 16 or later")
  endif()
  set_target_properties(ingot PROPERTIES OUTPUT_NAME ingot-kernels)
  install(TARGETS ingot RUNTIME DESTINATION bin COMPONENT kernels)
endif()

string(REGEX MATCH "^[0-9]+\\.[0-9]+" minor_version ${Libtorch_VERSION})
file(CONFIGURE OUTPUT torch_version.txt CONTENT "${minor_version}\n")
install(FILES ${PROJECT_BINARY_DIR}/torch_version.txt DESTINATION share/ingot)

# find_package looks in the environment whose bin is on PATH.
install(FILES cmake/wheel/IngotConfig.cmake ${PROJECT_BINARY_DIR}/${package}/IngotConfigVersion.cmake
        DESTINATION ${SKBUILD_DATA_DIR}/${package})
