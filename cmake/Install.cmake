# The rules of `cmake --install` and CPack, for what BuildTree.cmake has laid out.
#
# The folders are not configurable, since `ingot` finds include/ and lib/ beside its own bin/.
install(TARGETS ingot_runtime EXPORT IngotRuntimeTargets ARCHIVE DESTINATION lib)
install(EXPORT IngotRuntimeTargets NAMESPACE Ingot:: DESTINATION ${package})
install(FILES ${package_files} DESTINATION ${package})
install(DIRECTORY runtime_support/include/ingot DESTINATION include)
install(DIRECTORY runtime_support DESTINATION share/ingot)
install(DIRECTORY docs DESTINATION share/doc/ingot)
install(FILES CHANGELOG.md LICENSE README.md DESTINATION share/doc/ingot)

if(INGOT_BUILD_COMPILER)
  set(private_prefix libexec/ingot)
  set_target_properties(ingot PROPERTIES INSTALL_RPATH $ORIGIN/../${private_prefix}/lib)
  if(SKBUILD)
    include(${CMAKE_CURRENT_LIST_DIR}/Wheel.cmake)
  elseif(INGOT_BUNDLE_LIBRARIES)
    include(${CMAKE_CURRENT_LIST_DIR}/Bundle.cmake)
  else()
    # Falls back on the folders that it was linked from. LD_LIBRARY_PATH overrides a RUNPATH.
    set_target_properties(ingot PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON
                                           BUILD_WITH_INSTALL_RPATH ON)
    target_link_options(ingot PRIVATE LINKER:--enable-new-dtags)
    install(TARGETS ingot EXPORT IngotCompilerTargets RUNTIME DESTINATION bin)
  endif()
  install(EXPORT IngotCompilerTargets NAMESPACE Ingot:: DESTINATION ${package})
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_STRIP_FILES ON)
  string(TOLOWER ingot-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}
         CPACK_PACKAGE_FILE_NAME)
  # CPack's source archive would take in the build folder; `git archive` does that job.
  set(CPACK_SOURCE_GENERATOR "")
  include(CPack)
endif()
