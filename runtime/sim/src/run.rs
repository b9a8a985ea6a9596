//! The run that the caller is in: its tasks, its time and its seed.

use std::time::Duration;

use sim_kernel::require;

use crate::{Event, JoinHandle, stock};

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
pub fn spawn<F: Future + 'static>(future: F) -> JoinHandle<F::Output> {
    require("`sim::spawn`");
    sim_kernel::task::spawn(future)
}

/// Waits for exactly `duration` of virtual time, counted from this call.
#[track_caller]
pub fn sleep(duration: Duration) -> impl Future<Output = ()> + Send + Sync + Unpin {
    require("`sim::sleep`");
    sim_kernel::timer::Timer::after(duration)
}

/// Lets other tasks run.
pub async fn yield_now() {
    sim_kernel::task::yield_now().await;
}

/// The virtual time since the run began.
#[track_caller]
pub fn elapsed() -> Duration {
    require("`sim::elapsed`");
    sim_kernel::clock::read().since_start()
}

/// Whether this build is by `cargo sim`, which replaces tokio's runtime, and not by plain cargo.
pub const fn is_swapped() -> bool {
    stock::SWAPPED
}

/// The seed of this run.
#[track_caller]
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
pub fn digest() -> u64 {
    require("`sim::digest`");
    sim_kernel::digest()
}

/// Switches every [`buggify!`](crate::buggify) off, or on again, as when checking that a system recovers.
#[track_caller]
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
pub fn shared<R>(f: impl FnOnce() -> R) -> R {
    require("`sim::shared`");
    stock::shared(f)
}
