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
mod stock;
#[cfg(not(supported))]
mod unsupported;

#[cfg(supported)]
use std::time::Duration;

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

#[cfg(supported)]
use sim_kernel::require;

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

/// Starts a task on the caller's host.
///
/// The future need not be `Send`, for it stays on the thread that polls it first. On a host with
/// several cores no other task uses that thread meanwhile, so it runs whenever a core is free.
///
/// ```
/// # sim::Builder::new().run(|| async {
/// let shared = std::rc::Rc::new(21);
/// assert_eq!(sim::spawn(async move { *shared * 2 }).await.unwrap(), 42);
/// # }).unwrap();
/// ```
#[track_caller]
#[cfg(supported)]
pub fn spawn<F: Future + 'static>(future: F) -> JoinHandle<F::Output> {
    require("`sim::spawn`");
    sim_kernel::task::spawn(future)
}

/// Waits for exactly `duration` of virtual time, counted from this call.
#[track_caller]
#[cfg(supported)]
pub fn sleep(duration: Duration) -> impl Future<Output = ()> + Send + Sync + Unpin {
    require("`sim::sleep`");
    sim_kernel::timer::Timer::after(duration)
}

/// Lets other tasks run.
#[cfg(supported)]
pub async fn yield_now() {
    sim_kernel::task::yield_now().await;
}

/// The virtual time since the run began.
#[track_caller]
#[cfg(supported)]
pub fn elapsed() -> Duration {
    require("`sim::elapsed`");
    sim_kernel::clock::read().since_start()
}

/// Whether this build is by `cargo sim`, which replaces tokio's runtime, and not by plain cargo.
#[cfg(supported)]
pub const fn is_swapped() -> bool {
    stock::SWAPPED
}

/// The seed of this run.
#[track_caller]
#[cfg(supported)]
pub fn seed() -> u64 {
    require("`sim::seed`");
    sim_kernel::seed()
}

/// A fingerprint of all that has happened so far. The same seed gives the same digest.
///
/// ```
/// let run = |seed| {
///     let body = || async {
///         sim::yield_now().await;
///         sim::digest()
///     };
///     sim::Builder::new().seed(seed).run(body).unwrap()
/// };
/// assert_eq!(run(7), run(7));
/// assert_ne!(run(7), run(8));
/// ```
#[track_caller]
#[cfg(supported)]
pub fn digest() -> u64 {
    require("`sim::digest`");
    sim_kernel::digest()
}

/// Switches every [`buggify!`] off, or on again, as when checking that a system recovers.
#[track_caller]
#[cfg(supported)]
pub fn set_buggify(on: bool) {
    require("`sim::set_buggify`");
    sim_kernel::probes::set_buggify(on);
}

/// Fires a raw kernel event after `delay`: an [`Event`], or a closure.
///
/// ```
/// # use std::time::Duration;
/// # sim::Builder::new().run(|| async {
/// let db = sim::host("db").start();
/// let victim = db.clone();
/// sim::schedule(Duration::from_secs(1), move || victim.crash());
/// sim::sleep(Duration::from_secs(2)).await;
/// assert!(!db.is_up());
/// # }).unwrap();
/// ```
#[track_caller]
#[cfg(supported)]
pub fn schedule(delay: Duration, event: impl Event) {
    require("`sim::schedule`");
    sim_kernel::cpu::catch_up();
    sim_kernel::event::schedule(delay, event);
}

/// Runs `f` with the test's statics. The threads and descriptors that it makes belong to no host,
/// and survive crashes.
///
/// Where hosts share their statics, use it for what lives in one, such as rayon's global pool,
/// which would otherwise die with the host that touched it first.
///
/// ```
/// # use std::{thread, time::Duration};
/// # sim::Builder::new().run(|| async {
/// let db = sim::host("db").start();
/// let work = || thread::sleep(Duration::from_secs(5));
/// let worker = db.spawn(async move { sim::shared(|| thread::spawn(work)) }).await.unwrap();
/// db.crash();
/// worker.join().unwrap();
/// # }).unwrap();
/// ```
#[track_caller]
#[cfg(supported)]
pub fn shared<R>(f: impl FnOnce() -> R) -> R {
    require("`sim::shared`");
    stock::shared(f)
}

#[track_caller]
#[cfg(supported)]
fn check_probability(setter: &str, probability: f64) {
    assert!(
        (0.0..=1.0).contains(&probability),
        "`{setter}` takes a probability from 0 to 1, not {probability}"
    );
}
