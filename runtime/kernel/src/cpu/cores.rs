//! Taking, holding and releasing the cores of a host.

use crate::slab::Key;
use crate::thread::{State, ThreadKey};
use crate::world::World;
use crate::{HostId, Time};

/// What a thread does once the world has caught up with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Then {
    /// Run on, on the same core.
    Resume,
    /// The same. Should its process die first, it runs on then, to the end of its poll.
    ResumeEvenIfDead,
    /// Give up the core and wait to be woken.
    Block,
    /// Give up the core; the job is done.
    Finish,
}

impl Then {
    #[inline]
    pub(crate) fn ends_step(self) -> bool {
        matches!(self, Then::Block | Then::Finish)
    }
}

/// Work that keeps a core busy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Held {
    Until(Time, Key<ThreadKey>),
    /// The host is paused.
    Frozen {
        nanos_left: u64,
    },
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

    #[inline]
    pub(crate) fn time_for(self, work: u64) -> u64 {
        if self == Speed::NORMAL { work } else { Speed::NORMAL.convert(work, self) }
    }

    /// What takes `nanos` at this speed takes this long at `other`.
    #[inline(never)]
    fn convert(self, nanos: u64, other: Speed) -> u64 {
        let converted = u128::from(nanos) * u128::from(other.0) / u128::from(self.0);
        u64::try_from(converted).unwrap_or(u64::MAX)
    }
}

impl World {
    #[inline(always)]
    pub(crate) fn take_core(&mut self, key: ThreadKey) {
        if self.meter.predicts_real_time() {
            self.local = self.leave_idle(key);
        }
        let thread = &mut self.threads[key];
        self.hosts[thread.host].free_cores -= 1;
        thread.core_since = self.local;
        self.begin_step(key);
    }

    #[inline(always)]
    pub(crate) fn begin_step(&mut self, key: ThreadKey) {
        let thread = &mut self.threads[key];
        self.hosts[thread.host].usage.add_queued(self.now.nanos_since(thread.ready_at));
        thread.state = State::Running;
        thread.step_start = self.local;
        thread.clock_reads = 0;
    }

    #[inline(always)]
    pub(crate) fn release_core(&mut self, key: ThreadKey) {
        if self.meter.predicts_real_time() {
            self.note_idle(key);
        }
        let thread = &self.threads[key];
        let id = thread.host;
        let host = &mut self.hosts[id];
        host.free_cores += 1;
        host.usage.add_busy(thread.core_since, self.now);
        host.list_if_startable(id, &mut self.startable);
    }

    /// Keeps the thread on its core until the world reaches the local clock.
    #[inline(never)]
    pub(crate) fn hold_core(&mut self, key: ThreadKey) {
        self.hold_for(key, self.local.nanos_since(self.now));
    }

    #[inline]
    fn hold_for(&mut self, key: ThreadKey, nanos_left: u64) {
        let thread = &mut self.threads[key];
        let host = &mut self.hosts[thread.host];
        thread.state = State::Busy(if host.paused {
            host.usage.add_busy(thread.core_since, self.now);
            thread.core_since = self.now;
            Held::Frozen { nanos_left }
        } else {
            let until = self.now.plus_nanos(nanos_left);
            Held::Until(until, self.busy.push(until, key))
        });
    }

    /// Takes a busy thread out of the queue, and returns how long it had left.
    pub(crate) fn interrupt(&mut self, key: ThreadKey) -> Option<u64> {
        let thread = &mut self.threads[key];
        match thread.state {
            State::Busy(Held::Until(until, entry)) => {
                self.busy.cancel(entry);
                Some(until.nanos_since(self.now))
            }
            State::Busy(Held::Frozen { nanos_left }) => {
                thread.core_since = self.now;
                Some(nanos_left)
            }
            _ => None,
        }
    }

    /// Applies a pause, a resume or a change from `old_speed` to the work in progress.
    pub(crate) fn retime(&mut self, host: HostId, old_speed: Speed) {
        for key in self.hosts[host].threads.clone() {
            if let Some(nanos_left) = self.interrupt(key) {
                self.hold_for(key, old_speed.convert(nanos_left, self.hosts[host].speed));
            }
        }
        self.hosts[host].list_if_startable(host, &mut self.startable);
    }

    /// The host's usage, with the work in progress counted up to now.
    pub(crate) fn usage(&self, host: HostId) -> super::Usage {
        let mut usage = self.hosts[host].usage.clone();
        for &key in &self.hosts[host].threads {
            let thread = &self.threads[key];
            if matches!(thread.state, State::Running | State::Busy(Held::Until(..))) {
                let until = if self.running == Some(key) { self.local } else { self.now };
                usage.add_busy(thread.core_since, until);
            }
        }
        usage.flush();
        usage
    }
}
