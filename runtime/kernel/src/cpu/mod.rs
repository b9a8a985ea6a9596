//! What running costs, and how that moves the clock.

use std::time::Duration;

use crate::Time;
use crate::base::nanos;
use crate::context::{Sim, sim, try_sim};
pub use crate::costs::{ColdStart, Costs, Cpu, UnknownCpu};
use crate::exclusive::Borrow;
use crate::scheduler::{NEAR_NANOS, World};
use crate::state::Then;
pub use crate::state::stopwatch::{measure_timer_overhead, thread_time};

mod profile;
pub use profile::{HostProfile, Profile, SiteProfile, profile};

/// The caller's process died while it waited.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dead;

/// Where this run's costs come from.
#[inline(always)]
pub fn mode() -> Cpu {
    sim().cpu
}

/// This run's modelled costs.
#[inline(always)]
pub fn costs() -> Costs {
    sim().costs
}

/// Runs the user's code: the stopwatch runs, whether or not it did before.
#[inline]
pub(crate) fn charged<R>(sim: &Sim, f: impl FnOnce() -> R) -> R {
    let starts = (sim.cpu == Cpu::Measured || sim.hears_of_atomics) && !sim.ticking.get();
    let _stop = starts.then(|| sim.tick_for_now::<true>());
    f()
}

/// Runs the simulator's own code: the stopwatch does not run. Works anywhere.
#[inline(always)]
pub fn uncharged<R>(f: impl FnOnce() -> R) -> R {
    let _restart = if let Some(sim) = try_sim() { sim.pause_stopwatch() } else { None };
    f()
}

impl Sim {
    /// The stopwatch stands still until the result is dropped.
    #[inline(always)]
    pub(crate) fn pause_stopwatch(&self) -> Option<impl Sized> {
        if self.ticking.get() { Some(self.tick_for_now::<false>()) } else { None }
    }

    #[inline(always)]
    fn tick_for_now<const TICKS: bool>(&self) -> impl Sized {
        self.set_ticking(TICKS);
        scopeguard::guard(self, |sim| sim.set_ticking(!TICKS))
    }

    #[inline(never)]
    fn set_ticking(&self, ticking: bool) {
        // The world is borrowed only if the kernel itself is panicking.
        if let Some(mut world) = self.world.try_borrow() {
            self.ticking.set(ticking);
            world.run_stopwatch(ticking);
        }
    }
}

/// Runs `f` at no cost at all, measured, modelled or spent.
#[track_caller]
pub fn untimed<R>(f: impl FnOnce() -> R) -> R {
    let sim = sim();
    let set = |untimed| {
        let mut world = sim.world();
        world.running_thread().is_some_and(|thread| std::mem::replace(&mut thread.untimed, untimed))
    };
    uncharged(|| {
        let _restore = scopeguard::guard(set(true), |before| _ = set(before));
        f()
    })
}

/// Keeps the caller's core busy for `work`, divided by its host's speed.
#[track_caller]
pub fn spend(work: Duration) {
    let sim = sim();
    uncharged(|| {
        let mut world = sim.world();
        let Some(thread) = world.running_thread() else {
            drop(world);
            panic!("an event has no CPU to spend; spawn a task on a host instead");
        };
        if !thread.untimed {
            world.charge_running(nanos(work));
        }
        drop(world);
        if !cfg!(panic = "unwind") || std::thread::panicking() {
            catch_up();
        } else if try_catch_up().is_err() {
            cut_short(sim);
        }
    });
}

/// Charges modelled work of the operating system. Never suspends, and is free in `free`.
#[inline(always)]
pub fn charge(work: Duration) {
    sim().world().charge_modelled(nanos(work));
}

/// Charges for work that was done in another real process, in `free` too. Never suspends.
///
/// In `measured` that is `measure()`, which a replay takes from its tape. Otherwise it is `modelled`.
pub fn charge_program(modelled: Duration, measure: impl FnOnce() -> Duration) {
    let sim = sim();
    let _restart = sim.pause_stopwatch();
    let measured = if sim.world().meter().is_live() { nanos(measure()) } else { 0 };
    sim.world().charge_elsewhere(nanos(modelled), measured);
}

/// Charges for sending `bytes` on a socket.
#[inline(always)]
pub fn charge_send(bytes: usize) {
    let sim = sim();
    sim.world().charge_modelled(sim.send_cost.of(bytes));
}

/// Charges for receiving `bytes` from a socket.
#[inline(always)]
pub fn charge_receive(bytes: usize) {
    let sim = sim();
    sim.world().charge_modelled(sim.receive_cost.of(bytes));
}

/// Whether the world is known to be within a few polls' cost of the local clock.
#[inline(always)]
pub fn is_nearly_caught_up() -> bool {
    let sim = sim();
    sim.cpu != Cpu::Measured && sim.local().nanos_since(sim.world().now()) <= NEAR_NANOS
}

/// Waits, keeping the core, until the world has reached the local clock. Whatever affects or
/// observes the world calls this first. It never returns if the process dies meanwhile.
#[inline(always)]
pub fn catch_up() {
    sim().catch_up(Then::Resume);
}

/// Like [`catch_up`], but returns if the process dies, so that the poll can end and its task be
/// dropped. It also fails in the destructors of a dead process.
#[inline(always)]
pub fn try_catch_up() -> Result<(), Dead> {
    let sim = sim();
    let world = sim.catch_up(Then::ResumeEvenIfDead);
    if world.is_dead() { Err(Dead) } else { Ok(()) }
}

impl Sim {
    /// When the running poll started, plus its cost so far.
    #[inline]
    #[track_caller]
    pub(crate) fn local(&self) -> Time {
        let world = self.world();
        if !world.meter().is_unread() {
            return world.local();
        }
        drop(world);
        self.read_meter()
    }

    #[inline(never)]
    fn read_meter(&self) -> Time {
        let _restart = self.pause_stopwatch();
        self.world().read_meter()
    }

    #[inline(always)]
    fn catch_up(&self, then: Then) -> Borrow<'_, World> {
        let mut world = self.world();
        if !world.meter().is_unread() && (world.local() == world.now() || world.skip_to_local()) {
            return world;
        }
        drop(world);
        self.wait_for_world(then);
        self.world()
    }

    #[inline(never)]
    fn wait_for_world(&self, then: Then) {
        let _restart = self.pause_stopwatch();
        let mut world = self.world();
        world.read_meter();
        if !world.skip_to_local() {
            drop(world);
            self.suspend(then);
        }
    }
}

/// Waits for the world to reach the local clock, and then for `stall`. The stopwatch is paused.
pub(crate) fn interrupt(sim: &Sim, stall: Option<u64>) {
    let mut world = sim.world();
    world.read_meter();
    if stall.is_none() && world.skip_to_local() {
        return;
    }
    world.will_be_interrupted(stall);
    drop(world);
    sim.suspend(Then::Interrupted);

    // A dead thread runs on only to release its locks. A poll has to end, for its task to be dropped.
    let mut world = sim.world();
    let is_in_poll = world.running().is_some_and(|key| world.is_polling(key));
    let has_no_lock =
        world.running_thread().is_some_and(|thread| !thread.atomics.may_hold_a_lock());
    if world.is_dead() && stall.is_none() && !is_in_poll && has_no_lock {
        drop(world);
        sim.suspend(Then::Block);
    }
}

/// What unwinds a poll whose process has died.
struct Killed;

/// Keeps a dead process from going on with work that it had no time for. A poll is unwound, so
/// that its task is dropped like the others. Returns only in a destructor.
fn cut_short(sim: &Sim) {
    let world = sim.world();
    let Some(thread) = world.running() else { return };
    let in_destructor = world.threads()[thread].task.is_none_or(|task| world.tasks()[task].aborted);
    let is_polling = world.is_polling(thread);
    drop(world);
    match (in_destructor, is_polling) {
        (true, _) => {}
        (false, true) => std::panic::resume_unwind(Box::new(Killed)),
        (false, false) => sim.suspend(Then::Block),
    }
}

/// What the caller pays for waking something on its own host: nothing, unless that takes a core
/// which has rested.
pub fn cost_of_waking() -> Duration {
    let sim = sim();
    let world = sim.world();
    let is_cold = world.hosts()[world.current_host()].cores.are_cold(world.now());
    if is_cold { sim.costs.cold_send } else { Duration::ZERO }
}
