//! The C library's API on the async-sim simulator.
//!
//! Linking this crate takes over the functions of glibc through which a program meets the world.
//! Inside a simulation they lead to `sim-os`, and everywhere else to glibc. `real.rs` says how.

mod ambient;
mod entropy;
mod env;
mod fd;
pub mod first_use;
mod fs;
mod futex;
mod image;
mod ipc;
mod machine;
mod malloc;
mod net;
mod process;
mod pthread;
mod real;
mod signal;
mod syscall;
mod time;
pub mod unwinding;
