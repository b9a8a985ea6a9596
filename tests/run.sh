#!/usr/bin/env bash
# Runs the project's tests: all of them on stock tokio, then those that simulate something once
# more with tokio swapped. Outside suites, long sweeps and benchmarks have commands of their own.
set -euo pipefail
cd "$(dirname "$0")/.."
unset "${!SIM_@}"

cargo test --workspace
target=$(cargo metadata --no-deps --format-version 1 | sed 's/.*"target_directory":"\([^"]*\)".*/\1/')
"$target/debug/cargo-sim" sim test --workspace --exclude cargo-sim
