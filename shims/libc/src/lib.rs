//! The C library's API on the async-sim simulator.

mod malloc;
#[allow(dead_code, unused)]
mod real;
