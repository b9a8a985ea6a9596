#!/usr/bin/env bash
# Prints a table of the CPU time in which blind and guided search find each bug.
#
#     compare.sh [CPU SECONDS FOR EACH CELL] [BUG...]
#
# A cell's search starts afresh after each find, until it has five or its time is spent.
set -euo pipefail
cd "$(dirname "$0")"
budget=${1:-60}
bugs=${*:2}
[ -n "$bugs" ] || bugs=$(sed -n 's/^ *("\(.*\)", Bug::.*/\1/p' src/bug.rs)
kept=${CARGO_TARGET_DIR:-../../target}/sim/kept

# Each search needs an empty store, so the workspace's own is put aside meanwhile.
mkdir -p "$kept"
aside=$(mktemp -d "$kept.XXXXXX")
mv -T "$kept" "$aside"
trap 'rm -rf "$kept"; mv -T "$aside" "$kept"' EXIT

calculate() { awk "BEGIN { print $1 }"; }

cell() {
    local finds=0 spent=0 slowdown=1 start results status wall cpu
    for ((start = 0; finds < 5 && $(calculate "($spent < 0.95 * $budget)"); start += 1000000)); do
        rm -rf "$kept"
        status=0
        results=$(RAFT_BUG=$1 SIM_SHRINK=off cargo sim explore --release --test chaos the_store \
            "--$2" --jobs 1 --fail-fast --first-seed $start --json - \
            --duration "$(calculate "int(($budget - $spent) * $slowdown * 1000)")ms" 2>/dev/null) || status=$?
        ((status <= 1)) || { echo "cargo sim explore exited with $status" >&2; exit 1; }
        wall=$(sed -n '0,/"seconds"/s/.*"seconds": \(.*\),/\1/p' <<<"$results")
        cpu=$(sed -n 's/.*"cpu_seconds": \(.*\),/\1/p' <<<"$results")
        slowdown=$(calculate "$wall / $cpu")
        spent=$(calculate "$spent + $cpu")
        finds=$((finds + status))
    done
    printf '%d in %.1f s' $finds "$spent"
}

echo '| `RAFT_BUG` | Blind | Guided |'
echo '|---|---|---|'
for bug in $bugs; do
    blind=$(cell "$bug" blind)
    guided=$(cell "$bug" guided)
    echo "| \`$bug\` | $blind | $guided |"
done
