"""The tour built by clang-cl for Microsoft's ABI, and run by Wine.

Microsoft's headers and libraries are not free to install, so Wine's and libc++ stand in for them.
"""

from pathlib import Path

from platforms.building import platform_tool, run, tool
from platforms.toolchains import PROJECT, build_tour, settings, zig_folder

HEADERS = Path("/usr/include/wine/wine")
LIBRARIES = Path("/usr/lib/x86_64-linux-gnu/wine/x86_64-windows")
LIBCXX_SETTINGS = (
    "ABI_NAMESPACE=__1 ABI_VERSION=1 DISABLE_VISIBILITY_ANNOTATIONS HAS_THREADS=1 NO_AUTO_LINK "
    "HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE HAS_MONOTONIC_CLOCK=1 HAS_WIDE_CHARACTERS=1 "
    "PSTL_BACKEND_SERIAL NO_VCRUNTIME"
)
LIBCXX_SOURCES = (
    "mutex mutex_destructor condition_variable condition_variable_destructor new new_helpers "
    "new_handler verbose_abort algorithm support/win32/thread_win32"
)


def test_clang_cl(wine, tour, tmp_path):
    compiler, libcxx = platform_tool("clang-cl"), zig_folder() / "lib" / "libcxx"
    flags = [
        *[
            "--target=x86_64-pc-windows-msvc",
            "/GR-",
            "/GS-",
            "/Zl",
            "/Zc:threadSafeInit-",
            "/X",
            "/utf-8",
        ],
        *(f"-D_LIBCPP_{setting}" for setting in LIBCXX_SETTINGS.split()),
        *(
            "-D_UCRT",
            f"/FI{PROJECT / 'wine_prelude.h'}",
            "-Xclang",
            f"-isystem{libcxx / 'include'}",
        ),
        *(f"-imsvc{HEADERS / folder}" for folder in ("msvcrt", "windows")),
    ]
    sources = [libcxx / "src" / f"{name}.cpp" for name in LIBCXX_SOURCES.split()]
    building = f"/c /O2 /Gy /w /std:c++20 -D_LIBCPP_BUILDING_LIBRARY -I{libcxx / 'src'}".split()
    (tmp_path / "fibersapi.h").touch()  # Wine has that in <windows.h>.
    run(
        compiler, *flags, *building, "-I.", "--", *sources, PROJECT / "wine_start.cpp", cwd=tmp_path
    )
    libraries = [LIBRARIES / f"lib{name}.a" for name in ("ucrtbase", "kernel32", "ntdll")]
    toolchain = settings(
        *(
            "Windows",
            "AMD64",
            compiler,
            " ".join(flags),
            "/nodefaultlib /manifest:no /entry:start /opt:ref",
        ),
        CMAKE_LINKER=platform_tool("lld-link"),
        CMAKE_AR=platform_tool("llvm-lib"),
        CMAKE_RC_COMPILER=platform_tool("llvm-rc"),
        CMAKE_MT="/bin/true",
        CMAKE_BUILD_TYPE="Release",
        CMAKE_TRY_COMPILE_TARGET_TYPE="STATIC_LIBRARY",
    )
    linked = " ".join(map(str, [*tmp_path.glob("*.obj"), *libraries]))
    program = build_tour(
        *(tour, tmp_path / "build", toolchain, f"-DCMAKE_CXX_STANDARD_LIBRARIES={linked}"),
        "-DCMAKE_CXX_FLAGS_RELEASE=/O2 /EHs-",
    )
    command = tool("wine"), program.with_suffix(".exe")
    best = tour.check(*command, **wine)
    assert tour.check(*command, INGOT_ISA="avx2", **wine) in ("avx2", best)
