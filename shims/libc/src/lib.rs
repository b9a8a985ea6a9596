//! The C library's API on the async-sim simulator.
//!
//! Linking this crate takes over the functions of glibc through which a program meets the world.
//! Inside a simulation they lead to `sim-os`, and everywhere else to glibc. `real.rs` says how.
//! These doors translate, and model nothing: most are a line of `calls.rs`.

mod bridge;
mod calls;
mod children;
mod entropy;
mod env;
mod events;
pub mod first_use;
mod fs;
mod futex;
mod image;
mod kept;
mod machine;
mod malloc;
mod net;
pub mod process;
mod pthread;
mod real;
mod refused;
mod signal;
mod syscall;
mod time;
mod unwinder;
pub mod unwinding;
