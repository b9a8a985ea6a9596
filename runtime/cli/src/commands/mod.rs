//! The subcommands, one to a file.

pub mod calibrate;
pub mod forward;
pub mod nextest;
