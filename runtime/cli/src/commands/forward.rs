//! `test`, `run`, `bench`, `build` and `check`: cargo's own, with tokio swapped.

use std::ffi::OsString;
use std::io;
use std::process::ExitCode;

use crate::args::{CargoArgs, Verb};
use crate::cargo;
use crate::error::Result;
use crate::swap::Swap;

pub fn run(verb: Verb, words: &[OsString]) -> Result<ExitCode> {
    let args = CargoArgs::parse(verb, words)?;
    let mut command = cargo::command();
    command.arg(verb.name());
    if args.has("--help") {
        command.args(words);
    } else {
        Swap::prepare(&args)?.apply(&mut command);
    }
    if verb == Verb::Run {
        steady_addresses();
    }
    Err(cargo::hand_over(&mut command))
}

/// Turns off address randomisation for what we start. A test does this for itself by starting
/// again, which a program that is already in `main` cannot.
fn steady_addresses() {
    // SAFETY: `personality` takes and returns plain flags; all ones only reads them.
    let outcome = unsafe {
        let flags = libc::personality(0xffff_ffff) | libc::ADDR_NO_RANDOMIZE;
        libc::personality(flags as libc::c_ulong)
    };
    if outcome == -1 {
        eprintln!(
            "warning: addresses stay random ({}), so a run that depends on them may not replay\n\
             help: in Docker, pass --security-opt seccomp=unconfined",
            io::Error::last_os_error()
        );
    }
}
