#!/usr/bin/env bash
# Runs stages of the GPU tests on a machine without a network, from the bundle of pack.sh.
set -euo pipefail

usage() {
  cat <<'TEXT'
usage: scripts/gpu/run.sh STAGE [ARGUMENTS]

  build         unpack the bundle and build ingot; every other stage starts by doing so
  conformance   run the conformance cases and the other GPU tests on the GPU; ARGUMENTS go to pytest
  sanitizer     run the edge cases and every kind of kernel under compute-sanitizer; the same
  benchmark     time the large workloads; ARGUMENTS are those of benchmarks/cuda.py

A stage is stopped after INGOT_GPU_SECONDS (470). Its log goes to INGOT_GPU_LOGS (build-gpu/logs).
TEXT
}

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
work=$root/build-gpu
bundle=$work/bundle
logs=$(realpath -m "${INGOT_GPU_LOGS:-$work/logs}")
jobs=${INGOT_JOBS:-$(nproc)}

fail() {
  echo "run.sh: $1" >&2
  exit 1
}

# Where pip has put a package, if it has.
package_folder() {
  python3 -c 'import importlib.util, sys
found = importlib.util.find_spec(sys.argv[1])
print(found.submodule_search_locations[0] if found else "")' "$1"
}

# A toolkit may come without cuDNN and cuBLASLt, but pip's torch has both. They lack only the names
# without a version, which the linker looks for.
use_libraries_of_torch() {
  local nvidia library
  nvidia=$(package_folder nvidia)
  mkdir -p "$work/links"
  export LIBRARY_PATH=$work/links${LIBRARY_PATH:+:$LIBRARY_PATH}
  for library in "$nvidia"/*/lib/lib{cudnn,cublasLt}.so.*; do
    [[ $nvidia && -e $library ]] || continue
    ln -sf "$library" "$work/links/$(basename "${library%.*}")"
    export CPLUS_INCLUDE_PATH=${CPLUS_INCLUDE_PATH:+$CPLUS_INCLUDE_PATH:}${library%/lib/*}/include
    export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${library%/*}
    export CMAKE_PREFIX_PATH=$CMAKE_PREFIX_PATH:${library%/lib/*}
  done
  export CMAKE_LIBRARY_PATH=$work/links
}

enter_bundle() {
  if [[ ! -d $bundle ]]; then
    [[ -e $root/gpu-bundle/bundle.tar.gz ]] || fail "needs gpu-bundle/, which pack.sh makes"
    mkdir -p "$bundle.partial"
    tar -C "$bundle.partial" -xzf "$root/gpu-bundle/bundle.tar.gz"
    mv "$bundle.partial" "$bundle"
  fi
  export PATH=$work/bin:$PATH CMAKE_PREFIX_PATH=$work:$bundle
  export PYTHONPATH=$root:$bundle/python PYTHONUNBUFFERED=1
  use_libraries_of_torch
}

stage_build() {
  # -O1 builds soonest. The support library and the models choose their own level.
  [[ -e $work/build.ninja ]] ||
    cmake --log-level=WARNING -S "$root" -B "$work" -G Ninja -DCMAKE_CXX_FLAGS=-O1 \
      -DINGOT_BUILD_TESTS=OFF -DINGOT_WITH_CLANG=OFF -DLibtorch_ROOT="$(package_folder torch)"
  ninja -C "$work" -j "$jobs" --quiet
  ingot --version
}

# Without a GPU or nvcc the tests would be skipped, and a stage that tested nothing would succeed.
run_pytest() {
  python3 -c 'import torch; print(torch.cuda.get_device_name())' || fail "there is no GPU"
  hash nvcc
  OMP_NUM_THREADS=1 python3 -m pytest --numprocesses "$jobs" -v "$@"
}

stage_conformance() {
  run_pytest tests/conformance tests/cuda --cuda gpu "$@"
}

stage_sanitizer() {
  run_pytest tests/conformance/cases/{edges,schedules,layers}.py \
    --cuda memcheck --cuda racecheck --cuda synccheck "$@"
}

stage_benchmark() { python3 -m benchmarks.cuda --jobs $(((jobs + 1) / 2)) "$@"; }

stage=${1:-}
declare -F "stage_$stage" >/dev/null || { usage >&2 && exit 2; }
if [[ ! ${INGOT_GPU_STAGE:-} ]]; then
  mkdir -p "$logs"
  INGOT_GPU_STAGE=$stage timeout "${INGOT_GPU_SECONDS:-470}" "${BASH_SOURCE[0]}" "$@" 2>&1 |
    tee -a "$logs/$stage.log"
  exit
fi
cd "$root"
enter_bundle
stage_build
[[ $stage == build ]] || "stage_$stage" "${@:2}"
