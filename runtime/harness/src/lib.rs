//! Seeds, process isolation, replay and reports for the async-sim simulator.
//!
//! The attribute macros expand to a call of [`test()`] or [`main()`]. From there a `Plan` is made of
//! the attribute and the `SIM_` variables, a sweep hands its seeds to processes, and the lowest
//! seed that fails is reported with a line that replays it.

// A module uses only its own layer and those above it.

// Settings: what the user asks for.
pub mod cargo;
mod command;
mod draws;
mod error;
mod libtest;
mod output;
pub mod parse;
pub mod profile;
mod replay;
mod settings;
mod spec;

// Plan: what is to be run.
mod plan;

// Run: one seed, in a process of its own.
mod board;
mod check;
mod checkpoints;
mod faults;
mod process;
mod record;
mod run;
mod sometimes;

// Sweep: many runs.
mod jobs;
mod saved;
mod shrink;

// Report: what the user reads.
mod report;
mod trace;

// The ways in.
mod explore;
mod program;
mod test;

#[cfg(test)]
mod fuzz;

pub use draws::{Branches, MAX_BRANCHES};
pub use process::once::filled_once;
pub use process::with_steady_addresses;
pub use program::main;
pub use sim_kernel::Cpu;
pub use spec::{Origin, Spec};
pub use test::test;
