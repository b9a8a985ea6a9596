//! Matching a pool's ready tasks with its workers.

use super::World;
use crate::base::{PoolKey, TaskKey, ThreadKey};
use crate::state::thread::{Role, State};
use crate::state::{Order, Pool, Ready};
use crate::{HostId, Time};

/// What a thread was doing before it began a poll within a poll.
pub(crate) struct Outer {
    pub(crate) thread: ThreadKey,
    task: Option<TaskKey>,
    pool: Option<PoolKey>,
    cost: u64,
    locks: usize,
}

impl World {
    pub(crate) fn add_pool(&mut self, host: HostId, workers: u32, order: Order) -> PoolKey {
        *self.hosts[host].process.pools.push_mut(self.pools.insert(Pool::new(host, workers, order)))
    }

    #[inline(always)]
    pub(super) fn queue_in_pool(&mut self, key: PoolKey, task: TaskKey) {
        let pool = &mut self.pools[key];
        pool.ready.push_back(task);
        if pool.is_driven { self.call_driver(key) } else { self.list_pool(key) }
    }

    #[inline(never)]
    fn call_driver(&mut self, key: PoolKey) {
        let pool = &mut self.pools[key];
        self.to_wake.extend(pool.waiter.take().or_else(|| pool.dispatcher.clone()));
    }

    #[inline(always)]
    fn list_pool(&mut self, key: PoolKey) {
        if self.pools[key].becomes_listed() {
            self.queue_pool(key);
        }
    }

    #[inline(never)]
    fn queue_pool(&mut self, key: PoolKey) {
        self.queue_for_core(self.pools[key].host, Ready::Pool(key));
    }

    #[inline(always)]
    pub(super) fn pop_ready(&mut self, key: PoolKey) -> Option<TaskKey> {
        let pool = self.pools.get_mut(key)?;
        match pool.order {
            Order::Fifo => pool.ready.pop_front(),
            Order::Seeded if pool.ready.len() <= 1 => pool.ready.pop_back(),
            // Picking at random would make waits far more uneven than real ones.
            Order::Seeded if self.meter.predicts_real_time() => {
                pool.pop_oldest(&self.tasks, &mut self.strategy.rng)
            }
            Order::Seeded if self.strategy.ranking.is_some() => self.pop_ranked(key),
            Order::Seeded => pool.pop_any(&self.tasks, &mut self.strategy.rng),
        }
    }

    #[inline(never)]
    fn pop_ranked(&mut self, key: PoolKey) -> Option<TaskKey> {
        let pool = &mut self.pools[key];
        let len = pool.ready.len();
        let chosen = self
            .strategy
            .choose(len, &mut self.tasks, |tasks, first| pool.best(tasks, len, first, self.now));
        pool.ready.swap_remove_back(chosen)
    }

    /// Pairs a ready task with a worker: the one that polled it last, if that is free.
    #[inline]
    pub(super) fn assign_worker(&mut self, key: PoolKey) -> Option<(TaskKey, ThreadKey)> {
        self.pools.get_mut(key)?.listed = false;
        let task_key = self.pop_ready(key)?;
        let (pool, task) = (&mut self.pools[key], &self.tasks[task_key]);
        let host = pool.host;
        let is_idle = |&own: &ThreadKey| {
            self.threads.get(own).is_some_and(|it| it.state == State::Idle && !it.reserved)
        };
        let place = |own| pool.idle.iter().rposition(|&idle| idle == own);
        let worker = match (task.thread.filter(is_idle).and_then(place), task.thread) {
            (Some(position), _) => Some(pool.idle.swap_remove(position)),
            (None, Some(own)) if task.rules.pinned && self.threads[own].reserved => Some(own),
            (None, Some(away)) if task.rules.pinned => {
                self.threads[away].awaited_by.push(task_key);
                None
            }
            (None, _) => {
                Some(pool.idle.pop().unwrap_or_else(|| self.add_worker(host, Role::Worker(key))))
            }
        };
        if let Some(worker) = worker {
            self.threads[worker].holds_slot = true;
            self.pools[key].free_workers -= 1;
        }
        self.list_pool(key);
        Some((task_key, worker?))
    }

    /// A pinned task must not wait for its thread while another core is free. So where there are
    /// several, it keeps the thread until it ends, and the pool makes another.
    #[inline(never)]
    pub(super) fn reserve_worker(&mut self, pool: PoolKey, worker: ThreadKey, task: TaskKey) {
        let (pool, task) = (&mut self.pools[pool], &self.tasks[task]);
        let keeps = !task.finished && self.hosts[pool.host].cores.count > 1;
        let kept = std::mem::replace(&mut self.threads[worker].reserved, keeps);
        pool.reserved = pool.reserved + u32::from(keeps) - u32::from(kept);
    }

    /// Lets another thread take the running one's place among its pool's workers.
    pub(crate) fn release_worker(&mut self) {
        self.running.inspect(|&key| self.leave_runtime(key));
        if let Some(thread) = self.running_thread()
            && let Role::Worker(pool) = thread.role
            && std::mem::take(&mut thread.holds_slot)
        {
            self.pools[pool].free_workers += 1;
            self.list_pool(pool);
        }
    }

    #[inline(always)]
    pub(super) fn return_worker(&mut self, key: PoolKey, worker: ThreadKey) {
        let (pool, thread) = (&mut self.pools[key], &mut self.threads[worker]);
        thread.state = State::Idle;
        if !thread.reserved {
            pool.idle.push(worker);
        }
        pool.free_workers += u32::from(std::mem::take(&mut thread.holds_slot));
        if !thread.awaited_by.is_empty() {
            pool.ready.extend(thread.awaited_by.drain(..));
        }
        self.list_pool(key);
    }

    #[inline]
    pub(super) fn leave_pool(&mut self, key: PoolKey) {
        let pool = &mut self.pools[key];
        pool.tasks -= 1;
        if pool.closed {
            self.remove_pool_if_done(key);
        }
    }

    pub(crate) fn close_pool(&mut self, key: PoolKey) {
        let Some(pool) = self.pools.get_mut(key) else { return };
        assert!(pool.is_driven, "a pool with workers ends only with its process");
        pool.closed = true;
        let (host, is_empty) = (pool.host, pool.tasks == 0);
        let mut tasks = if is_empty { Vec::new() } else { self.tasks_of(host) };
        tasks.retain(|&task| self.tasks[task].pool == Some(key));
        for task in tasks {
            self.abort_task(task);
        }
        self.remove_pool_if_done(key);
    }

    pub(crate) fn remove_pool_if_done(&mut self, key: PoolKey) {
        let Some(pool) = self.pools.get_mut(key) else { return };
        let host = pool.host;
        if pool.tasks > 0 || !self.hosts[host].process.alive {
            return;
        }
        self.to_wake.extend(pool.waiter.take());
        self.pools.remove(key);
        self.hosts[host].process.pools.retain(|&other| other != key);
    }

    /// Starts a ready task of `pool` on the running thread, with the core that it already has.
    #[inline]
    pub(crate) fn begin_nested(&mut self, pool: PoolKey) -> Option<(TaskKey, Outer)> {
        let (thread, task) = (self.running?, self.pop_ready(pool)?);
        let state = &mut self.threads[thread];
        let cost = self.local.nanos_since(std::mem::replace(&mut state.step_start, self.local));
        let locks = state.atomics.lock_count();
        let outer = Outer { thread, task: state.task, pool: state.works_for, cost, locks };
        let is_local = state.is_local;
        self.assign(task, thread);
        self.threads[thread].is_local = is_local;
        Some((task, outer))
    }

    /// The world has caught up with that poll, or its process has died.
    #[inline]
    pub(crate) fn end_nested(&mut self, task: TaskKey, outer: &Outer) {
        self.leave_runtime(outer.thread);
        let thread = &mut self.threads[outer.thread];
        (thread.task, thread.works_for) = (outer.task, outer.pool);
        thread.atomics.forget_locks_after(outer.locks);
        thread.step_start = Time::from_nanos(self.local.as_nanos() - outer.cost);
        if !self.is_dead() {
            self.settle(task);
        }
    }
}
