# Installs `ingot` with every shared library that it needs but the C library's, so that it names
# no folder of the machine that built it. They go in ${private_prefix}, laid out as libtorch is.

# Unlike a RUNPATH, an RPATH also serves the libraries' own dependencies.
target_link_options(ingot PRIVATE LINKER:--disable-new-dtags)
install(TARGETS ingot EXPORT IngotCompilerTargets RUNTIME_DEPENDENCY_SET libraries
        RUNTIME DESTINATION bin)
# conda's compiler appends its own folder, which INSTALL_REMOVE_ENVIRONMENT_RPATH would keep.
install(CODE "file(RPATH_SET FILE \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/bin/ingot\"
                   NEW_RPATH [[$ORIGIN/../${private_prefix}/lib]])")

if(POLICY CMP0207) # Otherwise CMake warns of the paths that conda's libraries search.
  install(CODE "cmake_policy(SET CMP0207 NEW)")
endif()
cmake_path(GET Libtorch_torch_cpu_LIBRARY PARENT_PATH libtorch_folder)
install(RUNTIME_DEPENDENCY_SET libraries DESTINATION ${private_prefix}/lib
        PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|dl|m|pthread|resolv|rt|util|cuda)\\.so"
        DIRECTORIES ${libtorch_folder})

# Where libtorch links MKL dynamically, MKL loads the kernels for the CPU at its first call.
file(GLOB mkl_kernels ${libtorch_folder}/libmkl_*)
list(FILTER mkl_kernels INCLUDE REGEX "/libmkl_(avx|def|mc|vml)[^/]*$")
install(PROGRAMS ${mkl_kernels} DESTINATION ${private_prefix}/lib)

# Generated code that calls libtorch includes these.
foreach(folder ATen c10 fmt torch)
  install(DIRECTORY ${Libtorch_INCLUDE_DIR}/${folder} DESTINATION ${private_prefix}/include OPTIONAL)
endforeach()
