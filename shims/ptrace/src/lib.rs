//! Linux programs as processes of the async-sim simulator.
//!
//! Each thread of a program is a real process under ptrace, a *tracee*, and a simulated thread that
//! stands for it. That lets the tracee run to its next system call, and serves the call from the
//! table of `sim-os`, blocking as any simulated thread does. So one tracee runs at a time, in the
//! order that the seed picks. Start reading at `run.rs`.

mod invocation;

pub use invocation::{DEFAULT_PATH, Invocation, Spawn, Step};

// Each module uses only those above it.
#[cfg(target_arch = "x86_64")]
mod tracee;

#[cfg(target_arch = "x86_64")]
mod console;
#[cfg(target_arch = "x86_64")]
mod load;
#[cfg(target_arch = "x86_64")]
mod space;

#[cfg(target_arch = "x86_64")]
mod machine;

#[cfg(target_arch = "x86_64")]
mod program;

#[cfg(target_arch = "x86_64")]
mod roster;
#[cfg(target_arch = "x86_64")]
mod traced;

#[cfg(target_arch = "x86_64")]
mod procfs;
#[cfg(target_arch = "x86_64")]
mod signals;

#[cfg(target_arch = "x86_64")]
mod calls;

#[cfg(target_arch = "x86_64")]
mod run;

#[cfg(target_arch = "x86_64")]
mod spawn;

#[cfg(not(target_arch = "x86_64"))]
mod elsewhere;

cfg_select! {
    target_arch = "x86_64" => { pub use {roster::log_calls, spawn::fork}; }
    _ => { pub use elsewhere::{fork, log_calls}; }
}
