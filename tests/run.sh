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
# The other packages do not use tokio, or run cargo themselves. `--test` finds those with `test = false` too.
"$cargo_sim" test -p async-sim -p sim-examples -p sim-raft -p sim-shop -p sim-tests --lib --bins --test '*'
