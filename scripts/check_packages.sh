#!/usr/bin/env bash
# Names the distribution's packages that a build without conda lacks. It installs nothing.
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
read -ra compiler <<<"${CXX:-c++}"

# at_least VERSION COMMAND...: whether the first version that COMMAND prints is VERSION or later.
at_least() {
  local found
  found=$("${@:2}" | grep -Eo '[0-9]+(\.[0-9]+)*' | sed -n 1p) || return
  printf '%s\n' "$1" "$found" | sort --check=quiet --version-sort
}

# holds CONDITION HEADER: whether the header exists and the preprocessor finds CONDITION true.
holds() {
  printf '#include <%s>\n#if !(%s)\n#error\n#endif\n' "$2" "$1" |
    "${compiler[@]}" -std=c++20 -E -x c++ -o /dev/null -
}

# has_package NAME [VERSION]: whether CMake finds it.
has_package() {
  printf 'cmake_minimum_required(VERSION 3.24)\nproject(Probe C CXX)\nfind_package(%s REQUIRED)\n' \
    "$*" >"$scratch/CMakeLists.txt"
  cmake -S "$scratch" -B "$scratch/build" -G Ninja
}

has_python() { at_least 3.11 python3 --version && python3 -c 'import ensurepip, venv'; }

descriptions=() packages=()
# need DESCRIPTION PACKAGES TEST...: PACKAGES are Debian's and Ubuntu's names.
need() {
  if "${@:3}" &>/dev/null; then return; fi
  descriptions+=("$1")
  packages+=("$2")
}

need "GCC 12 or later, or Clang with its library" g++ holds "_GLIBCXX_RELEASE >= 12" version
need "CMake 3.24 or later" cmake at_least 3.24 cmake --version
need "Ninja" ninja-build ninja --version
doubt=${packages:+" (cannot be looked for without the above)"}
need "fmt 9 or later$doubt" libfmt-dev has_package fmt 9
need "nlohmann_json$doubt" nlohmann-json3-dev has_package nlohmann_json
need "CLI11$doubt" libcli11-dev has_package CLI11
need "libzip with its tools$doubt" "libzip-dev zipcmp zipmerge ziptool" has_package libzip
need "Catch2$doubt" catch2 has_package Catch2
need "ccache" ccache ccache --version
need "Python 3.11 or later, with venv" python3-venv has_python

if ((${#packages[@]})); then
  echo "dev: without micromamba, mamba or conda, the build needs these, which were not found:"
  printf '  %s\n' "${descriptions[@]}"
  echo "On Debian or Ubuntu, install them with:"
  echo "  sudo apt-get install ${packages[*]}"
  exit 1
fi >&2
