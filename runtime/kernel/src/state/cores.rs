//! The cores of a host, and what waits for one.

use smallvec::SmallVec;

use super::tally::Backlog;
use super::usage::Usage;
use super::wake::Action;
use crate::base::{Key, PoolKey, TaskKey, ThreadKey};
use crate::costs::ColdStart;
use crate::{HostId, Time};

/// The unit of `epoll_wait`'s timeout, so a driver reports together what happens within it.
pub(crate) const TICK_NANOS: u64 = 1_000_000;

/// Something that waits for a core.
#[derive(Clone, Copy)]
pub(crate) enum Ready {
    /// A pool with a ready task and a worker to spare.
    Pool(PoolKey),
    /// A task that has a thread to itself.
    Task(TaskKey),
    /// A thread that was blocked.
    Thread(ThreadKey),
}

/// How long a unit of work takes, with 20 binary places.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Speed(u64);

impl Speed {
    pub(crate) const NORMAL: Speed = Speed(1 << 20);

    pub(crate) fn from_factor(factor: f64) -> Speed {
        Speed(((Speed::NORMAL.0 as f64 / factor).round() as u64).max(1))
    }

    pub(crate) fn factor(self) -> f64 {
        Speed::NORMAL.0 as f64 / self.0 as f64
    }

    #[inline(always)]
    pub(crate) fn time_for(self, work: u64) -> u64 {
        if self == Speed::NORMAL { work } else { Speed::NORMAL.convert(work, self) }
    }

    /// What takes `nanos` at this speed takes this long at `other`.
    #[inline(never)]
    pub(crate) fn convert(self, nanos: u64, other: Speed) -> u64 {
        let converted = u128::from(nanos) * u128::from(other.0) / u128::from(self.0);
        u64::try_from(converted).unwrap_or(u64::MAX)
    }
}

/// In `measured`, an idle core is slow to start again, and its timers ring late.
#[derive(Default)]
pub(crate) struct Idleness {
    /// When a core was last given up.
    since: Time,
    /// When that last ended a time in which all of them were busy.
    pub(crate) full_until: Time,
    /// Timers that are due, and wait for the host to wake.
    pub(crate) overdue: Vec<Key<Action>>,
}

pub(crate) struct Cores {
    pub(crate) count: u32,
    pub(crate) free: u32,
    pub(crate) speed: Speed,
    pub(crate) paused: bool,
    pub(crate) usage: Usage,
    pub(crate) backlog: Backlog,
    pub(crate) idleness: Option<Box<Idleness>>,
    pub(crate) ready: SmallVec<[Ready; 1]>,
    /// The host is among those that the scheduler can start something on.
    pub(crate) listed: bool,
}

impl Cores {
    pub(crate) fn new(count: u32) -> Cores {
        let (usage, backlog, idleness, ready) = Default::default();
        let (speed, paused, listed) = (Speed::NORMAL, false, false);
        Cores { count, free: count, speed, paused, usage, backlog, idleness, ready, listed }
    }

    #[inline(always)]
    pub(crate) fn can_start(&self) -> bool {
        self.free > 0 && !self.paused && !self.ready.is_empty()
    }

    #[inline(always)]
    pub(crate) fn list_if_startable(&mut self, id: HostId, startable: &mut Vec<HostId>) {
        if !self.listed && self.can_start() {
            self.listed = true;
            startable.push(id);
        }
    }

    /// A core is about to be given up.
    pub(crate) fn note_idle(&mut self, now: Time) {
        let idleness = self.idleness.get_or_insert_default();
        idleness.since = now;
        if self.free == 0 {
            idleness.full_until = now;
        }
    }

    /// Whether a wake would take a core that has rested.
    pub(crate) fn are_cold(&self, now: Time) -> bool {
        let rest = self.idleness.as_ref().map_or(0, |idleness| now.nanos_since(idleness.since));
        self.free > 0 && rest > ColdStart::SHORTEST_NANOS
    }
}

impl Idleness {
    /// An idle event loop sleeps for whole ticks from the moment at which it went idle.
    pub(crate) fn next_tick(&self, now: Time) -> Time {
        now.plus_nanos((TICK_NANOS - now.nanos_since(self.since) % TICK_NANOS) % TICK_NANOS)
    }
}
