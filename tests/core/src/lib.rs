//! Helpers for the tests that span crates.

pub mod rerun;
