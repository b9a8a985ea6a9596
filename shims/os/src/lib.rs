//! The simulated operating system of the async-sim simulator.

pub mod fd;
