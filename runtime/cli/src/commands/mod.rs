//! The subcommands, one to a file.

pub mod forward;
pub mod nextest;
