//! `cargo sim`: runs cargo with tokio replaced by the async-sim simulator.

mod cargo;
mod cargo_config;
mod commands;
mod error;
mod explore;
mod files;
mod instrument;
mod replay;
mod results;
mod swap;

use std::env;
use std::ffi::OsString;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use sim_harness::cargo as args;

use crate::args::Verb;
use crate::commands::forward;
use crate::error::Result;

/// Runs cargo with tokio replaced by a deterministic simulator.
#[derive(Parser)]
#[command(name = "cargo-sim", bin_name = "cargo sim", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the tests in simulation; takes the arguments of `cargo test`
    #[command(alias = "t")]
    Test(Forwarded),
    /// Run a program in simulation; takes the arguments of `cargo run`
    #[command(alias = "r")]
    Run(Forwarded),
    /// Run the tests in simulation with nextest, as in `cargo sim nextest run`
    Nextest(Forwarded),
    /// Run the benchmarks on the simulator; takes the arguments of `cargo bench`
    Bench(Forwarded),
    /// Compile against the simulator; takes the arguments of `cargo build`
    #[command(alias = "b")]
    Build(Forwarded),
    /// Check against the simulator; takes the arguments of `cargo check`
    #[command(alias = "c")]
    Check(Forwarded),
    /// Run fresh seeds of every simulated test, and group the failures by cause
    Explore(Forwarded),
    /// Combine the results of several sweeps, such as the shards of one
    Merge(commands::merge::Options),
    #[command(hide = true)]
    DescribeLaunch(Forwarded),
    #[command(hide = true)]
    WrapRustc(Forwarded),
    /// Measure this machine's timer and socket costs, and write them as a profile
    Calibrate(commands::calibrate::Options),
}

/// Accepts anything. The words are then read as they were typed, since clap drops a leading `--`.
#[derive(Args)]
#[command(disable_help_flag = true)]
struct Forwarded {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<OsString>,
}

fn main() -> ExitCode {
    let mut words: Vec<OsString> = env::args_os().collect();
    // Cargo repeats the subcommand's name; someone who runs the program directly need not.
    if words.get(1).is_some_and(|word| word == "sim") {
        words.remove(1);
    }
    let command = Cli::parse_from(&words).command;
    dispatch(command, &words[2..]).unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::from(error.exit_code())
    })
}

fn dispatch(command: Command, words: &[OsString]) -> Result<ExitCode> {
    match command {
        Command::Test(_) => forward::run(Verb::Test, words),
        Command::Run(_) => forward::run(Verb::Run, words),
        Command::Nextest(_) => commands::nextest::run(words),
        Command::Bench(_) => forward::run(Verb::Bench, words),
        Command::Build(_) => forward::run(Verb::Build, words),
        Command::Check(_) => forward::run(Verb::Check, words),
        Command::Explore(_) => commands::explore::run(words),
        Command::Merge(options) => commands::merge::run(options),
        Command::DescribeLaunch(_) => explore::describe_launch(words),
        Command::WrapRustc(_) => instrument::wrapper::run(words),
        Command::Calibrate(options) => commands::calibrate::run(options),
    }
}
