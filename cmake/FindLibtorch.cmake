# Finds libtorch as conda, pip or PyTorch's zip files lay it out, and defines Libtorch::libtorch,
# Libtorch_VERSION and Libtorch_INCLUDE_DIR. Give its folder as Libtorch_ROOT or in CMAKE_PREFIX_PATH.
#
# PyTorch's own package does not serve: for a build with CUDA, which pip's is, it demands a CUDA
# toolkit, and it leaves the current folder on the program's search path for libraries.
include(FindPackageHandleStandardArgs)

# The suffixes are for torch.utils.cmake_prefix_path, which names share/cmake, and for Python's
# site-packages, which `pip install` puts on the search path.
find_path(Libtorch_INCLUDE_DIR ATen/ATen.h HINTS ${Torch_DIR}/..
          PATH_SUFFIXES ../../include torch/include)
set(libtorch_libraries)
foreach(name torch torch_cpu c10)
  find_library(Libtorch_${name}_LIBRARY ${name} HINTS ${Libtorch_INCLUDE_DIR}/../lib)
  list(APPEND libtorch_libraries Libtorch_${name}_LIBRARY)
endforeach()

set(libtorch_header ${Libtorch_INCLUDE_DIR}/torch/headeronly/version.h)
if(EXISTS ${libtorch_header})
  file(STRINGS ${libtorch_header} Libtorch_VERSION REGEX "^#define TORCH_VERSION_[MP]")
  list(TRANSFORM Libtorch_VERSION REPLACE ".* " "")
  list(JOIN Libtorch_VERSION . Libtorch_VERSION)
endif()

find_package_handle_standard_args(Libtorch
  REQUIRED_VARS Libtorch_INCLUDE_DIR ${libtorch_libraries} Libtorch_VERSION
  VERSION_VAR Libtorch_VERSION
  REASON_FAILURE_MESSAGE "Set Libtorch_ROOT to the folder of the Python package torch or of \
libtorch. To use an ingot that is built already, set INGOT_EXECUTABLE instead.")

if(Libtorch_FOUND AND NOT TARGET Libtorch::libtorch)
  add_library(Libtorch::libtorch INTERFACE IMPORTED)
  target_include_directories(Libtorch::libtorch INTERFACE ${Libtorch_INCLUDE_DIR})
  # No symbol of libtorch.so is used, but libraries of custom operators expect it to be loaded.
  target_link_libraries(Libtorch::libtorch INTERFACE
    -Wl,--push-state,--no-as-needed ${Libtorch_torch_LIBRARY} -Wl,--pop-state
    ${Libtorch_torch_cpu_LIBRARY} ${Libtorch_c10_LIBRARY})
  # pip's torch has its own headers of fmt, which need not match the library that is installed.
  if(EXISTS ${Libtorch_INCLUDE_DIR}/fmt AND NOT EXISTS ${Libtorch_INCLUDE_DIR}/../lib/cmake/fmt)
    target_compile_definitions(Libtorch::libtorch INTERFACE FMT_HEADER_ONLY)
  endif()
endif()
