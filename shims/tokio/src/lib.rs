//! Tokio's runtime, tasks, timers and signals, on the simulator.
//!
//! Nobody depends on this crate by hand. `cargo sim` generates a package named `tokio` from the
//! project's own tokio, with this package's `overlay/` folder laid over its sources. The overlay is
//! glue that re-exports what is here. The rest of tokio (`sync`, `io`, `net`, `fs`, the macros)
//! stays as it is and runs on top.
//!
//! [`runtime`], [`task`], [`time`] and [`signal`] mirror tokio's modules of those names, and
//! tokio's documentation applies to them. The other modules are what the overlay calls.

mod clock;
pub mod context;
pub mod coop;
pub mod entry;
pub mod io;
mod join;
mod misuse;
pub mod park;
pub mod random;
pub mod runtime;
pub mod signal;
pub mod task;
pub mod time;

#[doc(hidden)]
pub use {sim_libc, sim_macros};

/// Locks `mutex`, poisoned or not: a panic in a task leaves the runtime usable.
///
/// No lock in this crate is held across anything that suspends, so none is ever contended.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
