//! Seeds, process isolation, replay and reports for the async-sim simulator.
//!
//! The attribute macros expand to a call of [`test()`] or [`main()`]. From there a `Plan` is made of
//! the attribute and the `SIM_` variables, a sweep hands its seeds to processes, and the lowest
//! seed that fails is reported with a line that replays it.

pub mod cargo;
mod check;
mod command;
mod error;
mod explore;
#[cfg(test)]
mod fuzz;
mod job;
mod json;
mod libtest;
mod output;
pub mod parse;
mod plan;
mod process;
pub mod profile;
mod program;
mod replay;
mod report;
mod run;
mod saved;
mod settings;
mod shrink;
mod sometimes;
mod spec;
mod sweep;
mod test;
mod trace;

pub use program::main;
pub use sim_kernel::Cpu;
pub use spec::{Origin, Spec};
pub use test::test;
