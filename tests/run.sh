#!/usr/bin/env bash
# Runs the project's tests on stock tokio, and then once more with tokio swapped.
# Outside suites, long sweeps and benchmarks have commands of their own: see docs/architecture.md.
set -euo pipefail
cd "$(dirname "$0")/.."
unset "${!SIM_@}"

# Naming the whole workspace and its tests keeps the features, and so the builds, the same throughout.
cargo test --workspace
cargo_sim=$(cargo build --quiet --workspace --bin cargo-sim --test cli --message-format json |
    grep -o '[^"]*/cargo-sim"' | tr -d '"' | uniq)
# The other packages do not use tokio, or run cargo themselves.
swapped=(test -p async-sim -p sim-disk-tests -p sim-examples -p sim-program-tests -p sim-raft -p sim-shop -p sim-tests)
"$cargo_sim" "${swapped[@]}" --tests
"$cargo_sim" "${swapped[@]}" --test instrumented --test gossip --test tickets
