"""The options of ingot_add_model, and what makes it generate a model again."""

import shutil

import pytest
import torch
from torch import nn

from end_to_end.customer import PORTABLE, affine, build_folder, run, slow, unpack_archive

C_SOURCE = """\
#include <stdio.h>

#include "features_c.h"

int main(void) {
  float two = 2;
  const int64_t shape[] = {1};
  const ingot_tensor input = {&two, INGOT_FLOAT32, 1, shape};
  ingot_tensor output;
  ingot_weights* weights;
  ingot_runner* runner;
  if (features_embedded_weights(&weights, NULL) != INGOT_OK ||
      features_create_runner(weights, NULL, &runner, NULL) != INGOT_OK ||
      features_call(runner, 0, &input, 1, &output, 1, NULL) != INGOT_OK) {
    return 3;
  }
  printf("%g", *(const float*)output.data);
  return 0;
}
"""

KERNELS = """\
#pragma once
#include <ingot/kernel.h>
#include <offset.h>

INGOT_KERNEL("aten::tanh")
inline void stretch(ingot::View<const float, 1> self, ingot::Output<float, 1> result) {
  result(0) = FACTOR * self(0) + kOffset;
}
"""

KERNELS_PROJECT = """\
add_library(settings INTERFACE)
target_include_directories(settings INTERFACE "my include")
target_compile_definitions(settings INTERFACE FACTOR=${FACTOR})
ingot_add_model(model MODEL model.pt2 KERNELS "my ops/ops.h" STANDALONE ${MORE})
target_link_libraries(model PRIVATE settings)
add_executable(app main.cpp)
target_link_libraries(app PRIVATE model)
"""

SOURCE = """\
#include <cstdio>

#include "model.h"

int main() {
  const auto weights = model::Weights::load(MODEL_WEIGHTS_PATH);
  if (!weights) return 3;
  model::Runner runner(*weights);
  const float two = 2;
  std::printf("%g", *runner.forward({&two, {1}})->data);
}
"""

CUDA_PROJECT = """\
ingot_add_model(model MODEL model.pt2 TARGET cuda)
add_executable(app main.cpp)
target_link_libraries(app PRIVATE model)
"""

CUDA_SOURCE = """\
#include "model.h"

int main(int, char** words) { return model::Weights::load(words[1]) ? 0 : 3; }
"""


def test_a_c_program_with_a_single_file_and_embedded_weights(customer, tmp_path):
    """The model's name is that of a header of the C library."""
    prefix = unpack_archive(build_folder(), tmp_path)
    customer.export("model", affine(3, 0))
    customer.write("main.c", C_SOURCE)
    project = """
        ingot_add_model(features MODEL model.pt2 SINGLE_FILE EMBED_WEIGHTS C_API)
        add_executable(app main.c)
        target_link_libraries(app PRIVATE features)"""
    customer.write_project(project, languages="C CXX")
    customer.configure("-GUnix Makefiles", f"-DIngot_ROOT={prefix}", PORTABLE)
    commands = customer.build("--verbose")
    assert f"{prefix}/include" not in commands
    assert "libingot_runtime" not in commands
    assert run(customer.binary / "app") == "6"

    customer.export("model", affine(5, 0))
    customer.build()
    shutil.rmtree(customer.binary / "ingot_models")
    assert run(customer.binary / "app") == "10"


@pytest.mark.parametrize(
    "options", [["-GNinja"], pytest.param(["-GUnix Makefiles", "-DMORE=SINGLE_FILE"], marks=slow)]
)
def test_kernels_and_what_they_include(customer, tmp_path, options):
    prefix = unpack_archive(build_folder(), tmp_path)
    customer.export("model", nn.Tanh())
    customer.write("my ops/ops.h", KERNELS)
    customer.write("my include/offset.h", "constexpr float kOffset = 1;")
    customer.write("main.cpp", SOURCE)
    customer.write_project(KERNELS_PROJECT)

    def regenerates_and_prints():
        return "Compiling the model" in customer.build(), run(customer.binary / "app")

    customer.configure(*options, f"-DIngot_ROOT={prefix}", PORTABLE, "-DFACTOR=3")
    assert regenerates_and_prints() == (True, "7")
    customer.configure("-DFACTOR=3")
    assert regenerates_and_prints() == (False, "7")
    customer.write("my include/offset.h", "constexpr float kOffset = 2;")
    assert regenerates_and_prints() == (True, "8")
    customer.configure("-DFACTOR=4")
    assert regenerates_and_prints() == (True, "10")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("ingot_add_model(a a.pt2)", "unknown arguments: a.pt2"),
        ("ingot_add_model(a MODEL a.pt2 TARGET gpu)", "TARGET is cpu or cuda, not gpu"),
        ("ingot_add_model(a MODEL a.pt2 TARGET cuda)", "needs CUDA among the project's languages"),
        ("ingot_add_model(a MODEL a.pt2)\ningot_install_model(a)", "a needs PROGRAM"),
    ],
)
def test_a_wrong_call_is_explained(customer, call, message):
    customer.write_project(call)
    assert message in " ".join(
        customer.configure(f"-DIngot_ROOT={build_folder()}", status=1).split()
    )


@slow
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_a_cuda_model_links_only_the_libraries_that_it_calls(customer, export):
    customer.write("main.cpp", CUDA_SOURCE)
    customer.write_project(CUDA_PROJECT, languages="CXX CUDA")
    customer.configure("-GNinja", f"-DIngot_ROOT={build_folder()}", "-DCMAKE_CUDA_ARCHITECTURES=90")
    for model, expected in [
        (nn.Tanh(), set()),
        (nn.Linear(256, 256), {"libcublasLt"}),
        (nn.Conv1d(64, 64, 3), {"libcudnn"}),
    ]:
        export(model, torch.ones(4, 64, 256), name="my app/model")
        assert "sm_90" in customer.build("--verbose")
        needed = run("readelf", "--dynamic", customer.binary / "app")
        assert {name for name in ("libcublasLt", "libcudnn") if name in needed} == expected
        run(customer.binary / "app", "missing.weights", status=3)
