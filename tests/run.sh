#!/usr/bin/env bash
# Runs the project's tests on stock tokio, and then many of them with tokio swapped.
# Outside suites, long sweeps and benchmarks have commands of their own: see docs/architecture.md.
set -euo pipefail
cd "$(dirname "$0")/.."
unset "${!SIM_@}"

# Naming the whole workspace and its tests keeps the features, and so the builds, the same throughout.
cargo test --workspace
cargo_sim=$(cargo build --quiet --workspace --bin cargo-sim --test cli --message-format json |
    grep -o '[^"]*/cargo-sim"' | tr -d '"' | uniq)
# These are the tests to which the swap matters most.
swapped=(axum_reqwest cpu demo determinism gossip harness hosts instrumented kernel net threads tickets tokio_shim)
"$cargo_sim" test -p sim-examples -p sim-tests --no-default-features "${swapped[@]/#/--test=}"
