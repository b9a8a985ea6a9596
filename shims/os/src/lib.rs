//! The simulated operating system of the async-sim simulator.

pub mod activity;
pub mod clock;
pub mod entropy;
pub mod env;
pub mod fd;
pub mod fs;
pub mod futex;
pub mod ipc;
pub mod net;
pub mod pid;
pub mod signal;
