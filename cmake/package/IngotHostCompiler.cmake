# Finds an `ingot` that is built already, for a build that has only the support library.
cmake_policy(VERSION 3.20...3.24)

set(INGOT_EXECUTABLE "" CACHE FILEPATH "An ingot that runs on this machine, to compile models with")

# Sets <path_variable> to INGOT_EXECUTABLE or else the `ingot` on PATH, and <problem_variable> to
# why it cannot be used, or to nothing. Generated code fits only its own version's support library.
function(_ingot_find_compiler path_variable problem_variable version)
  if(INGOT_EXECUTABLE)
    set(_ingot_path "${INGOT_EXECUTABLE}")
  else()
    find_program(_ingot_path ingot NO_CACHE NO_CMAKE_FIND_ROOT_PATH)
  endif()
  set(problem "no ingot was found on PATH")
  if(_ingot_path)
    execute_process(COMMAND "${_ingot_path}" --version RESULT_VARIABLE status OUTPUT_VARIABLE found
                    ERROR_VARIABLE error OUTPUT_STRIP_TRAILING_WHITESPACE)
    if(NOT status EQUAL 0)
      string(REGEX MATCH "[^\n]+" error "${error}\n${status}")
      set(problem "${_ingot_path} does not run on this machine (${error})")
    elseif(NOT found STREQUAL "ingot ${version}")
      set(problem "${_ingot_path} is ${found}, but the support library is ${version}")
    else()
      set(problem "")
    endif()
  endif()
  set(${path_variable} "${_ingot_path}" PARENT_SCOPE)
  set(${problem_variable} "${problem}" PARENT_SCOPE)
endfunction()

# Defines Ingot::ingot. A problem waits for ingot_add_model, since code that was generated earlier
# needs only the support library.
function(_ingot_import_compiler version)
  _ingot_find_compiler(path problem ${version})
  if(problem)
    set_property(GLOBAL PROPERTY INGOT_COMPILER_PROBLEM
                 "${problem}. Set INGOT_EXECUTABLE to an ingot ${version} for this machine.")
  else()
    message(STATUS "Compiling models with ${path}")
    add_executable(Ingot::ingot IMPORTED GLOBAL)
    set_target_properties(Ingot::ingot PROPERTIES IMPORTED_LOCATION "${path}")
  endif()
endfunction()
