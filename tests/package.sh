#!/usr/bin/env bash
# Packages every published crate, and follows docs/getting-started.md outside the checkout with those
# packages standing in for the registry's. It compiles everything anew, so CI does not run it.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset "${!SIM_@}" CARGO_TARGET_DIR
export RUST_BACKTRACE=0

step() { printf '\n== %s\n' "$1"; }
fail() { echo "package: $1" >&2; exit 1; }

step "Packaging"
cd "$checkout"
packages=()
for manifest in {runtime,shims}/*/Cargo.toml; do
    packages+=(--package "$(sed -n '0,/^name = "\(.*\)"/s//\1/p' "$manifest")")
done
cargo package --locked --allow-dirty --target-dir "$work/packaging" "${packages[@]}"

step "Making a registry of them and of their dependencies"
mkdir "$work/.cargo"
cargo vendor --locked --versioned-dirs "$work/registry" >"$work/.cargo/config.toml"
for package in "$work"/packaging/package/*.crate; do
    tar -xzf "$package" -C "$work/registry"
    folder=$work/registry/$(basename "$package" .crate)
    printf '{"files":{},"package":"%s"}' "$(sha256sum <"$package" | cut -d' ' -f1)" \
        >"$folder/.cargo-checksum.json"
    for file in README.md LICENSE-APACHE LICENSE-MIT; do
        cmp "$file" "$folder/$file"
    done
done

step "Installing cargo-sim"
cd "$work"
# From here on the registry above is the only one, and `cargo sim` is the one installed from it.
export CARGO_HOME=$work/.cargo
cargo install --locked --debug cargo-sim
export PATH=$CARGO_HOME/bin:$PATH

step "Writing the project"
cargo new --quiet --vcs none tickets
cd tickets
cargo add --quiet tokio --features full
cargo add --quiet --dev async-sim
for file in src/main.rs src/tests.rs; do
    sed -n "\|^// $file$|,/^\`\`\`$/p" "$checkout/docs/getting-started.md" | sed '$d' >"$file"
done

for command in "cargo test" "cargo sim test"; do
    step "$command: a crash is survived, and a power cut is found and replayed"
    sed -i 's/power_cut()/crash()/' src/tests.rs
    $command | grep "1 passed"

    sed -i 's/crash()/power_cut()/' src/tests.rs
    sweep=$($command) && fail "the sweep missed the bug"
    echo "$sweep"
    line=$(grep "^SIM_SEED=[0-9]* .*$command " <<<"$sweep") || fail "there is no replay line"
    replay=$(SIM_TRACE=$work/traces bash -c "$line") && fail "the replay passed"
    [ "$(grep '^sim: seed' <<<"$sweep")" = "$(grep '^sim: seed' <<<"$replay")" ] ||
        fail "the replay differs: $replay"
    grep -q "was given twice" "$work"/traces/*.html || fail "the timeline lacks the failure"
    rm -r "$work/traces"
done
step "The packages work"
