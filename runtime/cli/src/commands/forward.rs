//! `test`, `run`, `bench`, `build` and `check`: cargo's own, with tokio swapped.

use std::ffi::OsString;
use std::process::ExitCode;

use sim_harness::with_steady_addresses;

use crate::args::{CargoArgs, Verb};
use crate::cargo;
use crate::error::Result;
use crate::swap::Swap;

pub fn run(verb: Verb, words: &[OsString]) -> Result<ExitCode> {
    let args = CargoArgs::parse(verb, words)?;
    let mut command = cargo::command();
    command.arg(verb.name());
    if args.has("--help") {
        // Alone, so that a word which we misread cannot run anything on the real tokio.
        command.arg("--help");
    } else {
        Swap::prepare(&args)?.apply(&mut command);
    }
    let mut hand_over = || cargo::hand_over(&mut command);
    // A test steadies its own by starting again, which a program that is already in `main` cannot.
    Err(if verb == Verb::Run { with_steady_addresses(hand_over) } else { hand_over() })
}
