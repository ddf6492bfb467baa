"""Command-line options of the Python tests."""


def pytest_addoption(parser):
    parser.addoption("--samples", action="store_true", help="also test samples/, which downloads")
    parser.addoption("--pretrained", action="store_true", help="also test full-size models")
    parser.addoption("--packaging", action="store_true", help="also test slow ways to get Ingot")
    parser.addoption("--platforms", action="store_true", help="also test the rarer platforms")
    group = parser.getgroup("conformance")
    group.addoption("--extended", action="store_true", help="also run each file's EXTENDED_CASES")
    group.addoption(
        "--decompose", action="store_true", help="also run each case after run_decompositions()"
    )
    group.addoption("--sanitize", action="store_true", help="build the cases with ASan and UBSan")
    group.addoption("--wasm", action="store_true", help="run the cases as WebAssembly, under Node")
    group.addoption(
        "--cuda",
        action="append",
        choices=["harness", "nvcc", "gpu", "memcheck", "racecheck", "synccheck"],
        help="compile the cases for CUDA instead, and test them in this way; may be repeated",
    )
