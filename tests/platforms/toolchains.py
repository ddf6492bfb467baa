"""A CMake toolchain file for each platform, and the tour's driver built with one."""

from pathlib import Path

from platforms.building import CCACHE, platform_tool, run, tool
from platforms.tour import OPTIONS

PROJECT = Path(__file__).with_name("project")


def settings(system, processor, compiler, flags="", link_flags="", **more):
    return {
        "CMAKE_SYSTEM_NAME": system,
        "CMAKE_SYSTEM_PROCESSOR": processor,
        "CMAKE_CXX_COMPILER": compiler,
        "CMAKE_CXX_FLAGS_INIT": flags,
        "CMAKE_EXE_LINKER_FLAGS_INIT": link_flags,
        **more,
    }


def linux(triple, flags="", link_flags="-static"):
    return settings("Linux", triple.split("-")[0], tool(f"{triple}-g++"), flags, link_flags)


def cortex_m(flags, link_flags=""):
    return settings(
        *("Generic", "arm", tool("arm-none-eabi-g++"), f"-mthumb -mfloat-abi=hard {flags}"),
        link_flags,
        CMAKE_TRY_COMPILE_TARGET_TYPE="STATIC_LIBRARY",
    )


def zig_folder():
    return next(platform_tool("..").glob("lib/python3*/site-packages/ziglang")).resolve()


def zig(folder, system, processor, target, flags="", link_flags=""):
    """CMake wants each of Zig's commands as a program of its own."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, words in ("c++", f"c++ -target {target}"), ("ar", "ar"), ("ranlib", "ranlib"):
        script = folder / f"zig-{name}"
        script.write_text(f'#!/bin/sh\nexec "{zig_folder() / "zig"}" {words} "$@"\n')
        script.chmod(0o755)
    return settings(
        *(system, processor, folder / "zig-c++", flags, link_flags),
        CMAKE_AR=folder / "zig-ar",
        CMAKE_RANLIB=folder / "zig-ranlib",
        CMAKE_INSTALL_NAME_TOOL="/bin/true",
        CMAKE_LINK_DEPENDS_USE_LINKER="OFF",
    )


def emscripten_file():
    root = platform_tool("em++").resolve().parent
    return root / "cmake" / "Modules" / "Platform" / "Emscripten.cmake"


def build_project(source, folder, toolchain, *definitions):
    """`toolchain` is a file, or what to set in one."""
    folder.mkdir(parents=True, exist_ok=True)
    if isinstance(toolchain, dict):
        lines = [f'set({name} "{value}")\n' for name, value in toolchain.items()]
        toolchain = folder / "toolchain.cmake"
        toolchain.write_text("".join(lines))
    package = Path(tool("ingot")).parents[1] / "lib" / "cmake" / "Ingot"
    definitions = (
        f"-DIngot_DIR={package}",
        f"-DCMAKE_CXX_COMPILER_LAUNCHER={''.join(CCACHE)}",
        *definitions,
    )
    run("cmake", "-S", source, "-B", folder, "-GNinja", "--toolchain", toolchain, *definitions)
    run("cmake", "--build", folder, "--parallel", "2")


def build_tour(tour, folder, toolchain, *definitions, options=()):
    build_project(
        *(PROJECT, folder, toolchain, f"-DARCHIVE={tour.archive}"),
        f"-DOPTIONS={';'.join([*OPTIONS, *options])}",
        *definitions,
    )
    return folder / "driver"
