#!/usr/bin/env bash
# Packs what a GPU machine without a network lacks into gpu-bundle/, which git ignores.
# Usage: ./dev run scripts/gpu/pack.sh [TORCH_FOLDER]
# Given the folder of the Python package torch, in the version that the GPU machine has, it also builds
# ingot for that, which saves that machine's minutes.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
prefix=${CONDA_PREFIX:-/usr}
bundle=$root/gpu-bundle
most_bytes=50000000

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$stage"/{include,lib} "$bundle"

# describe PACKAGE TARGET [PROPERTY VALUE...]: what find_package needs. The packages' own files
# would ask for their tools, and for the development files of all that they link.
describe() {
  mkdir -p "$stage/lib/cmake/$1"
  cat >"$stage/lib/cmake/$1/$1Config.cmake" <<CMAKE
get_filename_component(bundle "\${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
if(NOT TARGET $2)
  add_library($2 INTERFACE IMPORTED)
  set_target_properties($2 PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "\${bundle}/include" ${*:3})
endif()
CMAKE
}

# As headers alone, these suit whatever C++ library the other machine has.
cp -RL "$prefix"/include/{fmt,nlohmann,CLI,zip.h,zipconf.h} "$stage/include"
describe fmt fmt::fmt INTERFACE_COMPILE_DEFINITIONS FMT_HEADER_ONLY
describe nlohmann_json nlohmann_json::nlohmann_json
describe CLI11 CLI11::CLI11

# libzip, and all that it links but the C library.
libzip=$(ldd "$(type -P ingot)" | awk '/libzip/ { print $3 }')
cp -L "$libzip" "$stage/lib"
ldd "$libzip" | awk '/=>/ && !/lib(c|m|dl|rt|pthread)\.so/ { print $3 }' | xargs -r cp -Lt "$stage/lib"
describe libzip libzip::zip INTERFACE_LINK_LIBRARIES "\"\${bundle}/lib/${libzip##*/}\""

if (($#)); then
  tree=$root/build-gpu-pack
  [[ -e $tree/build.ninja ]] ||
    cmake --log-level=WARNING -S "$root" -B "$tree" -G Ninja -DCMAKE_BUILD_TYPE=Release \
      -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DINGOT_BUILD_TESTS=OFF -DINGOT_WITH_CLANG=OFF \
      -DLibtorch_ROOT="$1"
  ninja -C "$tree" -j "$(env -u OMP_NUM_THREADS nproc)" --quiet
  mkdir -p "$stage"/built/{bin,lib,libexec/ingot/lib}
  strip -o "$stage/built/bin/ingot" "$tree/bin/ingot"
  cp "$tree/lib/libingot_runtime.a" "$stage/built/lib"
  ldd "$tree/bin/ingot" | awk -v prefix="$prefix/" 'index($3, prefix) == 1 { print $3 }' |
    xargs -r cp -Lt "$stage/built/libexec/ingot/lib"
  strip --strip-debug "$stage"/built/libexec/ingot/lib/*
fi

# These are pure Python, and so suit any version of it.
python -m pip install --quiet --no-compile --target "$stage/python" pytest pytest-xdist

tar -C "$stage" -czf "$bundle/bundle.tar.gz" .
bytes=$(stat -c %s "$bundle/bundle.tar.gz")
echo "$bundle/bundle.tar.gz: $bytes bytes"
((bytes < most_bytes)) || { echo "pack.sh: that is more than $most_bytes" >&2 && exit 1; }
