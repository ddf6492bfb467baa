"""With a toolchain file, ingot_add_model builds the tour for 32-bit, RISC-V and Apple targets."""

import pytest

from platforms.building import tool
from platforms.toolchains import build_tour, linux, zig

pytestmark = pytest.mark.skipif("not config.option.platforms", reason="see ./dev platforms")


def test_32_bit_arm(tour, tmp_path):
    program, qemu = build_tour(tour, tmp_path, linux("arm-linux-gnueabihf")), tool("qemu-arm")
    assert tour.check(qemu, "-cpu", "cortex-a9", program) == "neon32"
    assert tour.check(qemu, "-cpu", "cortex-a15,neon=off", program) == "portable"


def test_i386(tour, tmp_path):
    """Any arithmetic on indices that overflows their 32 bits traps."""
    flags = "-fsanitize=signed-integer-overflow,shift -fsanitize-undefined-trap-on-error -w"
    program = build_tour(tour, tmp_path, linux("i686-linux-gnu", flags))
    assert tour.check(tool("qemu-i386"), "-cpu", "coreduo", program) == "portable"


def test_riscv64(tour, tmp_path):
    program = build_tour(tour, tmp_path, linux("riscv64-linux-gnu"))
    assert tour.check(tool("qemu-riscv64"), program) == "portable"


@pytest.mark.parametrize(("processor", "cpu_type"), [("aarch64", 12), ("x86_64", 7)])
def test_macos_links(tour, tmp_path, processor, cpu_type):
    toolchain = zig(tmp_path, "Darwin", processor, f"{processor}-macos")
    program = build_tour(tour, tmp_path, toolchain).read_bytes()
    assert program[:8] == bytes([0xCF, 0xFA, 0xED, 0xFE, cpu_type, 0, 0, 1])
    assert (tour.sources / "tour.weights").read_bytes() in program
