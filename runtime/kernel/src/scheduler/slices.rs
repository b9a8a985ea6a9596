//! Time slices. One ends in a thread's *hold* on its core, which stands for work that has really been
//! done already, so no code has to be stopped for it.

use super::World;
use crate::Time;
use crate::base::ThreadKey;
use crate::state::atomics::Haste;
use crate::state::thread::State;
use crate::state::{Action, Effect, Ready};

/// What Linux gives a thread while others wait for its core.
const SLICE_NANOS: u64 = 3_000_000;

impl World {
    /// Whether the running thread has work to its name that a time slice could make later still.
    pub(crate) fn may_be_sliced(&self) -> bool {
        let Some(key) = self.running.filter(|_| self.meter.is_counted()) else { return false };
        let (thread, host) = (&self.threads[key], &self.hosts[self.threads[key].host]);
        self.local.nanos_since(self.now) > SLICE_NANOS
            && host.process.threads.len() + host.cores.ready.len() > host.cores.count as usize
            && !matches!(thread.atomics.haste, Haste::Hurried(_))
            && self.has_company(key)
    }

    /// When the scheduler is to look at a thread that would hold its core `until` then.
    pub(super) fn end_of_slice(&self, key: ThreadKey, until: Time) -> Time {
        let thread = &self.threads[key];
        let next = if self.is_wanted(key) {
            thread.core_since.plus_nanos(SLICE_NANOS).max(self.now)
        } else if self.startable.is_empty() && self.to_wake.is_empty() {
            // Nobody can come to want the core before something happens.
            self.now.plus_nanos(SLICE_NANOS).max(self.next_due())
        } else {
            self.now.plus_nanos(SLICE_NANOS)
        };
        next.min(until)
    }

    /// Whether something waits for the thread's core, and may take it.
    fn is_wanted(&self, key: ThreadKey) -> bool {
        let thread = &self.threads[key];
        let cores = &self.hosts[thread.host].cores;
        let may_take = |ready: &Ready| match *ready {
            _ if !self.is_fellow(key) || thread.atomics.seems_endless() => true,
            Ready::Thread(other) => !self.is_fellow(other),
            Ready::Task(_) => true,
            Ready::Pool(_) => false,
        };
        cores.free == 0 && cores.ready.iter().any(may_take)
    }

    /// A slice has ended before the thread's work.
    #[cold]
    pub(super) fn end_slice(&mut self, key: ThreadKey) {
        let thread = &self.threads[key];
        if self.is_wanted(key) && self.now.nanos_since(thread.core_since) >= SLICE_NANOS {
            self.preempt(key, self.moment());
        } else {
            self.go_on_working(key);
        }
    }

    /// Takes the core from a thread, which queues for one again after `nanos`.
    #[cold]
    pub(super) fn preempt(&mut self, key: ThreadKey, nanos: u64) {
        self.release_core(key);
        let thread = &mut self.threads[key];
        (thread.state, thread.idle_since) = (State::Preempted, self.now);
        if nanos == 0 {
            return self.requeue(key);
        }
        self.events.push(self.now.plus_nanos(nanos), Action::Effect(Effect::Requeue(key)));
    }

    pub(super) fn requeue(&mut self, key: ThreadKey) {
        let Some(thread) = self.threads.get_mut(key).filter(|it| it.state == State::Preempted)
        else {
            return;
        };
        thread.ready_at = self.now;
        let host = thread.host;
        self.queue_for_core(host, Ready::Thread(key));
    }

    /// A thread that was preempted has been given a core. Its step does not count the time away.
    #[cold]
    pub(super) fn resume_preempted(&mut self, key: ThreadKey) {
        let thread = &mut self.threads[key];
        let cores = &mut self.hosts[thread.host].cores;
        cores.free -= 1;
        cores.usage.add_queued(self.now.nanos_since(thread.ready_at));
        thread.core_since = self.now;
        thread.step_start = thread.step_start.plus_nanos(self.now.nanos_since(thread.idle_since));
        self.go_on_working(key);
    }

    fn go_on_working(&mut self, key: ThreadKey) {
        let owed = std::mem::take(&mut self.threads[key].owed);
        self.hold_for(key, owed);
    }
}
