#!/usr/bin/env bash
# A tour of the simulator: an HTTP service on redis under faults, a planted bug found by a sweep,
# its replay, a race inside a poll, and a handler that computes too long. The tests are in
# tests/demo.rs and tests/tickets.rs.
set -euo pipefail
cd "$(dirname "$0")/.."
unset "${!SIM_@}"
export RUST_BACKTRACE=0

step() { printf '\n\033[1m== %s\033[0m\n' "$1"; }
fail() { echo "demo: $1" >&2; exit 1; }
sim_test() { cargo run -q -p cargo-sim -- sim test -p sim-examples --no-default-features "$@"; }
demo() { sim_test --test demo "$@"; }
finds() { ! sim_test --test tickets -q -- --ignored "$1" 2>&1 || fail "$1 passed"; }

step "Building, with tokio swapped for the simulator"
cargo build -p cargo-sim
demo --test tickets --no-run

step "1. A bank (axum, mini-redis, reqwest) holds through a partition and a crash, on 100 seeds"
SIM_SEEDS=100 demo -q -- --exact the_bank_counts_each_deposit_once

step "2. A sweep finds the bug in a bank that saves an account in two writes"
if sweep=$(SIM_SEEDS=1000 demo -q -- --ignored the_buggy_bank 2>&1); then
    fail "the sweep missed the planted bug"
fi
echo "$sweep"

step "3. The line that it printed replays the failure"
line=$(grep -m1 -E '^ *SIM_(SEED|REPLAY)=' <<<"$sweep") || fail "the sweep printed no replay line"
echo "\$ $line"
if replay=$(bash -c "$line" 2>&1); then
    fail "the replay passed"
fi
echo "$replay"
story() { grep -E '^ *([0-9]+ ms  |left: )' <<<"$1"; }
[ -n "$(story "$sweep")" ] && [ "$(story "$sweep")" = "$(story "$replay")" ] ||
    fail "the replay told another story"
echo "The replay matches the sweep, event for event."

step "4. With default settings, two requests race between two uses of a mutex"
finds the_buggy_office_sells_each_seat_once

step "5. With default settings, hashing passwords on the workers starves the health check"
finds the_buggy_office_stays_healthy_during_logins

step "6. Both pass once they are repaired"
sim_test --test tickets -q -- the_office
