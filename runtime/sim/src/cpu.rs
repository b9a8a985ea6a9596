//! Spending CPU time, and seeing where it went.

use std::time::Duration;

pub use sim_kernel::cpu::{HostProfile, Profile, SiteProfile};
use sim_kernel::require;

/// Adds `duration` of work to the running poll, in every [`Cpu`](crate::Cpu) mode.
///
/// The caller keeps its core, and other cores and hosts go on. On a host of speed 2.0 it takes
/// half as long.
///
/// ```
/// # use std::time::Duration;
/// # sim::Builder::new().cpu(sim::Cpu::Free).run(|| async {
/// let fast = sim::host("fast").speed(2.0).start();
/// fast.spawn(async { sim::cpu::spend(Duration::from_secs(2)) }).await.unwrap();
/// assert_eq!(sim::elapsed(), Duration::from_secs(1));
/// # }).unwrap();
/// ```
#[track_caller]
pub fn spend(duration: Duration) {
    require("`sim::cpu::spend`");
    sim_kernel::cpu::spend(duration);
}

/// Runs `f` without charging for anything in it, to observe without disturbing the timing.
#[track_caller]
pub fn untimed<R>(f: impl FnOnce() -> R) -> R {
    require("`sim::cpu::untimed`");
    sim_kernel::cpu::untimed(f)
}

/// The CPU use of the run so far, by host and by spawn site. It displays as a table.
///
/// ```
/// # use std::time::Duration;
/// # sim::Builder::new().cpu(sim::Cpu::Free).run(|| async {
/// let db = sim::host("db").start();
/// db.spawn(async { sim::cpu::spend(Duration::from_millis(30)) }).await.unwrap();
///
/// let profile = sim::cpu::profile();
/// assert_eq!(profile.host("db").unwrap().utilisation, 1.0);
/// assert_eq!(profile.sites[0].longest, Duration::from_millis(30));
/// # }).unwrap();
/// ```
#[track_caller]
pub fn profile() -> Profile {
    require("`sim::cpu::profile`");
    sim_kernel::cpu::profile()
}
