//! Runs an unmodified tokio service on many simulated hosts, under a faulty network, so that a
//! failing seed replays exactly.
//!
//! ```
//! use std::time::Duration;
//!
//! let busy = sim::Builder::new().seed(7).cpu(sim::Cpu::Free).run(|| async {
//!     let worker = sim::host("worker").cores(2).start();
//!     let job = || worker.spawn(async { sim::cpu::spend(Duration::from_millis(100)) });
//!     for job in [job(), job(), job(), job()] {
//!         job.await.unwrap();
//!     }
//!     sim::elapsed()
//! });
//! assert_eq!(busy.unwrap(), Duration::from_millis(200));
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Write a test | [`#[sim::test]`](macro@test), or [`Builder`] for one run in this process |
//! | Start, crash and restart machines | [`host()`], [`Host`] |
//! | Run a real database, or any Linux program | [`HostBuilder::exec`] |
//! | Slow, cut and heal the network | [`net`] |
//! | Lose what was not synced | [`HostBuilder::disk`], [`Disk`] |
//! | Let the seed draw the faults | [`chaos()`], [`buggify!`] |
//! | Check what clients saw against a model | [`history`] |
//! | Spend CPU time, and see where it went | [`Cpu`], [`cpu`] |
//!
//! In a `#[sim::test]` each boot has statics of its own. Under [`Builder`] all hosts share them.

// The shim takes over libc's functions just by being linked.
#[cfg(supported)]
use sim_libc as _;

#[cfg(supported)]
mod builder;
#[cfg(supported)]
mod chaos;
#[cfg(supported)]
pub mod cpu;
#[cfg(supported)]
mod disk;
#[cfg(supported)]
mod entry;
#[cfg(supported)]
mod exec;
#[cfg(supported)]
pub mod history;
#[cfg(supported)]
mod host;
#[cfg(supported)]
pub mod net;
#[cfg(supported)]
mod process;
#[cfg(supported)]
mod run;
#[cfg(supported)]
mod stock;
#[cfg(not(supported))]
mod unsupported;

#[cfg(supported)]
pub use builder::Builder;
#[cfg(supported)]
pub use chaos::{Chaos, Fault, FaultKind, chaos};
#[cfg(supported)]
pub use disk::Disk;
#[cfg(supported)]
pub use host::{BootOutput, Host, HostBuilder, host};
#[cfg(supported)]
pub use process::{Signal, log_prefix, set_wall_clock};
#[cfg(supported)]
pub use run::{
    digest, elapsed, is_swapped, schedule, seed, set_buggify, shared, sleep, spawn, yield_now,
};
#[cfg(supported)]
pub use sim_kernel::cpu::UnknownCpu;
#[cfg(supported)]
pub use sim_kernel::event::Event;
#[cfg(supported)]
pub use sim_kernel::task::{AbortHandle, JoinError, JoinHandle, TaskId};
#[cfg(supported)]
pub use sim_kernel::{Cause, Cpu, End, Failure, Panic, Time, Waiter, Whereabouts};
/// ```test_harness
/// use std::time::Duration;
///
/// #[sim::test(seeds = 4, time_limit = "2h")]
/// async fn a_crash_cancels_what_was_running() {
///     let db = sim::host("db").start();
///     let job = db.spawn(sim::sleep(Duration::from_secs(7200)));
///     sim::sleep(Duration::from_secs(3600)).await;
///     db.crash();
///     assert!(job.await.unwrap_err().is_cancelled());
/// }
/// ```
///
pub use sim_macros::test;
pub use sim_probes::{always, buggify, sometimes};
#[cfg(not(supported))]
pub use unsupported::*;

/// What the macros expand to. Not part of the API.
#[doc(hidden)]
#[cfg(supported)]
pub mod __private {
    pub use sim_harness::{Cpu, spec};
    pub use sim_kernel::Statics;

    #[track_caller]
    pub fn test<F>(spec: sim_harness::Spec, body: impl FnOnce() -> F)
    where
        F: Future<Output: std::process::Termination>,
    {
        crate::stock::install();
        sim_harness::test(spec.swapped(RESEED), || {
            crate::stock::prepare_signals();
            body()
        });
    }

    /// The tokio of `cargo sim` has a constant that shadows ours.
    const RESEED: Option<fn(u64)> = {
        #[allow(dead_code)]
        const __SIM_RESEED: Option<fn(u64)> = None;
        {
            #[allow(unused_imports)]
            use tokio::*;
            __SIM_RESEED
        }
    };
}

#[track_caller]
#[cfg(supported)]
fn check_probability(setter: &str, probability: f64) {
    assert!(
        (0.0..=1.0).contains(&probability),
        "`{setter}` takes a probability from 0 to 1, not {probability}"
    );
}
