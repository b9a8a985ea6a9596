//! The calling thread's random number generators, in a project that has none.

pub(crate) fn reseed(_bits: u64) {}
