#!/usr/bin/env bash
# Runs the GPU tests on a machine without a network, from the bundle of pack.sh.
set -euo pipefail

usage() {
  cat <<'TEXT'
usage: scripts/gpu/run.sh [STAGE [ARGUMENTS]]

Without a stage: the build, a case of each kind of kernel, the sanitizer on a few and two benchmarks.

  build         unpack the bundle and build ingot; every other stage starts by doing so
  kinds         run a case of each kind of kernel; ARGUMENTS go to pytest
  conformance   run every conformance case, and the support library's tests; the same
  sanitizer     run the kinds under compute-sanitizer's memcheck and racecheck; the same
  benchmark     time the large workloads; ARGUMENTS are those of benchmarks/cuda.py
  with CMD...   run CMD with ingot and the libraries on the search paths

It stops after INGOT_GPU_SECONDS (520). Each stage's log grows in INGOT_GPU_LOGS (build-gpu/logs).
With INGOT_GPU_REHEARSAL=1 it needs no GPU: the harness stands in, and the benchmarks are only built.
TEXT
}

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
work=$root/build-gpu
bundle=$work/bundle
logs=$(realpath -m "${INGOT_GPU_LOGS:-$work/logs}")
jobs=${INGOT_JOBS:-$(env -u OMP_NUM_THREADS nproc)}
limit=${INGOT_GPU_SECONDS:-520}
rehearses=${INGOT_GPU_REHEARSAL:-}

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

# A toolkit may come without the libraries, but pip's torch has them. They lack only the names without
# a version, which the linker looks for.
use_libraries_of_torch() {
  local nvidia library
  nvidia=$(package_folder nvidia)
  mkdir -p "$work/links"
  export LIBRARY_PATH=$work/links${LIBRARY_PATH:+:$LIBRARY_PATH}
  for library in "$nvidia"/*/lib/lib{cudnn,cublasLt,cufft,cusolver}.so.*; do
    [[ $nvidia && -e $library ]] || continue
    ln -sf "$library" "$work/links/$(basename "${library%.*}")"
    export CPLUS_INCLUDE_PATH=${CPLUS_INCLUDE_PATH:+$CPLUS_INCLUDE_PATH:}${library%/lib/*}/include
    export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${library%/*}
    export CMAKE_PREFIX_PATH=$CMAKE_PREFIX_PATH:${library%/lib/*}
  done
  export CMAKE_LIBRARY_PATH=$work/links
}

enter_bundle() {
  if [[ ! -d $bundle || $root/gpu-bundle/bundle.tar.gz -nt $bundle ]]; then
    [[ -e $root/gpu-bundle/bundle.tar.gz ]] || fail "needs gpu-bundle/, which pack.sh makes"
    rm -rf "$bundle" "$bundle.partial"
    mkdir -p "$bundle.partial"
    tar -C "$bundle.partial" -xmzf "$root/gpu-bundle/bundle.tar.gz"
    mv "$bundle.partial" "$bundle"
  fi
  export PATH=$work/bin:$PATH CMAKE_PREFIX_PATH=$work:$bundle
  export PYTHONPATH=$root:$bundle/python PYTHONUNBUFFERED=1
  if [[ -d $bundle/built && ! $rehearses ]]; then
    mkdir -p "$bundle/built/include"
    ln -sfn "$root/runtime_support/include/ingot" "$bundle/built/include/ingot"
    export PATH=$bundle/built/bin:$PATH
    export LD_LIBRARY_PATH=$(package_folder torch)/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
  fi
  use_libraries_of_torch
}

# stage NAME COMMAND...: runs it for the time that is left. An interrupt lets pytest print its failures.
stage() {
  local left=$((limit - SECONDS)) status=0
  ((left > 0)) || { echo "run.sh: no time is left for $1" && return 1; }
  timeout --signal=INT --kill-after=15 "$left" "${@:2}" 2>&1 | tee -a "$logs/$1.log" || status=$?
  echo "run.sh: $1 ended with status $status after $SECONDS s" | tee -a "$logs/$1.log"
  return $status
}

stage_build() {
  [[ -d $bundle/built && ! $rehearses ]] && return
  # -O1 builds soonest. The support library and the models choose their own level.
  [[ -e $work/build.ninja ]] ||
    stage build cmake --log-level=WARNING -S "$root" -B "$work" -G Ninja -DCMAKE_CXX_FLAGS=-O1 \
      -DINGOT_BUILD_TESTS=OFF -DINGOT_INSTALL=OFF -DINGOT_WITH_CLANG=OFF \
      -DINGOT_BUILD_CUDA_HARNESS="${rehearses:-0}" \
      -DLibtorch_ROOT="$(package_folder torch)"
  stage build ninja -C "$work" -j "$jobs" --quiet
}

# Without a GPU or nvcc the tests would be skipped, and a stage that tested nothing would succeed.
run_pytest() {
  [[ $rehearses ]] || nvidia-smi -L || fail "there is no GPU"
  hash nvcc
  OMP_NUM_THREADS=1 stage "$1" python3 -m pytest --numprocesses "$jobs" -v --tb=short "${@:2}"
}

# run_kinds STAGE MODES NAMES [ARGUMENTS]: the middle two are expressions for pytest's -k.
run_kinds() {
  local modes=$2
  [[ $rehearses ]] && modes=harness
  run_pytest "$1" tests/cuda/test_slice.py -k "($modes) and (${3:-test})" "${@:4}"
}

stage_kinds() { run_kinds kinds gpu- "" "$@"; }

stage_conformance() {
  run_pytest conformance tests/conformance tests/cuda/support --extended --cuda gpu "$@"
}

stage_sanitizer() { run_kinds sanitizer "memcheck or racecheck" "" "$@"; }

stage_benchmark() {
  if [[ $rehearses ]]; then set -- --build-only "$@"; fi
  stage benchmark python3 -m benchmarks.cuda --jobs $(((jobs + 1) / 2)) "$@"
}

stage_with() { stage with "$@"; }

# The most informative first. A failure does not keep the later ones from running.
stage_all() {
  local status=0
  stage_kinds || status=1
  run_kinds sanitizer "memcheck or racecheck" "tiled_products or attention or rows" || status=1
  stage_benchmark resnet18 minilm || status=1
  return $status
}

[[ ${1:-} != --help ]] || { usage && exit; }
declare -F "stage_${1:-all}" >/dev/null || { usage >&2 && exit 2; }
cd "$root"
mkdir -p "$logs"
enter_bundle
stage_build
ingot --version
[[ ${1:-} == build ]] || "stage_${1:-all}" "${@:2}"
