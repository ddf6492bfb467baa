# find_package(Ingot) gives Ingot::runtime, Ingot::ingot and ingot_add_model.
include(CMakeFindDependencyMacro)
find_dependency(Threads)

include("${CMAKE_CURRENT_LIST_DIR}/IngotTargets.cmake")

# A package that was cross-compiled holds only the support library, and uses the host's compiler.
if(NOT TARGET Ingot::ingot)
  find_program(INGOT_EXECUTABLE ingot)
  if(INGOT_EXECUTABLE)
    add_executable(Ingot::ingot IMPORTED)
    set_target_properties(Ingot::ingot PROPERTIES IMPORTED_LOCATION "${INGOT_EXECUTABLE}")
  endif()
endif()

include("${CMAKE_CURRENT_LIST_DIR}/IngotAddModel.cmake")
