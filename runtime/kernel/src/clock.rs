//! The virtual clock, as the running poll sees it.

use std::time::Duration;

pub use crate::base::Pace;
use crate::context::{Sim, sim};
use crate::state::Then;
use crate::{HostId, Time, cpu};

/// What reading the clock costs, so that a loop which spins on it ends.
const READ_NANOS: u64 = 25;
/// A poll that reads the clock this often is spinning, and lets the world catch up.
const SPINNING: u32 = 2048;

/// The local clock: when the running poll started, plus its cost so far. Free of charge.
#[inline]
#[track_caller]
pub fn now() -> Time {
    let sim = sim();
    let world = sim.world();
    if !world.meter().is_unread() {
        return world.local();
    }
    drop(world);
    measured_now(sim)
}

#[inline(never)]
fn measured_now(sim: &Sim) -> Time {
    let _restart = sim.pause_stopwatch();
    sim.world().read_meter()
}

/// The local clock as the user's code reads it, which costs a little.
#[track_caller]
pub fn read() -> Time {
    let sim = sim();
    cpu::uncharged(|| {
        let mut world = sim.world();
        world.read_meter();
        let spinning = world.charge_modelled(READ_NANOS)
            && world.running_thread().is_some_and(|thread| {
                thread.clock_reads = thread.clock_reads.wrapping_add(1);
                thread.clock_reads % SPINNING == 0
            });
        if !spinning || sim.owners.are_lent() {
            return world.local();
        }
        drop(world);
        cpu::catch_up();
        if sim.world().is_dead() {
            // No time passes for the dead, so this would spin for ever.
            sim.suspend(Then::Block);
        }
        sim.world().local()
    })
}

/// The pace of the clocks of the caller's host.
#[inline]
pub fn pace() -> Pace {
    let world = sim().world();
    world.hosts()[world.current_host()].pace
}

/// The pace of the clocks of `host`.
pub fn pace_of(host: HostId) -> Pace {
    sim().world().hosts()[host].pace
}

/// The moment at which `duration` will have passed by the clocks of the caller's host.
#[inline]
pub fn after(duration: Duration) -> Time {
    let (pace, now) = (pace(), now());
    pace.moment_of(pace.reading_at(now) + duration).max(now)
}

/// From now on the clocks of `host` gain `drift` nanoseconds a second. They must not stop.
pub fn set_drift(host: HostId, drift: i64) {
    let pace = pace_of(host).changed(now(), drift);
    sim().world().host_mut(host).pace = pace;
}
