//! Simulated machines. Each runs one process at a time.
//!
//! Whatever changes a host happens at the caller's local clock, and does nothing when called
//! from the destructors of a dead process.

use std::cell::RefCell;
use std::panic::Location;
use std::rc::Rc;
use std::time::Duration;

use futures_channel::oneshot;

pub use crate::base::ids::HostId;
use crate::context::{Sim, sim};
use crate::memory::fiber;
use crate::owners::{Aspect, News};
use crate::scheduler::Place;
pub use crate::state::host::NameTaken;
use crate::state::{Boot, BootFuture, Then};
use crate::task::Spawn;
use crate::verdict::Claim;
use crate::{Cause, End, cpu, event, hurry, image, reap};

/// Adds a host, which is down until it is [`start`]ed. It has at least one core.
pub fn add(name: &str, cores: usize) -> Result<HostId, NameTaken> {
    let cores = u32::try_from(cores.max(1)).unwrap_or(u32::MAX);
    cpu::uncharged(|| sim().world().add_host(name, cores))
}

/// The host that the caller runs on.
#[inline(always)]
#[track_caller]
pub fn current() -> HostId {
    sim().world().current_host()
}

/// The host with this name, whatever its ASCII case.
pub fn by_name(name: &str) -> Option<HostId> {
    sim().world().hosts().find(name)
}

/// A host's name.
pub fn name(host: HostId) -> String {
    sim().world().hosts()[host].name.to_string()
}

/// How many hosts there are, the hidden one included.
#[inline(always)]
pub fn count() -> usize {
    sim().world().hosts().len()
}

/// How many cores a host has. The hidden one has no limit, and answers 4.
pub fn cores(host: HostId) -> usize {
    if host == HostId::SHARED { 4 } else { sim().world().hosts()[host].cores.count as usize }
}

/// Whether a process runs on the host.
#[inline(always)]
pub fn is_up(host: HostId) -> bool {
    sim().world().hosts()[host].process.alive
}

/// False from a power cut until the next start.
#[inline(always)]
pub fn is_powered(host: HostId) -> bool {
    sim().world().hosts()[host].powered
}

/// Whether the host is paused.
pub fn is_paused(host: HostId) -> bool {
    sim().world().hosts()[host].cores.paused
}

/// For how long the host's cores have been busy, summed, over all of its processes.
pub fn cpu_time(host: HostId) -> Duration {
    cpu::uncharged(|| {
        cpu::catch_up();
        Duration::from_nanos(sim().world().usage(host).busy_nanos())
    })
}

/// Sets what runs at every start. The process exits when it returns, with 1 after an error.
#[track_caller]
pub fn set_boot<F>(host: HostId, mut boot: impl FnMut() -> F + 'static)
where
    F: Future<Output = Result<(), String>> + 'static,
{
    let make = Rc::new(RefCell::new(move || {
        image::adopt(host, &mut boot);
        Box::pin(boot()) as BootFuture
    }));
    let old = sim().world().host_mut(host).boot.replace(Boot { make, site: Location::caller() });
    drop(old);
}

/// Starts the host again `delay` after it exits, whatever its status.
pub fn supervise(host: HostId, delay: Duration) {
    sim().world().host_mut(host).restart_delay = Some(delay);
}

/// See [`allow_panics`].
pub fn allows_panics(host: HostId) -> bool {
    sim().world().hosts()[host].allows_panics
}

/// From now on a panic there does what it does in production, and fails no run. The test's body
/// and the tasks of its host keep their own rules.
pub fn allow_panics(host: HostId) {
    sim().world().host_mut(host).allows_panics = true;
}

/// Has `hook` told whenever control passes to a host, or back to the hidden one. A run keeps the
/// first that it is given.
pub fn set_switch_hook(hook: impl Fn(HostId) + 'static) {
    sim().switch_hook.get_or_init(|| Box::new(hook));
}

fn change(host: HostId, kind: u64, f: impl FnOnce(&'static Sim)) {
    let sim = sim();
    cpu::uncharged(|| {
        cpu::catch_up();
        if !sim.world().is_dead() {
            sim.world().journal.digest.fold(u64::from(host.0) << 8 | kind);
            f(sim);
        }
    });
}

/// Makes a `change` on the test's own orders, which no layer is to undo.
pub fn overrule(host: HostId, aspect: Aspect, change: impl FnOnce(HostId)) {
    cpu::uncharged(|| {
        cpu::catch_up();
        if !sim().world().is_dead() {
            sim().owners.tell(News::Overruled(host, aspect));
        }
        change(host);
    });
}

/// Starts a new process on a host that is down.
pub fn start(host: HostId) {
    change(host, 1, |sim| start_process(sim, host));
}

/// Ends the host's process and drops its tasks. Never returns if that is the caller's.
pub fn stop(host: HostId, how: End) {
    change(host, 2, |sim| {
        let mut world = sim.world();
        if let Some(own) = world.running_thread().filter(|thread| thread.host == host) {
            own.is_panicking = std::thread::panicking();
        }
        if world.hosts()[host].process.alive {
            world.judge_end(host, how);
        }
        drop(world);
        match host {
            HostId::SHARED | HostId::TEST => end_run(sim, Cause::Ended(how)),
            _ => end_process(sim, host, how),
        }
    });
}

/// How the host's current process ends, or how its last one did. Awaiting that excuses a failure.
pub fn exited(host: HostId) -> impl Future<Output = End> + Send + Sync + 'static {
    let (sender, receiver) = oneshot::channel();
    let process = cpu::uncharged(|| {
        cpu::catch_up();
        let mut world = sim().world();
        let process = &mut world.host_mut(host).process;
        match process.end {
            Some(end) => _ = sender.send(end),
            None => {
                // Each time that the list is about to grow.
                if process.awaited_by.len() == process.awaited_by.capacity() {
                    process.awaited_by.retain(|waiter| !waiter.is_canceled());
                }
                process.awaited_by.push(sender);
            }
        }
        world.hosts().process(host)
    });
    async move {
        let end = receiver.await.unwrap_or(End::Crash);
        sim().world().verdict.collect(Claim::Exit(process));
        end
    }
}

/// Ends the host's process, if it has one, and starts another. A host may restart itself.
pub fn restart(host: HostId) {
    if host == current() {
        change(host, 3, |_| _ = event::schedule(Duration::ZERO, move || start(host)));
    }
    stop(host, End::Crash);
    start(host);
}

/// Freezes the host's process, in the middle of its work if need be. Its clocks go on.
pub fn pause(host: HostId) {
    change(host, 4, |sim| {
        sim.world().set_paused(host, true);
        // Other hosts may have captured its locks.
        hurry::release_locks(sim, Some(host), || false);
        if host == current() {
            sim.suspend(Then::Resume);
        }
    });
}

/// Lets a paused host go on.
pub fn resume(host: HostId) {
    change(host, 5, |sim| sim.world().set_paused(host, false));
}

/// How fast the host's cores are. Setting this again changes nothing.
pub fn speed(host: HostId) -> f64 {
    sim().world().hosts()[host].cores.speed.factor()
}

/// At 2.0 the host's work takes half as long, including the rest of what is in progress.
/// `factor` must be positive.
pub fn set_speed(host: HostId, factor: f64) {
    change(host, 6, |sim| sim.world().set_speed(host, factor));
}

pub(crate) fn start_process(sim: &Sim, id: HostId) {
    let Some(process) = sim.world().add_process(id) else { return };
    sim.owners.tell(News::Started(process));
    let Some(Boot { make, site }) = sim.world().hosts()[id].boot.clone() else { return };
    Spawn::new().site(site).name("boot").pinned().place(Place::Main(id)).spawn(async move {
        let end =
            |how, error| cpu::uncharged(|| self::sim().world().boot_ended(process, how, error));
        let _unwound = scopeguard::guard_on_unwind((), |()| end(End::PANIC, None));
        let future = make.borrow_mut()();
        let error = future.await.err();
        end(End::Exit(error.is_some().into()), error);
    });
}

/// Never returns if the process is the caller's.
fn end_process(sim: &'static Sim, id: HostId, how: End) {
    let (own, process) = (id == current(), sim.world().hosts().process(id));
    let is_a_fault = matches!(how, End::Crash | End::PowerCut);
    sim.world().host_mut(id).process.awaits_restart &= !is_a_fault;
    if !reap::end_process(sim, id, how) {
        return;
    }
    let restart_delay = sim.world().hosts()[id].restart_delay;
    if let Some(delay) = restart_delay.filter(|_| !is_a_fault) {
        sim.world().host_mut(id).process.awaits_restart = true;
        event::schedule(delay, move || {
            let is_awaited = sim.world().hosts()[id].process.awaits_restart;
            if is_awaited && sim.world().hosts().process(id) == process {
                start(id);
            }
        });
    }
    if own {
        fiber::suspend();
        unreachable!("a dead thread is never resumed");
    }
}

/// Never returns on a thread.
fn end_run(sim: &Sim, cause: Cause) {
    sim.world().verdict.fail(cause);
    if sim.world().running().is_some() {
        sim.suspend(Then::Block);
    }
}
