//! Stopping a thread that has not asked for it. That is done only at atomics, where another could tell.
//!
//! The workers that the kernel makes for a host with one core stand for a single thread. Such
//! *fellows* never take the core from one another, unless one spins.

use super::World;
use crate::base::ThreadKey;
use crate::state::atomics::{Atomic, Haste};
use crate::state::races::{Actor, Switch};
use crate::state::thread::Role;

/// A thread may be this far ahead of the world, and still write to memory.
pub(crate) const NEAR_NANOS: u64 = 25_000;
/// What each operation of a spin costs where work is not metered, so that it ends.
const SPIN_NANOS: u64 = 25;
/// How many of them make up a turn on the core.
const SPINS_IN_A_TURN: u64 = 2048;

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
    pub(crate) fn before_atomic(&mut self, atomic: &Atomic, allocator_words: &[usize]) -> Before {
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
            |&word: &usize| word == atomic.address || atomics.locks().any(|it| it == word);
        if !host.process.alive || allocator_words.iter().any(is_in_allocator) {
            return Before::GoOn;
        }

        let (count, is_telling) = (atomics.count, atomics.is_telling(atomic));
        let turn_ends = atomics.is_spinning() && count % SPINS_IN_A_TURN == 0;
        if turn_ends && self.spinner.is_none() {
            (self.spinner, self.steps_before_spin) = (Some(key), self.journal.steps);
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
        let may_switch = self.races.is_some() && is_telling && self.has_company(key);
        may_switch
            .then(|| self.draw_switch(key, atomic))
            .flatten()
            .map_or(Before::GoOn, Before::Switch)
    }

    pub(super) fn is_fellow(&self, key: ThreadKey) -> bool {
        let thread = &self.threads[key];
        // In `block_in_place` it has given its place to another.
        let is_worker = thread.role != Role::Own && (thread.holds_slot || thread.task.is_none());
        is_worker && self.hosts[thread.host].cores.count == 1
    }

    /// Whether another thread of its process could run while this one is stopped.
    pub(super) fn has_company(&self, key: ThreadKey) -> bool {
        let host = &self.hosts[self.threads[key].host];
        let is_apart =
            |&other: &ThreadKey| other != key && !(self.is_fellow(key) && self.is_fellow(other));
        let has_left_its_pool = self.threads[key].role != Role::Own && !self.is_fellow(key);
        host.cores.count > 1 || has_left_its_pool || host.process.threads.iter().any(is_apart)
    }

    fn draw_switch(&mut self, key: ThreadKey, atomic: &Atomic) -> Option<Switch> {
        let (races, thread) = (self.races.as_mut()?, &self.threads[key]);
        let mut switch = races.before_atomic(
            atomic,
            Actor {
                task: self.tasks.get(thread.task?)?.id,
                step: thread.steps,
                is_first: thread.atomics.count == 1,
                holds_a_lock: thread.atomics.locks().any(|lock| lock != atomic.address),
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

    /// The running thread is about to stop. With a `stall` it gives up its core for so long.
    pub(crate) fn will_be_interrupted(&mut self, stall: Option<u64>) {
        let Some(key) = self.running else { return };
        let is_fellow = self.is_fellow(key);
        let thread = &mut self.threads[key];
        (thread.stall, thread.is_switched) = (stall, stall.is_some());
        if thread.atomics.haste == Haste::Spent {
            return;
        }
        let fellows = &mut self.hosts[thread.host].process.interrupted;
        for (list, belongs) in [(&mut self.interrupted, thread.is_local), (fellows, is_fellow)] {
            if belongs && !list.contains(&key) {
                list.push(key);
            }
        }
    }
}
