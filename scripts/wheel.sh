#!/usr/bin/env bash
# wheel.sh FOLDER [--no-kernels] [TORCH_VERSION...]: builds manylinux wheels into FOLDER/dist, by
# default for the two newest minor versions of PyTorch. It takes the system's compiler and libraries,
# whose age decides on which systems the wheels run.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
mkdir -p "$1"
folder=$(realpath "$1")
shift
with_kernels=true
if [[ ${1:-} == --no-kernels ]]; then with_kernels=false && shift; fi
versions=("$@")
if ((${#versions[@]} == 0)); then
  mapfile -t versions < <(python3 -m pip index versions torch | sed -n 's/^Available versions://p' |
    grep -Eo ' [0-9]+\.[0-9]+' | tr -d ' ' | uniq | head -n 2)
fi
((${#versions[@]})) || { echo "wheel.sh: pip knows no version of PyTorch" >&2 && exit 1; }

# One environment and one build folder, so that each version builds only what includes libtorch.
python3 -m venv "$folder/environment"
export PATH=$folder/environment/bin:$PATH
pip install --quiet scikit-build-core auditwheel patchelf 'cmake>=3.24' ninja

# build_wheel SOURCE SETTING...
build_wheel() {
  rm -rf "$folder/plain"
  pip wheel --no-deps --no-build-isolation --wheel-dir "$folder/plain" \
    -C "build-dir=$folder/tree" "${@:2}" "$1"
  auditwheel repair --exclude 'libtorch*' --exclude libc10.so --wheel-dir "$folder/dist" \
    "$folder"/plain/*.whl
}

for version in "${versions[@]}"; do
  pip install --quiet --no-deps "torch==$version.*"
  build_wheel "$root" -C cmake.define.INGOT_WITH_CLANG=OFF
  if $with_kernels; then build_wheel "$root/python/wheel/kernels"; fi
done
ls -l "$folder/dist"
