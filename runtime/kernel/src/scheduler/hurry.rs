//! Running a thread that was interrupted on to its next stop, ahead of its time.
//!
//! Its own clock stays right. Only what it writes to memory meanwhile can be seen too early.

use super::World;
use crate::base::ThreadKey;
use crate::memory::fiber::Pause;
use crate::state::atomics::Haste;
use crate::state::thread::{State, Then};
use crate::{HostId, Time};

impl World {
    /// Whether a thread has been interrupted that may have to come before `key`.
    #[inline(always)]
    pub(super) fn may_have_to_wait(&self, key: ThreadKey) -> bool {
        !self.interrupted.is_empty()
            || !self.hosts[self.threads[key].host].process.interrupted.is_empty()
    }

    /// Who runs when it is the turn of `key`. Futures that need not be `Send` may share an `Rc`, so
    /// one that was interrupted gets to the end of its poll before another runs. So does a fellow.
    ///
    /// The test's body does not wait for long work: it is there to watch that.
    #[cold]
    pub(super) fn keep_apart(&mut self, key: ThreadKey) -> ThreadKey {
        let (threads, host) = (&self.threads, self.threads[key].host);
        let is_stopped = |&other: &ThreadKey| {
            other != key && threads.get(other).is_some_and(|it| it.then == Then::Interrupted)
        };
        self.interrupted.retain(is_stopped);
        self.hosts[host].process.interrupted.retain(is_stopped);
        let body = self.main_task(HostId::TEST).and_then(|task| self.tasks[task].thread);
        let locals = self.interrupted.iter().filter(|&&other| {
            threads[key].is_local && (body != Some(key) || threads[other].is_switched)
        });
        let fellows = self.hosts[host].process.interrupted.iter().filter(|_| self.is_fellow(key));
        let Some(&other) = locals.chain(fellows).next() else { return key };

        let waiting = &mut self.threads[key];
        if waiting.then.ends_step() {
            waiting.then = Then::Resume;
        }
        self.hold_core(key);
        self.interrupted.retain(|&it| it != other);
        self.hosts[self.threads[other].host].process.interrupted.retain(|&it| it != other);
        self.hurry(other);
        other
    }

    /// Readies a thread that is busy or preempted for running now.
    fn hurry(&mut self, key: ThreadKey) {
        let held = self.interrupt(key);
        let thread = &mut self.threads[key];
        self.local = self.now.plus_nanos(held.unwrap_or_else(|| std::mem::take(&mut thread.owed)));
        if held.is_some() {
            thread.state = State::Running;
        }
        (thread.then, thread.stall, thread.atomics.haste) = (Then::Resume, None, Haste::Hurried(0));
    }

    /// The threads that may hold a lock only because of preemption, those that wait for another last.
    pub(crate) fn in_the_way(&self, host: Option<HostId>) -> Vec<ThreadKey> {
        let hosts =
            host.into_iter().chain(host.is_none().then(|| self.hosts.ids()).into_iter().flatten());
        let all = hosts.flat_map(|host| &self.hosts[host].process.threads).copied();
        let mut found: Vec<_> = all.filter(|&key| self.is_in_the_way(key)).collect();
        found.sort_by_key(|&key| self.threads[key].waits_for_lock);
        found
    }

    fn is_in_the_way(&self, key: ThreadKey) -> bool {
        // One that has no fiber is further up the caller's stack.
        self.threads.get(key).is_some_and(|thread| {
            let may_hold_one = thread.is_switched || thread.atomics.may_hold_a_lock();
            thread.fiber.is_some()
                && self.hosts[thread.host].process.alive
                && (thread.waits_for_lock || (thread.then == Then::Interrupted && may_hold_one))
        })
    }

    /// Readies one of those to be run from within another thread or an event, if it is still in the
    /// way. Returns what [`end_hurry`](Self::end_hurry) is to put back.
    pub(crate) fn begin_hurry(&mut self, key: ThreadKey) -> Option<(Time, bool)> {
        if !self.is_in_the_way(key) {
            return None;
        }
        let outer = (self.local, std::mem::replace(&mut self.is_nested, true));
        let thread = &mut self.threads[key];
        if let state @ (State::Blocked | State::Ready) = thread.state {
            (thread.state, thread.idle_since, thread.step_start) =
                (State::Preempted, self.now, self.now);
            if state == State::Blocked {
                self.requeue(key);
            }
        }
        self.hurry(key);
        Some(outer)
    }

    pub(crate) fn end_hurry(&mut self, key: ThreadKey, pause: Pause, outer: (Time, bool)) {
        self.stop(key, pause);
        (self.local, self.is_nested) = outer;
    }
}
