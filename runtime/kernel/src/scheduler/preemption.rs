//! Stopping a thread that has not asked for it: at an atomic operation, or when its time slice ends.
//!
//! Code really stops only at atomics, where another thread could tell. A time slice ends in the
//! thread's *hold* on its core, which stands for work that has really been done already.
//!
//! The workers that the kernel makes for a host with one core stand for a single thread. Such
//! *fellows* never take the core from one another, unless one spins.

use super::World;
use crate::base::ThreadKey;
use crate::state::atomics::{Atomic, Haste};
use crate::state::races::{Actor, Switch};
use crate::state::thread::{Role, State, Then};
use crate::state::{Action, Effect, Ready};
use crate::{HostId, Time};

/// What Linux gives a thread while others wait for its core.
const SLICE_NANOS: u64 = 3_000_000;
/// A thread may be this far ahead of the world, and still write to memory.
pub(crate) const NEAR_NANOS: u64 = 25_000;
/// What each operation of a spin costs where work is not metered, so that it ends.
const SPIN_NANOS: u64 = 25;
/// How many of them make up a turn on the core.
const SPINS_IN_A_TURN: u64 = 2048;
/// An allocator has no more locks than this that matter.
const MOST_ALLOCATOR_WORDS: usize = 64;

/// What a thread is to do before an atomic operation.
pub(crate) enum Before {
    GoOn,
    /// Wait for the world to reach its clock.
    CatchUp,
    /// The same, and then queue for a core again.
    Yield,
    Switch(Switch),
    /// Its process is dead, and it has had time to release its locks.
    Stop,
}

impl World {
    /// The stopwatch is running.
    #[inline]
    pub(crate) fn before_atomic(&mut self, atomic: &Atomic) -> Before {
        let Some(key) = self.running else { return Before::GoOn };
        let thread = &mut self.threads[key];
        let (host, atomics) = (&self.hosts[thread.host], &mut thread.atomics);
        atomics.count += 1;
        if let Haste::Hurried(_) = atomics.haste {
            match (atomics.runs_out(atomic), host.process.alive) {
                (false, _) => return Before::GoOn,
                (true, false) => return Before::Stop,
                (true, true) => atomics.haste = Haste::Spent,
            }
        }
        // The kernel would wait for ever for an allocator that a stopped thread has locked.
        let is_in_allocator =
            |word: &usize| *word == atomic.address || atomics.locks.contains(word);
        if !host.process.alive
            || atomic.drops_a_reference()
            || self.allocator_words.iter().any(is_in_allocator)
        {
            return Before::GoOn;
        }

        let (count, is_spinning) = (atomics.count, atomics.is_spinning());
        let turn_ends = is_spinning && count % SPINS_IN_A_TURN == 0;
        if turn_ends {
            self.spinner.get_or_insert((key, self.journal.steps));
        }
        if self.meter.predicts_real_time() {
            let ahead = self.local.nanos_since(self.now);
            let is_due =
                self.meter.is_due_to_catch_up(count, atomic.writes(), ahead, &mut self.journal);
            return if turn_ends {
                Before::Yield
            } else if is_due {
                Before::CatchUp
            } else {
                Before::GoOn
            };
        }
        if self.meter.is_counted() {
            self.meter.pause();
            self.read_meter();
            self.meter.start();
            if self.local.nanos_since(self.now) > 2 * NEAR_NANOS {
                return Before::CatchUp;
            }
        } else if turn_ends {
            self.charge_modelled(SPIN_NANOS * SPINS_IN_A_TURN);
            return Before::Yield;
        }
        // A long spin is not worth the time that looking at it takes.
        let may_switch = self.races.is_some() && !is_spinning && self.has_company(key);
        may_switch
            .then(|| self.draw_switch(key, atomic))
            .flatten()
            .map_or(Before::GoOn, Before::Switch)
    }

    fn is_fellow(&self, key: ThreadKey) -> bool {
        let thread = &self.threads[key];
        thread.role != Role::Own && self.hosts[thread.host].cores.count == 1
    }

    /// Whether another thread of its process could run while this one is stopped.
    fn has_company(&self, key: ThreadKey) -> bool {
        let host = &self.hosts[self.threads[key].host];
        let is_apart =
            |&other: &ThreadKey| other != key && !(self.is_fellow(key) && self.is_fellow(other));
        host.cores.count > 1 || host.process.threads.iter().any(is_apart)
    }

    fn draw_switch(&mut self, key: ThreadKey, atomic: &Atomic) -> Option<Switch> {
        let (races, thread) = (self.races.as_mut()?, &self.threads[key]);
        let mut switch = races.before_atomic(
            atomic,
            Actor {
                task: self.tasks.get(thread.task?)?.id,
                step: thread.steps,
                is_first: thread.atomics.count == 1,
                holds_a_lock: thread.atomics.locks.iter().any(|&lock| lock != atomic.address),
            },
        )?;
        if !self.meter.is_counted() {
            switch.stall_nanos = self.moment();
        }
        let could_another_run = !self.startable.is_empty()
            || !self.hosts[thread.host].cores.ready.is_empty()
            || self.next_due() <= self.local.plus_nanos(switch.stall_nanos);
        could_another_run.then_some(switch)
    }

    /// How long a thread stays away, for another to get its core first. In `free` the seed decides that.
    pub(crate) fn moment(&self) -> u64 {
        u64::from(!self.meter.is_free())
    }

    /// The id of a spurious wake-up for the running thread, if its wait is to have one.
    pub(crate) fn draw_wake_up(&mut self) -> Option<u64> {
        let thread = &self.threads[self.running?];
        let has_company = self.hosts[thread.host].process.threads.len() > 1;
        let races = self.races.as_mut().filter(|_| has_company && !self.meter.is_free())?;
        races.before_wait(self.tasks.get(thread.task?)?.id)
    }

    /// The kernel's own call of the allocator has done an atomic operation.
    pub(crate) fn note_allocator_word(&mut self, word: usize) {
        if !self.allocator_words.contains(&word)
            && self.allocator_words.len() < MOST_ALLOCATOR_WORDS
        {
            self.allocator_words.push(word);
        }
    }

    /// The running thread is about to stop. With a `stall` it gives up its core for so long.
    pub(crate) fn will_be_interrupted(&mut self, stall: Option<u64>) {
        let Some(key) = self.running else { return };
        let has_peers = self.threads[key].is_local || self.is_fellow(key);
        let thread = &mut self.threads[key];
        (thread.stall, thread.is_switched) = (stall, stall.is_some());
        if has_peers && thread.atomics.haste != Haste::Spent && !self.interrupted.contains(&key) {
            self.interrupted.push(key);
        }
    }

    /// The host has been paused. Returns whether any of its threads is to be hurried for that.
    pub(crate) fn note_pause(&mut self, host: HostId) -> bool {
        let is_caught =
            |&key: &ThreadKey| self.running != Some(key) && self.threads[key].is_in_the_way();
        let caught: Vec<_> =
            self.hosts[host].process.threads.iter().copied().filter(is_caught).collect();
        self.interrupted.retain(|key| !caught.contains(key));
        self.interrupted.extend(&caught);
        !caught.is_empty()
    }

    /// Whether the running thread has work to its name that a time slice could make later still.
    pub(crate) fn may_be_sliced(&self) -> bool {
        let Some(key) = self.running.filter(|_| self.meter.is_counted()) else { return false };
        let (thread, host) = (&self.threads[key], &self.hosts[self.threads[key].host]);
        self.local.nanos_since(self.now) > SLICE_NANOS
            && host.process.threads.len() + host.cores.ready.len() > host.cores.count as usize
            && !matches!(thread.atomics.haste, Haste::Hurried(_))
            && self.has_company(key)
    }

    /// Who runs when it is the turn of `key`. Futures that need not be `Send` may share an `Rc`, so
    /// one that was interrupted gets to the end of its poll, ahead of time, before another runs.
    /// So does a fellow, and a thread that is caught by a pause.
    ///
    /// The test's body does not wait for long work: it is there to watch that.
    #[cold]
    pub(super) fn keep_apart(&mut self, key: ThreadKey) -> ThreadKey {
        let threads = &self.threads;
        let is_stopped = |other| threads.get(other).is_some_and(|it| it.then == Then::Interrupted);
        self.interrupted.retain(|&other| other != key && is_stopped(other));
        let body = self.main_task(HostId::TEST).and_then(|task| self.tasks[task].thread);
        let comes_first = |&other: &ThreadKey| {
            let (waiting, stopped) = (&threads[key], &threads[other]);
            let are_fellows =
                waiting.host == stopped.host && self.is_fellow(key) && self.is_fellow(other);
            are_fellows
                || self.hosts[stopped.host].cores.paused && stopped.is_in_the_way()
                || (waiting.is_local
                    && stopped.is_local
                    && (body != Some(key) || stopped.is_switched))
        };
        let Some(place) = self.interrupted.iter().position(comes_first) else { return key };

        let waiting = &mut self.threads[key];
        if waiting.then.ends_step() {
            waiting.then = Then::Resume;
        }
        self.hold_core(key);
        let other = self.interrupted.remove(place);
        let held = self.interrupt(other);
        let thread = &mut self.threads[other];
        self.local = self.now.plus_nanos(held.unwrap_or_else(|| std::mem::take(&mut thread.owed)));
        if held.is_some() {
            thread.state = State::Running;
        }
        (thread.then, thread.stall, thread.atomics.haste) = (Then::Resume, None, Haste::Hurried(0));
        other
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
            _ if !self.is_fellow(key) || thread.atomics.is_spinning() => true,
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
        match nanos {
            0 => self.requeue(key),
            _ => {
                _ = self
                    .events
                    .push(self.now.plus_nanos(nanos), Action::Effect(Effect::Requeue(key)))
            }
        }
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
