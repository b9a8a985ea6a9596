#!/usr/bin/env bash
# Compares `measured` with the real system, prints the table, and redraws docs/accuracy.svg.
# With the argument `redis` it runs only mini-redis, and draws nothing.
# It needs two idle cores, and five minutes or more after the builds.
source "$(dirname "$0")/common.sh"

cargo build --release --features accuracy --example accuracy
cargo_sim build --release --features accuracy --example accuracy
# Calibration times some work of its own, so it has to be optimised too.
cargo build --release --manifest-path ../../Cargo.toml -p cargo-sim
target/release/examples/accuracy "${1:-compare}" \
    target/sim/release/examples/accuracy ../../target/release/cargo-sim ../../docs/accuracy.svg
