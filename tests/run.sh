#!/usr/bin/env bash
# Runs the project's tests on stock tokio, and then many of them with tokio swapped.
# Outside suites, long sweeps and benchmarks have commands of their own: see docs/architecture.md.
set -euo pipefail
cd "$(dirname "$0")/.."
unset "${!SIM_@}"

# Naming the whole workspace and its tests keeps the features, and so the builds, the same throughout.
cargo test --workspace --no-run
CARGO_SIM=$(cargo build --quiet --workspace --bin cargo-sim --test cli --message-format json |
    grep -o '[^"]*/cargo-sim"' | tr -d '"' | uniq)
export CARGO_SIM
# These are the tests to which the swap matters most.
swapped=(axum_reqwest cpu demo determinism gossip harness hosts instrumented kernel net threads tickets tokio_shim)
swapped=(test -p sim-examples -p sim-tests --no-default-features "${swapped[@]/#/--test=}")

# Their build takes the processor time that the other tests leave idle. It begins once those have,
# since it locks the folder that cargo looks at first.
cargo test --workspace | {
    read -r
    nice "$CARGO_SIM" "${swapped[@]}" --no-run --quiet &
    cat
    wait
}
"$CARGO_SIM" "${swapped[@]}"
