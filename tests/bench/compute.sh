#!/usr/bin/env bash
# Compares the counted and the measured time of some workloads with their time in a plain build.
source "$(dirname "$0")/common.sh"

build=(build --release --example compute --features compute)
cargo "${build[@]}"
cargo_sim "${build[@]}"
target/sim/release/examples/compute target/release/examples/compute
