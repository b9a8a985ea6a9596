//! `nextest`: cargo-nextest's subcommands, with tokio swapped for those that build.

use std::ffi::OsString;
use std::process::ExitCode;

use crate::args::{CargoArgs, Verb};
use crate::cargo;
use crate::error::Result;
use crate::swap::Swap;

const BUILDING: &[&str] = &["run", "r", "list", "archive", "bench", "b", "test-groups"];

pub fn run(words: &[OsString]) -> Result<ExitCode> {
    let mut command = cargo::command();
    command.arg("nextest");
    let subcommand = words.iter().position(|word| BUILDING.iter().any(|name| word == name));
    let (before, after) = words.split_at(subcommand.map_or(0, |index| index + 1));
    let args = CargoArgs::parse(Verb::Nextest, after)?;
    if subcommand.is_none() || args.has("--help") {
        command.args(words);
    } else {
        Swap::prepare(&args)?.apply(command.args(before));
    }
    Err(cargo::hand_over(&mut command))
}
