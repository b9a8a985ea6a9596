//! Simulated machines. Each runs one process at a time.
//!
//! Whatever changes a host happens at the caller's local clock, and does nothing when called
//! from the destructors of a dead process.

mod reap;
mod state;

use std::cell::RefCell;
use std::fmt;
use std::panic::Location;
use std::rc::Rc;
use std::time::Duration;

pub(crate) use state::Hosts;
use state::{Boot, BootFuture};

use crate::context::{Sim, sim};
use crate::cpu::{self, Speed, Then};
use crate::task::{Place, Spawn};
use crate::trace::{self, Mark};
use crate::{Cause, End, Order, process, thread};

/// Numbers the hosts of a run from 0, in the order in which they were added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostId(pub(crate) u32);

impl HostId {
    /// The hidden host of events and of [`process::shared`]. It never goes down.
    pub const SHARED: HostId = HostId(0);
    /// Where the test's body runs.
    pub const TEST: HostId = HostId(1);

    /// The number.
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }

    /// The host with this number, which should be below [`count`].
    #[inline]
    pub const fn from_index(index: usize) -> HostId {
        HostId(index as u32)
    }
}

/// Another host already has the name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NameTaken(pub String);

impl fmt::Display for NameTaken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "duplicate host name: a host named {:?} already exists", self.0)
    }
}

impl std::error::Error for NameTaken {}

/// Adds a host, which is down until it is [`start`]ed. It has at least one core.
pub fn add(name: &str, cores: usize) -> Result<HostId, NameTaken> {
    let cores = u32::try_from(cores.max(1)).unwrap_or(u32::MAX);
    let host = cpu::uncharged(|| sim().world().hosts.add(name, cores))?;
    trace::mark(&Mark::Added { name, cores });
    Ok(host)
}

/// The host that the caller runs on.
#[inline]
#[track_caller]
pub fn current() -> HostId {
    sim().world().current_host()
}

/// The host with this name, whatever its ASCII case.
pub fn by_name(name: &str) -> Option<HostId> {
    sim().world().hosts.find(name)
}

/// A host's name.
pub fn name(host: HostId) -> String {
    sim().world().hosts[host].name.to_string()
}

/// How many hosts there are, the hidden one included.
#[inline]
pub fn count() -> usize {
    sim().world().hosts.len()
}

/// How many cores a host has. The hidden one has no limit, and answers 4.
pub fn cores(host: HostId) -> usize {
    if host == HostId::SHARED { 4 } else { sim().world().hosts[host].cores as usize }
}

/// Whether a process runs on the host.
#[inline]
pub fn is_up(host: HostId) -> bool {
    sim().world().hosts[host].up
}

/// False from a power cut until the next start.
#[inline]
pub fn is_powered(host: HostId) -> bool {
    sim().world().hosts[host].powered
}

/// Whether the host is paused.
pub fn is_paused(host: HostId) -> bool {
    sim().world().hosts[host].paused
}

/// For how long the host's cores have been busy, summed, over all of its processes.
pub fn cpu_time(host: HostId) -> Duration {
    cpu::uncharged(|| {
        cpu::catch_up();
        Duration::from_nanos(sim().world().usage(host).busy_nanos())
    })
}

/// Sets what runs at every start. An error from it fails the run, or restarts the host if
/// that is [`supervise`]d.
#[track_caller]
pub fn set_boot<F>(host: HostId, mut boot: impl FnMut() -> F + 'static)
where
    F: Future<Output = Result<(), String>> + 'static,
{
    let make = Rc::new(RefCell::new(move || Box::pin(boot()) as BootFuture));
    let old = sim().world().hosts[host].boot.replace(Boot { make, site: Location::caller() });
    drop(old);
}

/// Starts the host again `delay` after it exits, or after a panic that would fail the run.
pub fn supervise(host: HostId, delay: Duration) {
    sim().world().hosts[host].restart_delay = Some(delay);
}

/// Has `hook` told whenever control passes to a host, or back to the hidden one.
pub fn set_switch_hook(hook: fn(HostId)) {
    sim().world().switch_hook = Some(hook);
}

fn change(host: HostId, kind: u64, f: impl FnOnce(&'static Sim)) {
    let sim = sim();
    cpu::uncharged(|| {
        cpu::catch_up();
        if !process::is_dead() {
            sim.world().digest.fold(u64::from(host.0) << 8 | kind);
            f(sim);
        }
    });
}

/// Starts a new process on a host that is down.
pub fn start(host: HostId) {
    change(host, 1, |sim| sim.start_process(host));
}

/// Ends the host's process and drops its tasks. Never returns if that is the caller's.
pub fn stop(host: HostId, how: End) {
    change(host, 2, |sim| match host {
        HostId::SHARED | HostId::TEST => sim.end_run(Cause::Ended(how)),
        _ => sim.end_process(host, how),
    });
}

/// Ends the host's process, if it has one, and starts another. A host may restart itself.
pub fn restart(host: HostId) {
    if host == current() {
        change(host, 3, |_| _ = crate::event::schedule(Duration::ZERO, move || start(host)));
    }
    stop(host, End::Crash);
    start(host);
}

/// Freezes the host's process, in the middle of its work if need be. Its clocks go on.
pub fn pause(host: HostId) {
    change(host, 4, |sim| {
        sim.set_paused(host, true);
        if host == current() {
            thread::suspend(sim, Then::Resume);
        }
    });
}

/// Lets a paused host go on.
pub fn resume(host: HostId) {
    change(host, 5, |sim| sim.set_paused(host, false));
}

/// How fast the host's cores are. Setting this again changes nothing.
pub fn speed(host: HostId) -> f64 {
    sim().world().hosts[host].speed.factor()
}

/// At 2.0 the host's work takes half as long, including the rest of what is in progress.
/// `factor` must be positive.
pub fn set_speed(host: HostId, factor: f64) {
    change(host, 6, |sim| {
        let mut world = sim.world();
        let old = std::mem::replace(&mut world.hosts[host].speed, Speed::from_factor(factor));
        world.retime(host, old);
        let speed = format_args!("CPU at {factor:.3} times its speed");
        world.mark(&Mark::Fault { host, kind: "speed", state: (factor != 1.0).then_some(speed) });
    });
}

impl Sim {
    fn set_paused(&self, id: HostId, paused: bool) {
        let mut world = self.world();
        let host = &mut world.hosts[id];
        host.paused = paused && host.up;
        let (speed, state) = (host.speed, host.paused.then_some(format_args!("paused")));
        world.retime(id, speed);
        world.mark(&Mark::Fault { host: id, kind: "pause", state });
    }

    pub(crate) fn start_process(&self, id: HostId) {
        let mut world = self.world();
        let host = &mut world.hosts[id];
        if host.up {
            return;
        }
        (host.up, host.powered) = (true, true);
        host.incarnation += 1;
        let (cores, boot) = (host.cores, host.boot.clone());
        world.hosts[id].default_pool = Some(world.add_pool(id, cores, Order::Seeded));
        let process = world.hosts.process(id);
        world.mark(&Mark::Fault { host: id, kind: "down", state: None });
        drop(world);

        self.subsystems.each(|subsystem| subsystem.process_started(process));
        if let Some(Boot { make, site }) = boot {
            Spawn::new().site(site).name("boot").place(Place::Main(id)).spawn(async move {
                let future = make.borrow_mut()();
                if let Err(message) = future.await {
                    cpu::uncharged(|| sim().world().boot_failed(process, &message));
                }
            });
        }
    }
}
