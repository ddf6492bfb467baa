"""The harness accepts each small program of planted_faults.cu, and catches its faulty twin."""

import subprocess
from pathlib import Path

import pytest

from conformance.targets import harness_compiler

VIOLATION = 86
FAULTS = {
    "missing_barrier": (VIOLATION, "another of its block"),
    "missing_warp_barrier": (VIOLATION, "another of its block"),
    "race_between_blocks": (VIOLATION, "reads what another block wrote"),
    "conflicting_stores": (VIOLATION, "changes what another"),
    "skipped_barrier": (VIOLATION, "not all threads of the block reach"),
    "skipped_shuffle": (VIOLATION, "not all lanes of its mask reach"),
    "unwritten_shared_memory": (1, "wrong answer"),
    "shared_index": (VIOLATION, "index is out of bounds"),
    "misaligned_vector": (VIOLATION, "misaligned access"),
    "global_index": (VIOLATION, "4 bytes at offset 40 of an allocation of 40"),
    "host_pointer_in_kernel": (VIOLATION, "not memory of its device"),
    "device_pointer_on_host": (VIOLATION, "host code touches"),
    "large_block": (VIOLATION, "blocks of 1056 threads"),
    "missing_synchronization": (1, "wrong answer"),
    "allocation_in_capture": (1, "status 901"),  # cudaErrorStreamCaptureInvalidated
    "stale_graph": (VIOLATION, "not memory of its device"),
    "short_leading_dimension": (VIOLATION, "leading dimension is less than the rows"),
    "long_leading_dimension": (VIOLATION, "A is out of bounds"),
    "broken_alignment_promise": (VIOLATION, "less aligned than the heuristic was promised"),
}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("harness") / "planted_faults"
    source = Path(__file__).with_name("planted_faults.cu")
    subprocess.run([harness_compiler(), source, "-o", path], check=True)
    return path


@pytest.mark.parametrize("name", FAULTS)
def test_planted_fault(program, name):
    subprocess.run([program, name, "right"], check=True)
    done = subprocess.run([program, name, "wrong"], capture_output=True, text=True)
    status, words = FAULTS[name]
    assert done.returncode == status, done.stderr
    assert words in done.stderr
