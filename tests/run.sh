#!/usr/bin/env bash
# Runs the project's tests on stock tokio, and then once more with tokio swapped.
# Outside suites, long sweeps and benchmarks have commands of their own: see docs/architecture.md.
set -euo pipefail
cd "$(dirname "$0")/.."
unset "${!SIM_@}"

cargo test --workspace
# Naming the whole workspace keeps the features, and so the builds, the same as above.
cargo run --quiet --package cargo-sim -- sim test --workspace --exclude sim-cli-tests --tests
