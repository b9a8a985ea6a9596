//! The subcommands, one to a file.

pub mod calibrate;
pub mod explore;
pub mod forward;
pub mod merge;
pub mod nextest;
mod outputs;
