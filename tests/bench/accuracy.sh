#!/usr/bin/env bash
# Compares `measured` with the real system, prints the table, and redraws docs/accuracy.svg.
# It needs two idle cores and about three minutes.
source "$(dirname "$0")/common.sh"

cargo build --release --features accuracy --example accuracy
cargo_sim build --release --features accuracy --example accuracy
cargo_sim calibrate --output target/profile.toml
target/release/examples/accuracy compare \
    target/sim/release/examples/accuracy target/profile.toml ../../docs/accuracy.svg
