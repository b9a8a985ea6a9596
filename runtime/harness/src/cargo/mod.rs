//! Cargo's command line, which both `cargo sim` and a failure's replay line have to read.

mod args;
mod rebuild;

pub use args::{ArgsError, CargoArgs, Verb};
pub use rebuild::program;
