//! Each boot runs in a copy of the executable, so a static of the simulator must be a `Single`.

use std::fs;
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};
use sim_cli_tests::repository;

/// These run on a host's threads.
const FOLDERS: [&str; 3] = ["runtime/kernel/src", "runtime/sim/src", "shims"];
/// No copy is made in a run that is open to the real machine, and tests are no part of a copy's work.
const SKIPPED: [&str; 3] = ["ambient", "overlay", "tests.rs"];

/// The statics that are rightly each copy's own.
const PER_IMAGE: [&str; 4] = ["PANIC_HOOK", "PROBE", "LENT_DESTRUCTORS", "BORROWED"];
/// Those that only the original uses.
const ORIGINALS: [&str; 5] = ["PREPARED", "EXITING_THREAD", "SEGMENTS", "PATIENCE", "CLOSED"];

/// The names of the statics in `code` that can change and are not single.
fn unwrapped(code: TokenStream, found: &mut Vec<String>) {
    let tokens: Vec<_> = code.into_iter().collect();
    let word = |at: usize| tokens.get(at).map(ToString::to_string).unwrap_or_default();
    for (at, token) in tokens.iter().enumerate() {
        match token {
            TokenTree::Group(_)
                if ["thread_local", "extern"].contains(&&*word(at.wrapping_sub(2))) => {}
            TokenTree::Group(group) => unwrapped(group.stream(), found),
            TokenTree::Ident(ident) if ident == "static" && word(at.wrapping_sub(1)) != "'" => {
                let name = word(at + if word(at + 1) == "mut" { 2 } else { 1 });
                let kind: String =
                    (at..).map(word).take_while(|word| word != "=").take(20).collect();
                if !["Single<", "Symbol", ":[u8"].iter().any(|fine| kind.contains(fine)) {
                    found.push(name);
                }
            }
            _ => {}
        }
    }
}

fn search(path: &Path, found: &mut Vec<String>) {
    if SKIPPED.iter().any(|name| path.ends_with(name)) {
    } else if path.is_dir() {
        fs::read_dir(path).unwrap().for_each(|entry| search(&entry.unwrap().path(), found));
    } else if path.extension().is_some_and(|extension| extension == "rs") {
        unwrapped(fs::read_to_string(path).unwrap().parse().unwrap(), found);
    }
}

#[test]
fn every_static_is_single_or_listed() {
    let mut found = Vec::new();
    FOLDERS.iter().for_each(|folder| search(&repository().join(folder), &mut found));
    let mut listed = [&PER_IMAGE[..], &ORIGINALS].concat();
    found.sort();
    found.dedup();
    listed.sort_unstable();
    assert_eq!(found, listed, "wrap a new static in `sim_image::Single`");
}
