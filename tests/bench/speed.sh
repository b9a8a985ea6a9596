#!/usr/bin/env bash
# Compares our speed with madsim's and turmoil's.
# Usage: speed.sh [--debug] [workload]...
source "$(dirname "$0")/common.sh"

profile=release folder=release
if [ "${1-}" = --debug ]; then
    profile=dev folder=debug
    shift
fi
programs=target/programs/$folder
mkdir -p "$programs"

build=(build --profile "$profile" --example workloads --features)
cargo_sim "${build[@]}" sim
cp "target/sim/$folder/examples/workloads" "$programs/counted"
SIM_INSTRUMENT=0 cargo_sim "${build[@]}" sim --target-dir target/seeded
cp "target/seeded/sim/$folder/examples/workloads" "$programs/seeded"
cargo "${build[@]}" turmoil
cp "target/$folder/examples/workloads" "$programs/turmoil"
RUSTFLAGS="--cfg madsim" cargo "${build[@]}" madsim --target-dir target/madsim
cp "target/madsim/$folder/examples/workloads" "$programs/madsim"
cargo run --quiet --example compare -- "$programs" "$@"

[ $# = 0 ] || exit 0
tiny=(test --profile "$profile" --features sim --test tiny)
cargo_sim "${tiny[@]}" --no-run
for jobs in 1 2; do
    echo "5,000 seeds, a process each, $jobs at a time:"
    SIM_SEEDS=5000 SIM_JOBS=$jobs cargo_sim "${tiny[@]}" 2>&1 | grep 'test result'
done
