# Leads find_package from a Python environment to the installation in its site-packages.
cmake_path(SET _ingot_command NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../../../bin/ingot")
execute_process(COMMAND "${_ingot_command}" --cmake-dir RESULT_VARIABLE _ingot_failure
                OUTPUT_VARIABLE _ingot_folder OUTPUT_STRIP_TRAILING_WHITESPACE
                ERROR_VARIABLE Ingot_NOT_FOUND_MESSAGE)
if(_ingot_failure)
  set(Ingot_FOUND FALSE)
else()
  include("${_ingot_folder}/IngotConfig.cmake")
endif()
