//! `nextest`: cargo-nextest's subcommands, with tokio swapped for those that build.

use std::ffi::OsString;
use std::process::ExitCode;

use crate::args::{CargoArgs, Verb};
use crate::cargo;
use crate::error::Result;
use crate::swap::Swap;

const BUILDING: &[&str] = &["run", "r", "list", "archive", "bench", "b", "test-groups"];

/// Those that bear on the swap, and that nextest takes on either side of its subcommand.
const GLOBAL: &[&str] = &["--manifest-path", "--color"];

pub fn run(words: &[OsString]) -> Result<ExitCode> {
    let mut command = cargo::command();
    command.arg("nextest");
    match separate(words)? {
        None => _ = command.args(words),
        Some((before, args)) if args.has("--help") => _ = command.args(before).arg("--help"),
        Some((before, args)) => Swap::prepare(&args)?.apply(command.args(before)),
    }
    Err(cargo::hand_over(&mut command))
}

/// The words that end in a subcommand which builds, and the arguments of that.
fn separate(words: &[OsString]) -> Result<Option<(Vec<OsString>, CargoArgs)>> {
    let is_among = |index: usize, names: &[&str]| names.iter().any(|name| words[index] == *name);
    let is_profile = |index| index > 0 && is_among(index - 1, &["--profile", "-P"]);
    let subcommand = (0..words.len()).find(|&it| is_among(it, BUILDING) && !is_profile(it));
    let Some((before, after)) = subcommand.map(|index| words.split_at(index + 1)) else {
        return Ok(None);
    };
    let before = CargoArgs::parse(Verb::Nextest, before)?;
    let moved = before.only(GLOBAL).into_iter().map(OsString::from);
    let args = CargoArgs::parse(Verb::Nextest, &Vec::from_iter(moved.chain(after.to_vec())))?;
    Ok(Some((before.except(GLOBAL), args)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manifest_may_be_named_before_the_subcommand() {
        let words = "--manifest-path x -P bench run nap".split(' ').map(OsString::from);
        let (before, args) = separate(&Vec::from_iter(words)).unwrap().unwrap();
        assert_eq!(before, ["-P", "bench", "run"]);
        assert_eq!(args.except(&[]), ["--manifest-path", "x", "nap"]);
    }
}
