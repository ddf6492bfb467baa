# shellcheck shell=bash
# The toolchain of ./dev: conda's environment.yml, or the distribution's packages and
# requirements.txt. Needs $root, $build and `fail`.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/ingot

digest() { cat "$@" | sha256sum | cut -c1-12; }

# make_once FOLDER FUNCTION: has FUNCTION fill FOLDER, unless an earlier run finished doing so.
# Environments hold their own path and cannot be renamed into place, hence the lock and the mark.
make_once() {
  local folder=$1
  [[ -e $folder/.complete ]] && return
  mkdir -p "$cache"
  (
    flock 9
    [[ -e $folder/.complete ]] && exit
    echo "dev: setting up $folder"
    rm -rf "$folder"
    "$2" "$folder"
    touch "$folder/.complete"
  ) 9>"$folder.lock" </dev/null >&2
}

find_conda_tool() {
  local installer
  installer=$(type -P micromamba mamba conda | sed -n 1p) || true
  echo "${installer:-${MAMBA_EXE:-${CONDA_EXE:-}}}"
}

create_conda_environment() {
  local installer
  installer=$(find_conda_tool)
  [[ $installer ]] || fail "INGOT_TOOLCHAIN=conda needs micromamba, mamba or conda on PATH"
  # Installers write scratch files beside the description, so they get a copy outside the checkout.
  cp "$description" "$1.yml"
  CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
    "$installer" env create --quiet --prefix "$1" --file "$1.yml"
}

enter_conda_toolchain() {
  local description=$root/environment.yml
  toolchain=$cache/env-$(digest "$description")
  make_once "$toolchain" create_conda_environment
  export CONDA_PREFIX=$toolchain CC=$toolchain/bin/cc CXX=$toolchain/bin/c++
  prefixes=$toolchain
}

create_virtual_environment() {
  python3 -m venv "$1"
  "$1/bin/python" -m pip install --quiet --requirement "$root/requirements.txt"
}

enter_system_toolchain() {
  export CC=${CC:-cc} CXX=${CXX:-c++}
  toolchain=$cache/python-$(digest "$root/requirements.txt")
  # Debian has a folder for each Clang, with a CMake package that fails unless the libraries are there.
  local clang
  clang=$(compgen -G '/usr/lib/llvm-*/lib/libclangFormat.a' | sort --version-sort | tail -n 1) || true
  if [[ $clang ]]; then export Clang_ROOT=${Clang_ROOT:-${clang%/lib/*}}; fi
  # The build folder of an earlier run vouches for the packages.
  is_configured || "$root/scripts/check_packages.sh"
  make_once "$toolchain" create_virtual_environment
  prefixes=$(site_packages "$toolchain/bin/python")/torch
}

site_packages() { "$1" -c 'import sysconfig; print(sysconfig.get_path("platlib"))'; }

# Sets $toolchain, and puts it on the search paths with the build folder.
enter_toolchain() {
  local kind=system prefixes
  if [[ $(find_conda_tool) ]]; then kind=conda; fi
  kind=${INGOT_TOOLCHAIN:-$kind}
  [[ $kind == conda || $kind == system ]] || fail "INGOT_TOOLCHAIN must be conda or system"
  "enter_${kind}_toolchain"
  export PATH=$build/bin:$toolchain/bin:$PATH
  export CMAKE_PREFIX_PATH=$build:$prefixes${CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}
  export PYTHONNOUSERSITE=1 PYTHONPATH=$root/python${PYTHONPATH:+:$PYTHONPATH}
  # Paths relative to the checkout let every clone share one compiler cache.
  export CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1
}

# CMake remembers compilers and folders, so a new toolchain or a moved checkout starts afresh.
configuration() { echo "$toolchain $CXX $root $build"; }

is_configured() {
  [[ -e $build/build.ninja && -e $build/.configured && $(<"$build/.configured") == "$(configuration)" ]]
}

create_extras() {
  python -m venv --without-pip "$1"
  # --system-site-packages would not see through a toolchain that is a virtual environment itself.
  python -c 'import sys; print(f"import site; site.addsitedir({sys.argv[1]!r})")' \
    "$(site_packages python)" >"$(site_packages "$1/bin/python")/toolchain.pth"
  "$1/bin/python" -m pip install --quiet --requirement "$requirements"
}

# enter_extras FOLDER: sets $extras to a Python that also has the packages of FOLDER/requirements.txt.
enter_extras() {
  local requirements=$root/$1/requirements.txt folder
  folder=$cache/${1##*/}-python-$(digest - "$requirements" <<<"$toolchain")
  make_once "$folder" create_extras
  extras=$folder/bin/python
}

# Lets CMake find the libraries of samples/environment.yml. Without conda they are the distribution's.
enter_sample_libraries() {
  [[ ${CONDA_PREFIX:-} == "$toolchain" ]] || return 0
  local description=$root/samples/environment.yml folder
  folder=$cache/sample-libraries-$(digest "$description")
  make_once "$folder" create_conda_environment
  export CMAKE_PREFIX_PATH=$CMAKE_PREFIX_PATH:$folder PATH=$PATH:$folder/bin
}
