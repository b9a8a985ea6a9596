//! What running costs, and how that moves the clock.

mod cores;
mod costs;
mod meter;
mod profile;
mod stopwatch;
mod tape;
mod usage;

use std::cell::Cell;
use std::time::Duration;

pub(crate) use cores::{Held, Speed, Then};
pub use costs::{Costs, Cpu, UnknownCpu};
pub(crate) use meter::Meter;
pub use profile::{HostProfile, Profile, SiteProfile, profile};
pub(crate) use profile::{SiteIndex, Sites};
pub use stopwatch::measure_timer_overhead;
pub(crate) use usage::Usage;

use crate::context::{OnDrop, Sim, sim, try_sim};
use crate::time::nanos;
use crate::{process, task, thread};

thread_local! {
    /// Whether the stopwatch of `measured` is running for this simulated thread.
    static TICKING: Cell<bool> = const { Cell::new(false) };
}

/// The caller's process died while it waited.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dead;

/// Where this run's costs come from.
#[inline]
pub fn mode() -> Cpu {
    sim().cpu
}

/// This run's modelled costs.
#[inline]
pub fn costs() -> Costs {
    sim().costs
}

/// Runs the user's code: the stopwatch runs, whether or not it did before.
#[inline]
pub(crate) fn charged<R>(sim: &Sim, f: impl FnOnce() -> R) -> R {
    if sim.cpu != Cpu::Measured || TICKING.get() {
        return f();
    }
    set_ticking(true);
    let _stop = OnDrop(|| set_ticking(false));
    f()
}

/// Runs the simulator's own code: the stopwatch does not run. Works anywhere.
#[inline]
pub fn uncharged<R>(f: impl FnOnce() -> R) -> R {
    let ticking = TICKING.get();
    if ticking {
        set_ticking(false);
    }
    let _restart = OnDrop(|| {
        if ticking {
            set_ticking(true);
        }
    });
    f()
}

fn set_ticking(ticking: bool) {
    // The world is borrowed only if the kernel itself is panicking.
    if let Some(mut world) = try_sim().and_then(|sim| sim.world.try_borrow_mut().ok()) {
        TICKING.set(ticking);
        if ticking { world.meter.start() } else { world.meter.pause() }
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
        let before = set(true);
        let _restore = OnDrop(|| _ = set(before));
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
            task::cut_short(sim);
        }
    });
}

/// Charges modelled work of the operating system. Never suspends, and is free in `free`.
#[inline]
pub fn charge(work: Duration) {
    sim().world().charge_modelled(nanos(work));
}

/// Charges for sending `bytes` on a socket.
#[inline]
pub fn charge_send(bytes: usize) {
    let sim = sim();
    sim.world().charge_modelled(sim.costs.of_send(bytes));
}

/// Charges for receiving `bytes` from a socket.
#[inline]
pub fn charge_receive(bytes: usize) {
    let sim = sim();
    sim.world().charge_modelled(sim.costs.of_receive(bytes));
}

/// Waits, keeping the core, until the world has reached the local clock. Whatever affects or
/// observes the world calls this first. It never returns if the process dies meanwhile.
#[inline]
pub fn catch_up() {
    catch_up_then(Then::Resume);
}

/// Like [`catch_up`], but returns if the process dies, so that the poll can end and its task be
/// dropped. It also fails in the destructors of a dead process.
#[inline]
pub fn try_catch_up() -> Result<(), Dead> {
    catch_up_then(Then::ResumeEvenIfDead);
    if process::is_dead() { Err(Dead) } else { Ok(()) }
}

#[inline]
fn catch_up_then(then: Then) {
    let sim = sim();
    uncharged(|| {
        let mut world = sim.world();
        world.read_meter();
        if !world.skip_to_local() {
            drop(world);
            thread::suspend(sim, then);
        }
    });
}
