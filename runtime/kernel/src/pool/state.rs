//! Matching a pool's ready tasks with its workers.

use std::collections::VecDeque;
use std::task::Waker;

use smallvec::SmallVec;

use super::{Data, Order, PoolKey};
use crate::HostId;
use crate::context::Sim;
use crate::dispatch::Ready;
use crate::strategy::Among;
use crate::task::TaskKey;
use crate::thread::{Role, State, ThreadKey};
use crate::world::World;

/// In `measured`, the seed picks among at most this many tasks that became ready together.
const MAX_TIED: usize = 16;
/// A ready list of this length outgrows the processor's cache.
const LONG: usize = 1024;
const DRAWN_AHEAD: u8 = 8;

pub(crate) struct PoolState {
    pub(crate) host: HostId,
    pub(crate) tasks: u32,
    pub(crate) closed: bool,
    pub(crate) data: Option<Data>,
    order: Order,
    pub(crate) ready: VecDeque<TaskKey>,
    /// How many at the front of `ready` have been drawn already.
    drawn: u8,
    /// How many more polls may be under way. Always 0 in a driven pool.
    free_workers: u32,
    pub(super) is_driven: bool,
    /// Workers are made when they are first needed.
    idle: SmallVec<[ThreadKey; 2]>,
    /// It is in its host's ready list.
    listed: bool,
    /// The driver.
    pub(super) waiter: Option<Waker>,
    /// Whoever finds a driver for each task that becomes ready.
    pub(super) dispatcher: Option<Waker>,
}

impl PoolState {
    /// How many of the ready tasks, from the front, could be polled next.
    pub(crate) fn eligible(&self) -> usize {
        match self.order {
            Order::Seeded => self.ready.len(),
            Order::Fifo => self.ready.len().min(1),
        }
    }

    /// Takes `worker` for a poll, if it is the one that has been idle for the shortest time.
    #[inline(always)]
    pub(crate) fn take_if_next(&mut self, worker: ThreadKey) -> bool {
        let is_next = self.free_workers > 0 && self.idle.last() == Some(&worker);
        if is_next {
            self.idle.pop();
            self.free_workers -= 1;
        }
        is_next
    }

    /// Whether it has to join its host's ready list now.
    #[inline(always)]
    fn becomes_listed(&mut self) -> bool {
        let joins = self.free_workers > 0 && !self.ready.is_empty() && !self.listed;
        self.listed |= joins;
        joins
    }
}

impl World {
    pub(crate) fn add_pool(&mut self, host: HostId, workers: u32, order: Order) -> PoolKey {
        let key = self.pools.insert(PoolState {
            host,
            tasks: 0,
            closed: false,
            data: None,
            order,
            ready: VecDeque::new(),
            drawn: 0,
            free_workers: workers,
            is_driven: workers == 0,
            idle: SmallVec::new(),
            listed: false,
            waiter: None,
            dispatcher: None,
        });
        self.hosts[host].pools.push(key);
        key
    }

    #[inline]
    pub(crate) fn current_pool(&mut self) -> Option<PoolKey> {
        let entered = self.running_thread().and_then(|thread| thread.spawns_into);
        entered.or_else(|| self.hosts[self.current_owner()].default_pool)
    }

    pub(crate) fn set_current_pool(&mut self, pool: Option<PoolKey>) -> Option<PoolKey> {
        std::mem::replace(&mut self.running_thread()?.spawns_into, pool)
    }

    #[inline(always)]
    pub(crate) fn queue_in_pool(&mut self, key: PoolKey, task: TaskKey) {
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
    pub(crate) fn pop_ready(&mut self, key: PoolKey) -> Option<TaskKey> {
        let pool = self.pools.get_mut(key)?;
        match pool.order {
            Order::Fifo => pool.ready.pop_front(),
            Order::Seeded if pool.ready.len() <= 1 => pool.ready.pop_back(),
            // Picking at random would make waits far more uneven than real ones.
            Order::Seeded if self.meter.predicts_real_time() => self.pop_oldest(key),
            Order::Seeded if self.ranking.is_some() => self.pop_ranked(key),
            Order::Seeded if pool.ready.len() >= LONG || pool.drawn > 0 => self.pop_drawn(key),
            Order::Seeded => pool.ready.swap_remove_back(self.order.pick(pool.ready.len())),
        }
    }

    #[inline(never)]
    fn pop_ranked(&mut self, key: PoolKey) -> Option<TaskKey> {
        let chosen = self.choose(Among::Pool(key), self.pools[key].ready.len());
        self.pools[key].ready.swap_remove_back(chosen)
    }

    /// No cache holds the tasks of a long list. So the next few are drawn ahead of their turn and
    /// moved to the front, and fetched meanwhile.
    #[inline(never)]
    fn pop_drawn(&mut self, key: PoolKey) -> Option<TaskKey> {
        let PoolState { ready, drawn, .. } = &mut self.pools[key];
        while *drawn < DRAWN_AHEAD && ready.len() >= LONG {
            let place = usize::from(*drawn);
            ready.swap(place, place + self.order.pick(ready.len() - place));
            self.tasks.prefetch(ready[place].pack());
            *drawn += 1;
        }
        if let Some(&soon) = ready.get(usize::from(DRAWN_AHEAD / 2)) {
            self.tasks[soon].prefetch(128);
        }
        *drawn -= 1;
        ready.pop_front()
    }

    #[inline(never)]
    fn pop_oldest(&mut self, key: PoolKey) -> Option<TaskKey> {
        let ready = &mut self.pools[key].ready;
        let since = |&task: &TaskKey| self.tasks[task].ready_at;
        let oldest = since(ready.front()?);
        let tied = ready.iter().take(MAX_TIED).take_while(|task| since(task) == oldest);
        ready.remove(self.order.pick(tied.count()))
    }

    /// Pairs a ready task with a worker: the one that polled it last, if that is free.
    #[inline]
    pub(crate) fn assign_worker(
        &mut self,
        sim: &Sim,
        key: PoolKey,
    ) -> Option<(TaskKey, ThreadKey)> {
        self.pools.get_mut(key)?.listed = false;
        let task_key = self.pop_ready(key)?;
        let (pool, task) = (&mut self.pools[key], &self.tasks[task_key]);
        let host = pool.host;
        let worker =
            match (pool.idle.iter().rposition(|&idle| Some(idle) == task.thread), task.thread) {
                (Some(position), _) => Some(pool.idle.swap_remove(position)),
                (None, Some(away)) if task.pinned => {
                    self.threads[away].awaited_by.push(task_key);
                    None
                }
                (None, _) => Some(
                    pool.idle
                        .pop()
                        .unwrap_or_else(|| self.add_worker(sim, host, Role::Worker(key))),
                ),
            };
        if let Some(worker) = worker {
            self.threads[worker].holds_slot = true;
            self.pools[key].free_workers -= 1;
        }
        self.list_pool(key);
        Some((task_key, worker?))
    }

    /// Lets another thread take this one's place among the pool's workers.
    #[inline]
    pub(crate) fn release_slot(&mut self, pool: PoolKey, worker: ThreadKey) {
        if std::mem::take(&mut self.threads[worker].holds_slot) {
            self.pools[pool].free_workers += 1;
            self.list_pool(pool);
        }
    }

    #[inline(always)]
    pub(crate) fn return_worker(&mut self, key: PoolKey, worker: ThreadKey) {
        let (pool, thread) = (&mut self.pools[key], &mut self.threads[worker]);
        thread.state = State::Idle;
        pool.idle.push(worker);
        pool.free_workers += u32::from(std::mem::take(&mut thread.holds_slot));
        if !thread.awaited_by.is_empty() {
            pool.ready.extend(thread.awaited_by.drain(..));
        }
        self.list_pool(key);
    }

    #[inline]
    pub(crate) fn leave_pool(&mut self, key: PoolKey) {
        let pool = &mut self.pools[key];
        pool.tasks -= 1;
        if pool.closed {
            self.remove_pool_if_done(key);
        }
    }

    pub(super) fn close_pool(&mut self, key: PoolKey) {
        let Some(pool) = self.pools.get_mut(key) else { return };
        assert!(pool.is_driven, "a pool with workers ends only with its process");
        pool.closed = true;
        let host = pool.host;
        let mut tasks = self.tasks_of(host);
        tasks.retain(|&task| self.tasks[task].pool == Some(key));
        for task in tasks {
            self.abort_task(task);
        }
        self.remove_pool_if_done(key);
    }

    pub(super) fn remove_pool_if_done(&mut self, key: PoolKey) {
        let Some(pool) = self.pools.get_mut(key) else { return };
        let host = pool.host;
        if pool.tasks > 0 || !self.hosts[host].up {
            return;
        }
        self.to_wake.extend(pool.waiter.take());
        // Its data may be dropped only where the world is not borrowed.
        if pool.data.is_none() {
            self.pools.remove(key);
            self.hosts[host].pools.retain(|&other| other != key);
        }
    }
}
