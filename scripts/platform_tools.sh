# shellcheck shell=bash
# The cross compilers and emulators of ./dev platforms. Needs what toolchain.sh does.

# install_debian_packages PACKAGE...: those that are missing.
install_debian_packages() {
  dpkg --status "$@" &>/dev/null && return
  hash apt-get 2>/dev/null || fail "needs Debian's packages $*"
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  "${apt[@]}" update >&2
  "${apt[@]}" install --no-install-recommends "$@" >&2
}

# What `./dev test` uses if it is there.
install_cross_compilers() {
  install_debian_packages g++ g++-aarch64-linux-gnu g++-mingw-w64-x86-64-posix qemu-user
}

# Cortex-M, and Emscripten, Node and Zig in $INGOT_PLATFORM_TOOLS.
enter_small_platforms() {
  install_debian_packages gcc-arm-none-eabi libnewlib-arm-none-eabi \
    libstdc++-arm-none-eabi-newlib qemu-system-arm espeak-ng
  local description=$root/tests/platforms/environment.yml
  export INGOT_PLATFORM_TOOLS
  INGOT_PLATFORM_TOOLS=$cache/platform-tools-$(digest "$description")
  make_once "$INGOT_PLATFORM_TOOLS" create_conda_environment
}

enter_all_platforms() {
  enter_small_platforms
  install_cross_compilers
  install_debian_packages g++-arm-linux-gnueabihf g++-i686-linux-gnu g++-riscv64-linux-gnu \
    wine wine64 libwine-dev chromium
}
