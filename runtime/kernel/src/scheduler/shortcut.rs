//! Ways around the ready lists, for when there is only one thing that could happen next.
//!
//! They save about a third of a poll. Each ends as the long way would, which a test checks, except
//! that a worker keeps going where an idle one of its pool might have taken over.

use super::World;
use super::steps::Turn;
use crate::base::{PoolKey, TaskKey, ThreadKey};
use crate::memory::fiber::Pause;
use crate::state::Role;
use crate::state::task::State;

impl World {
    /// Whether nothing is left to wake or to start at this instant.
    #[inline(always)]
    fn is_quiet(&self) -> bool {
        #[cfg(test)]
        if tests::are_closed() {
            return false;
        }
        self.startable.is_empty() && self.to_wake.is_empty() && self.next_due() > self.now
    }

    /// Wakes a task and starts it, if the worker that polled it last and a core are free.
    #[inline(always)]
    pub(super) fn start_at_once(&mut self, key: TaskKey) -> Option<ThreadKey> {
        if !self.is_quiet() {
            return None;
        }
        self.prefetch_task(&self.tasks[key]);
        let task = &mut self.tasks[key];
        let (host, worker) = (&self.hosts[task.host], task.thread?);
        let can_start = task.state == State::Waiting && host.process.alive && !host.cores.paused;
        if !can_start || host.cores.free == 0 || !self.pools[task.pool?].take_if_next(worker) {
            return None;
        }
        task.ready_at = self.local;
        self.threads[worker].holds_slot = true;
        self.assign(key, worker);
        self.take_core(worker);
        Some(worker)
    }

    /// Gives a worker that has ended a poll the next task of its pool, on the same core.
    #[inline(always)]
    pub(super) fn keep_worker(&mut self, pool: PoolKey, key: ThreadKey) -> bool {
        if self.pools[pool].ready.is_empty() || !self.is_quiet() || self.verdict.is_reached() {
            return false;
        }
        let thread = &self.threads[key];
        let host = &self.hosts[thread.host];
        let is_free = thread.holds_slot && thread.awaited_by.is_empty() && !host.cores.paused;
        if !is_free || self.pools[pool].reserved > 0 || !host.cores.ready.is_empty() {
            return false;
        }
        let Some(task) = self.pop_ready(pool) else { return false };
        if self.tasks[task].rules.pinned && self.tasks[task].thread.is_some_and(|own| own != key) {
            self.pools[pool].ready.push_front(task);
            return false;
        }
        self.assign(task, key);
        self.begin_step(key);
        true
    }

    /// A worker that has ended a poll takes the loop's next turn itself. If that is its own, no
    /// stack or thread-locals have to be switched.
    #[inline]
    pub(crate) fn runs_again(&mut self, key: ThreadKey) -> bool {
        let thread = &self.threads[key];
        // The others may be removed by stopping, and the dead run outside the loop.
        if thread.role == Role::Own
            || self.is_nested
            || thread.task.is_none()
            || !self.hosts[thread.host].process.alive
        {
            return false;
        }
        self.running = None;
        match self.stop(key, Pause::Finished).unwrap_or_else(|| self.next_turn()) {
            Turn::Run(next) if next == key && !self.may_have_to_wait(key) => {
                self.running = Some(key)
            }
            turn => self.handed_back = Some(turn),
        }
        self.running.is_some()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
    use std::time::Duration;

    use crate::task::{Spawn, yield_now};
    use crate::timer::Timer;
    use crate::{Config, Cpu, Rng, host, thread};

    static CLOSED: AtomicBool = AtomicBool::new(false);

    pub(super) fn are_closed() -> bool {
        CLOSED.load(Relaxed)
    }

    async fn wander(number: u64) {
        let mut rng = Rng::stream("wander", number);
        for _ in 0..40 {
            let pause = Duration::from_micros(10 * rng.below(20));
            match rng.below(8) {
                0 => thread::sleep(pause),
                1 => crate::cpu::spend(pause),
                2 => crate::task::spawn(async {}).await.unwrap(),
                3 | 4 => yield_now().await,
                _ => Timer::after(pause).await,
            }
        }
    }

    fn digest_of(seed: u64, cpu: Cpu) -> u64 {
        let outcome = crate::run(Config { seed, cpu, ..Config::default() }, || async {
            let mut tasks = Vec::new();
            for cores in 1..=3 {
                let host = host::add(&format!("h{cores}"), cores).unwrap();
                host::start(host);
                let spawn = |number| Spawn::new().host(host).spawn(wander(number));
                tasks.extend((0..4).map(|task| 4 * cores as u64 + task).map(spawn));
            }
            for task in tasks {
                task.await.unwrap();
            }
        });
        outcome.result.unwrap();
        outcome.digest
    }

    #[test]
    fn a_run_is_the_same_without_them() {
        for (seed, cpu) in (0..40).zip([Cpu::Seeded, Cpu::Seeded, Cpu::Free].into_iter().cycle()) {
            let [long, short] = [true, false].map(|closed| {
                CLOSED.store(closed, Relaxed);
                digest_of(seed, cpu)
            });
            assert_eq!(long, short, "seed {seed}");
        }
    }
}
