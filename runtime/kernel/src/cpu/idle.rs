//! What being idle costs in `measured`: a core is slow to start again, and timers ring late.

use std::task::Waker;
use std::time::Duration;

use super::ColdStart;
use crate::HostId;
use crate::context::sim;
use crate::event::Action;
use crate::slab::Key;
use crate::thread::ThreadKey;
use crate::time::Time;
use crate::world::World;

/// The unit of `epoll_wait`'s timeout.
const TICK_NANOS: u64 = 1_000_000;

#[derive(Default)]
pub(crate) struct Idleness {
    /// When a core was last given up.
    since: Time,
    /// When that last ended a time in which all of them were busy.
    full_until: Time,
    /// Timers that are due, and wait for the host to wake.
    overdue: Vec<Key<Action>>,
}

/// What the caller pays for waking something on its own host: nothing, unless that takes a core
/// which has rested.
pub fn cost_of_waking() -> Duration {
    let sim = sim();
    let world = sim.world();
    let host = &world.hosts[world.current_host()];
    let rest = host.idleness.as_ref().map_or(0, |idleness| world.now.nanos_since(idleness.since));
    let is_cold = host.free_cores > 0 && rest > ColdStart::SHORTEST_NANOS;
    if is_cold { sim.costs.cold_send } else { Duration::ZERO }
}

impl World {
    /// The thread is about to give up its core.
    #[inline(never)]
    pub(super) fn note_idle(&mut self, key: ThreadKey) {
        let thread = &mut self.threads[key];
        let host = &mut self.hosts[thread.host];
        let idleness = host.idleness.get_or_insert_default();
        (thread.idle_since, idleness.since) = (self.now, self.now);
        if host.free_cores == 0 {
            idleness.full_until = self.now;
        }
    }

    /// The thread has been given a core. Returns when that will be running.
    #[inline(never)]
    pub(super) fn leave_idle(&mut self, key: ThreadKey) -> Time {
        let thread = &self.threads[key];
        let Some(idleness) = &mut self.hosts[thread.host].idleness else { return self.now };
        for timer in idleness.overdue.drain(..) {
            if let Some(Action::Wake(waker)) = self.events.cancel(timer) {
                self.to_wake.push_back(waker);
            }
        }
        let idle_nanos = self.now.nanos_since(thread.idle_since.max(idleness.full_until));
        self.now.plus_nanos(self.meter.cold_start.nanos_after(idle_nanos))
    }

    /// A timer of an event loop is due. An idle loop sleeps for whole ticks from the moment at
    /// which it went idle, so it hears of this late, unless something else wakes it.
    pub(crate) fn tick(&mut self, host: HostId, waker: Waker) {
        let host = &mut self.hosts[host];
        match &mut host.idleness {
            Some(idleness) if host.free_cores == host.cores && host.up => {
                let asleep = self.now.nanos_since(idleness.since);
                let late = (TICK_NANOS - asleep % TICK_NANOS) % TICK_NANOS;
                let timer = self.events.push(self.now.plus_nanos(late), Action::Wake(waker));
                idleness.overdue.push(timer);
            }
            _ => self.to_wake.push_back(waker),
        }
    }
}
