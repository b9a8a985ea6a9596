//! The virtual clock, as the running poll sees it.

use std::time::Duration;

pub use crate::base::Pace;
use crate::context::{Sim, sim};
use crate::scheduler::World;
use crate::state::Then;
use crate::{HostId, Time, cpu};

/// What reading the clock costs, so that a loop which spins on it ends.
const READ_NANOS: u64 = 25;
/// A poll that reads the clock this often is spinning, and lets the world catch up.
const SPINNING: u32 = 2048;

/// The local clock: when the running poll started, plus its cost so far. Free of charge.
#[inline(always)]
#[track_caller]
pub fn now() -> Time {
    sim().local()
}

/// The local clock as the user's code reads it, which costs a little.
#[track_caller]
pub fn read() -> Time {
    let sim = sim();
    cpu::uncharged(|| {
        let mut world = sim.world();
        world.read_meter();
        if world.may_be_sliced() && !sim.owners.are_lent() && !std::thread::panicking() {
            drop(world);
            cpu::interrupt(sim, None);
            world = sim.world();
        }
        let spinning = charge_reading(sim, &mut world)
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

/// Returns whether it cost anything. A program calibrates `rdtsc` by spinning on the clock, so once
/// it has used that, reading is never free.
fn charge_reading(sim: &Sim, world: &mut World) -> bool {
    world.charge_modelled(READ_NANOS) || {
        let is_calibrating = sim.counter.get() > 0;
        world.charge_running(READ_NANOS * u64::from(is_calibrating));
        is_calibrating
    }
}

/// What `rdtsc` gives: the host's monotonic clock, in sixteenths of a nanosecond. The last four
/// bits are noise, without which the libraries that gather entropy from them give up. Never waits.
#[cfg(target_arch = "x86_64")]
pub(crate) fn read_counter(sim: &Sim) -> u64 {
    const AT_START: u64 = 1 << 40;
    sim.counter.update(|reads| reads + 1);
    // The first four bits of a multiplicative hash: a stream of the seed would cost far more.
    let mix = |word: u64| (word ^ word >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let noise = mix(mix(mix(sim.seed ^ sim.salt) ^ sim.counter.get())) >> 60;
    // The kernel may have called an allocator.
    let reading = match crate::is_callable() {
        true => cpu::uncharged(|| {
            let mut world = sim.world();
            world.read_meter();
            charge_reading(sim, &mut world);
            world.hosts()[world.current_host()].pace.reading_at(world.local())
        }),
        false => crate::progress().map_or(Time::ZERO, |progress| progress.now),
    };
    reading.as_nanos().wrapping_mul(16).wrapping_add(AT_START + noise)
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
