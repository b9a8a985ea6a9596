//! Taking, holding and releasing the cores of a host.

use std::task::Waker;

use super::World;
use crate::base::ThreadKey;
use crate::journal::Mark;
use crate::state::thread::{Held, State};
use crate::state::{Action, Speed, Usage};
use crate::{HostId, Time};

impl World {
    #[inline(always)]
    pub(super) fn take_core(&mut self, key: ThreadKey) {
        if self.meter.predicts_real_time() {
            self.local = self.leave_idle(key);
        }
        let thread = &mut self.threads[key];
        self.hosts[thread.host].cores.free -= 1;
        thread.core_since = self.local;
        self.begin_step(key);
    }

    #[inline(always)]
    pub(super) fn begin_step(&mut self, key: ThreadKey) {
        let thread = &mut self.threads[key];
        self.hosts[thread.host].cores.usage.add_queued(self.now.nanos_since(thread.ready_at));
        thread.state = State::Running;
        thread.step_start = self.local;
        thread.clock_reads = 0;
    }

    #[inline(always)]
    pub(super) fn release_core(&mut self, key: ThreadKey) {
        if self.meter.predicts_real_time() {
            let thread = &mut self.threads[key];
            thread.idle_since = self.now;
            self.hosts[thread.host].cores.note_idle(self.now);
        }
        let thread = &self.threads[key];
        let id = thread.host;
        let host = &mut self.hosts[id];
        host.cores.free += 1;
        host.cores.usage.add_busy(thread.core_since, self.now);
        host.cores.list_if_startable(id, &mut self.startable);
    }

    /// Keeps the thread on its core until the world reaches the local clock.
    #[inline(never)]
    pub(super) fn hold_core(&mut self, key: ThreadKey) {
        self.hold_for(key, self.local.nanos_since(self.now));
    }

    #[inline]
    pub(super) fn hold_for(&mut self, key: ThreadKey, nanos_left: u64) {
        let end = self.now.plus_nanos(nanos_left);
        let until = if self.meter.is_counted() { self.end_of_slice(key, end) } else { end };
        let thread = &mut self.threads[key];
        let host = &mut self.hosts[thread.host];
        thread.state = State::Busy(if host.cores.paused {
            host.cores.usage.add_busy(thread.core_since, self.now);
            thread.core_since = self.now;
            Held::Frozen { nanos_left }
        } else {
            thread.owed = end.nanos_since(until);
            Held::Until(until, self.busy.push(until, key))
        });
    }

    /// Takes a busy thread out of the queue, and returns how long it had left.
    pub(super) fn interrupt(&mut self, key: ThreadKey) -> Option<u64> {
        let thread = &mut self.threads[key];
        match thread.state {
            State::Busy(Held::Until(until, entry)) => {
                self.busy.cancel(entry);
                Some(until.nanos_since(self.now) + std::mem::take(&mut thread.owed))
            }
            State::Busy(Held::Frozen { nanos_left }) => {
                thread.core_since = self.now;
                Some(nanos_left)
            }
            _ => None,
        }
    }

    /// Applies a pause, a resume or a change from `old_speed` to the work in progress.
    fn retime(&mut self, host: HostId, old_speed: Speed) {
        for key in self.hosts[host].process.threads.clone() {
            let speed = self.hosts[host].cores.speed;
            match self.interrupt(key) {
                Some(nanos_left) => self.hold_for(key, old_speed.convert(nanos_left, speed)),
                None => self.threads[key].owed = old_speed.convert(self.threads[key].owed, speed),
            }
        }
        self.hosts[host].cores.list_if_startable(host, &mut self.startable);
    }

    pub(crate) fn set_paused(&mut self, id: HostId, paused: bool) {
        let host = &mut self.hosts[id];
        host.cores.paused = paused && host.process.alive;
        let (speed, state) =
            (host.cores.speed, host.cores.paused.then_some(format_args!("paused")));
        self.retime(id, speed);
        self.mark(&Mark::Fault { host: id, kind: "pause", state });
    }

    pub(crate) fn set_speed(&mut self, host: HostId, factor: f64) {
        let old = std::mem::replace(&mut self.hosts[host].cores.speed, Speed::from_factor(factor));
        self.retime(host, old);
        let speed = format_args!("CPU at {factor:.3} times its speed");
        self.mark(&Mark::Fault { host, kind: "speed", state: (factor != 1.0).then_some(speed) });
    }

    /// The host's usage, with the work in progress counted up to now.
    pub(crate) fn usage(&self, host: HostId) -> Usage {
        let mut usage = self.hosts[host].cores.usage.clone();
        for &key in &self.hosts[host].process.threads {
            let thread = &self.threads[key];
            if matches!(thread.state, State::Running | State::Busy(Held::Until(..))) {
                let until = if self.running == Some(key) { self.local } else { self.now };
                usage.add_busy(thread.core_since, until);
            }
        }
        usage.flush();
        usage
    }

    /// The thread has been given a core. Returns when that will be running.
    #[inline(never)]
    fn leave_idle(&mut self, key: ThreadKey) -> Time {
        let thread = &self.threads[key];
        let Some(idleness) = &mut self.hosts[thread.host].cores.idleness else { return self.now };
        for timer in idleness.overdue.drain(..) {
            if let Some(Action::Wake(waker)) = self.events.cancel(timer) {
                self.to_wake.push_back(waker);
            }
        }
        let idle_nanos = self.now.nanos_since(thread.idle_since.max(idleness.full_until));
        self.now.plus_nanos(self.meter.cold_start.nanos_after(idle_nanos))
    }

    /// A timer of an event loop is due. An idle loop hears of it late, unless something else
    /// wakes it.
    pub(super) fn tick(&mut self, host: HostId, waker: Waker) {
        let host = &mut self.hosts[host];
        match &mut host.cores.idleness {
            Some(idleness) if host.cores.free == host.cores.count && host.process.alive => {
                let timer = self.events.push(idleness.next_tick(self.now), Action::Wake(waker));
                idleness.overdue.push(timer);
            }
            _ => self.to_wake.push_back(waker),
        }
    }
}
