# Sourced by the benchmarks.
set -euo pipefail
cd "$(dirname "$0")"
unset CARGO_TARGET_DIR

cargo_sim() {
    cargo run --quiet --manifest-path ../../Cargo.toml -p cargo-sim -- sim "$@"
}
