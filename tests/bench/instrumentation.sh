#!/usr/bin/env bash
# What instrumentation costs, in CPU time: a cold debug build of the demo and the Raft example, and their seeds.
set -euo pipefail
cd "$(dirname "$0")/../.."
unset "${!SIM_@}"
cargo_sim=${CARGO_SIM:-target/release/cargo-sim}
[ -n "${CARGO_SIM-}" ] || cargo build --quiet --release -p cargo-sim
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

seconds() {
    local TIMEFORMAT='%U %S'
    { time "$@" >"$folder/log" 2>&1; } 2>&1 | awk '{ print $1 + $2 }' || { cat "$folder/log" >&2; return 1; }
}
row() { awk -v what="$1" -v off="$2" -v on="$3" 'BEGIN { printf "| %s | %.1f s | %.1f s | %.2f |\n", what, off, on, on / off }'; }
build() {
    SIM_INSTRUMENT=$1 "$cargo_sim" test --target-dir "$folder/$1" --config "build.build-dir='$folder/$1'" --no-run \
        -p sim-examples -p sim-raft --test demo --test chaos
}
sweep() {
    SIM_SEEDS=$3 SIM_JOBS=1 "$(find "$folder/$1" -type f -executable -name "$2-*")" --exact "$4"
}

echo '| | Without, on `seeded` | With, on `counted` | Ratio |'
echo '|---|---|---|---|'
row "A cold build" "$(seconds build 0)" "$(seconds build 1)"
for subject in "demo 100 the_bank_counts_each_deposit_once" "chaos 10 the_store_survives_chaos"; do
    read -r _ seeds name <<<"$subject"
    row "$seeds seeds of \`$name\`" "$(seconds sweep 0 $subject)" "$(seconds sweep 1 $subject)"
done
