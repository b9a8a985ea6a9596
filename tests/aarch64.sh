#!/usr/bin/env bash
# Runs `cargo test` for aarch64 under emulation, with the arguments given or else on the main packages.
# It needs Linux 6.7, `rustup target add aarch64-unknown-linux-gnu`, qemu-aarch64 8 or later, and
# Debian's gcc-aarch64-linux-gnu and libc6-dev-arm64-cross.
set -euo pipefail
cd "$(dirname "$0")/.."
unset "${!SIM_@}"
# qemu has a thread and a /proc of its own, which these tests would see.
skipped=(program::a_measured_failure program::a_sweep_runs program::its_exit_status about::proc_tells)
# These would only test its own system calls.
skipped+=(::real)
# It translates each new process and each boot anew, so these take minutes each.
skipped+=(shrinking:: thousands_of_hosts statics::a_host_restarts_more statics::too_many_boots)
[ $# -gt 0 ] || set -- --no-fail-fast --tests -p sim-kernel -p sim-os -p sim-tests -- "${skipped[@]/#/--skip=}"
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc QEMU_LD_PREFIX=/usr/aarch64-linux-gnu
# Otherwise the threads of qemu move the address at which it loads a program.
export MALLOC_ARENA_MAX=1
test=(cargo test --target aarch64-unknown-linux-gnu)
"${test[@]}" --no-run "$@"

# A test starts its own executable again, so a runner is not enough: Linux has to know the format.
# This rule holds only in the new namespace. It matches the machine field of the ELF header.
rule=":aarch64:M:18:\\xb7\\x00::$(command -v qemu-aarch64):P"
unshare -rm bash -ec 'mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
    echo "$0" >/proc/sys/fs/binfmt_misc/register; exec "$@"' "$rule" "${test[@]}" "$@"
