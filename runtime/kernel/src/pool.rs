//! Sets of tasks that share workers.

use std::any::Any;
use std::collections::VecDeque;
use std::marker::PhantomData;
use std::sync::Arc;
use std::task::{Poll, Waker};

use crate::context::{Sim, sim, sim_if};
use crate::dispatch::Ready;
use crate::inbox::SimId;
use crate::slab::Key;
use crate::strategy::Among;
use crate::task::{self, TaskKey};
use crate::thread::{self, Role, ThreadKey};
use crate::world::World;
use crate::{HostId, ProcessId, cpu, process};

pub(crate) type PoolKey = Key<PoolState>;
type Data = Arc<dyn Any + Send + Sync>;

/// Which ready task is polled next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Any; the seed picks.
    Seeded,
    /// The one that has been ready longest.
    Fifo,
}

pub(crate) struct PoolState {
    pub(crate) host: HostId,
    pub(crate) tasks: u32,
    pub(crate) closed: bool,
    pub(crate) data: Option<Data>,
    order: Order,
    pub(crate) ready: VecDeque<TaskKey>,
    /// How many more polls may be under way. Always 0 in a driven pool.
    free_workers: u32,
    is_driven: bool,
    /// Workers are made when they are first needed.
    idle: Vec<ThreadKey>,
    /// It is in its host's ready list.
    listed: bool,
    /// The driver, or whoever waits for a closed pool to empty.
    waiter: Option<Waker>,
    /// Whoever finds a driver for each task that becomes ready.
    dispatcher: Option<Waker>,
}

impl PoolState {
    /// How many of the ready tasks, from the front, could be polled next.
    pub(crate) fn eligible(&self) -> usize {
        match self.order {
            Order::Seeded => self.ready.len(),
            Order::Fifo => self.ready.len().min(1),
        }
    }
}

/// A set of tasks on one host. Each process has a default pool with a worker for each core.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pool {
    sim: SimId,
    /// `None` for the pool of a process that has died.
    key: Option<PoolKey>,
}

/// Makes a pool the current one until it is dropped.
#[must_use]
#[derive(Debug)]
pub struct Entered {
    sim: SimId,
    outer: Option<PoolKey>,
    not_send: PhantomData<*const ()>,
}

impl Drop for Entered {
    fn drop(&mut self) {
        if let Some(sim) = sim_if(self.sim) {
            sim.world().set_current_pool(self.outer);
        }
    }
}

impl Pool {
    /// Where [`task::spawn`] spawns: the pool entered, or the caller's, or its host's.
    #[inline]
    #[track_caller]
    pub fn current() -> Pool {
        let sim = sim();
        Pool { sim: sim.id, key: sim.world().current_pool() }
    }

    /// The default pool of `process`.
    #[inline]
    #[track_caller]
    pub fn of(process: ProcessId) -> Pool {
        let sim = sim();
        let world = sim.world();
        let key = world.hosts[process.host].default_pool;
        Pool { sim: sim.id, key: key.filter(|_| world.hosts.is_alive(process)) }
    }

    /// A new pool in the current process, with `count` workers.
    #[track_caller]
    pub fn workers(count: usize, order: Order) -> Pool {
        assert!(count > 0, "a pool needs at least one worker");
        Pool::new(process::current(), u32::try_from(count).unwrap_or(u32::MAX), order)
    }

    /// A new pool without workers, whose tasks run only within [`Pool::poll_next`].
    #[track_caller]
    pub fn driven(order: Order) -> Pool {
        Pool::driven_on(process::current(), order)
    }

    /// Like [`Pool::driven`], in `process`.
    #[track_caller]
    pub fn driven_on(process: ProcessId, order: Order) -> Pool {
        Pool::new(process, 0, order)
    }

    #[track_caller]
    fn new(process: ProcessId, workers: u32, order: Order) -> Pool {
        let sim = sim();
        let mut world = sim.world();
        let key =
            world.hosts.is_alive(process).then(|| world.add_pool(process.host, workers, order));
        Pool { sim: sim.id, key }
    }

    #[inline]
    pub(crate) fn key_in(&self, sim: &Sim) -> Option<PoolKey> {
        self.key.filter(|_| sim.id == self.sim)
    }

    /// `None` if the pool is gone, or the caller is not in its simulation.
    #[inline]
    fn with_state<R>(&self, f: impl FnOnce(&mut PoolState) -> R) -> Option<R> {
        sim_if(self.sim)?.world().pools.get_mut(self.key?).map(f)
    }

    /// Makes this the calling thread's current pool.
    #[track_caller]
    pub fn enter(&self) -> Entered {
        let sim = sim();
        let outer = sim.world().set_current_pool(self.key_in(sim));
        Entered { sim: sim.id, outer, not_send: PhantomData }
    }

    /// The host that its tasks run on, unless the pool is gone.
    pub fn host(&self) -> Option<HostId> {
        self.with_state(|pool| pool.host)
    }

    /// How many tasks have not ended.
    pub fn len(&self) -> usize {
        self.with_state(|pool| pool.tasks as usize).unwrap_or(0)
    }

    /// Whether all of its tasks have ended.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many tasks wait to be polled.
    pub fn ready(&self) -> usize {
        self.with_state(|pool| pool.ready.len()).unwrap_or(0)
    }

    /// Attaches something to the pool, until the pool is gone.
    pub fn set_data(&self, data: Arc<dyn Any + Send + Sync>) {
        let mut data = Some(data);
        self.with_state(|pool| std::mem::swap(&mut pool.data, &mut data));
    }

    /// What was attached.
    #[inline]
    pub fn data(&self) -> Option<Arc<dyn Any + Send + Sync>> {
        self.with_state(|pool| pool.data.clone())?
    }

    /// Wakes `waker`, once, when a task of this driven pool is ready; at once if one is.
    pub fn on_ready(&self, waker: &Waker) {
        let mut waiter = Some(waker.clone());
        self.with_state(|pool| std::mem::swap(&mut pool.waiter, &mut waiter));
        if self.ready() > 0 {
            waker.wake_by_ref();
        }
    }

    /// Wakes `waker` for every task of this driven pool that becomes ready, in place of
    /// [`Pool::on_ready`]. Dropping `waker` must not call the kernel.
    pub fn on_each_ready(&self, waker: &Waker) {
        self.with_state(|pool| pool.dispatcher = Some(waker.clone()));
    }

    /// Polls one ready task on the calling thread. Returns false if there was none.
    pub fn poll_next(&self) -> bool {
        let (Some(sim), Some(key)) = (sim_if(self.sim), self.key) else { return false };
        // Catching up first delivers the wakes that the caller itself has stamped.
        cpu::uncharged(|| cpu::try_catch_up().is_ok() && poll_nested(sim, key))
    }

    /// Aborts all of its tasks and refuses new ones, without waiting.
    pub fn close(&self) {
        if let (Some(sim), Some(key)) = (sim_if(self.sim), self.key) {
            cpu::uncharged(|| sim.update(|world| world.close_pool(key)));
        }
    }

    /// Closes the pool, and returns when its tasks have been dropped.
    pub fn shutdown(&self) {
        let (Some(sim), Some(key)) = (sim_if(self.sim), self.key) else { return };
        self.close();
        if self.with_state(|pool| pool.is_driven) == Some(true) {
            while self.poll_next() {}
        } else if sim.world().can_wait_for(key) {
            let emptied = std::future::poll_fn(|cx| {
                let waiter = Some(cx.waker().clone());
                self.with_state(|pool| pool.waiter = waiter);
                if self.is_empty() { Poll::Ready(()) } else { Poll::Pending }
            });
            thread::block_on("a runtime to shut down", None, emptied);
        }
        let data = self.with_state(|pool| pool.data.take());
        sim.world().remove_pool_if_done(key);
        drop(data);
    }
}

/// The five steps for a poll within a poll, on the core that the caller already has.
fn poll_nested(sim: &Sim, pool: PoolKey) -> bool {
    let mut world = sim.world();
    let Some(thread) = world.running else { return false };
    let Some(task) = world.pop_ready(pool) else { return false };
    let (local, outer) = (world.local, &mut world.threads[thread]);
    let outer_cost = local.nanos_since(std::mem::replace(&mut outer.step_start, local));
    let (outer_task, outer_pool) = (outer.task, outer.spawns_into);
    world.assign(task, thread);
    drop(world);

    cpu::charged(sim, || task::poll(sim, task));

    sim.world().end_step(thread);
    let alive = cpu::try_catch_up().is_ok();
    sim.update(|world| {
        let step_start = crate::Time::from_nanos(world.local.as_nanos() - outer_cost);
        let outer = &mut world.threads[thread];
        (outer.task, outer.spawns_into, outer.step_start) = (outer_task, outer_pool, step_start);
        if alive {
            world.settle(task);
        }
    });
    // Only the poll that was under way may end; the thread that drove it stops with its process.
    if !alive && !sim.world().is_polling(thread) {
        thread::suspend(sim, cpu::Then::Block);
    }
    true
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
            free_workers: workers,
            is_driven: workers == 0,
            idle: Vec::new(),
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

    #[inline]
    pub(crate) fn queue_in_pool(&mut self, key: PoolKey, task: TaskKey) {
        let pool = &mut self.pools[key];
        pool.ready.push_back(task);
        if pool.is_driven {
            self.to_wake.extend(pool.waiter.take().or_else(|| pool.dispatcher.clone()));
        }
        self.list_pool(key);
    }

    #[inline]
    fn list_pool(&mut self, key: PoolKey) {
        let pool = &mut self.pools[key];
        if !pool.listed && pool.free_workers > 0 && !pool.ready.is_empty() {
            pool.listed = true;
            let host = pool.host;
            self.queue_for_core(host, Ready::Pool(key));
        }
    }

    #[inline]
    fn pop_ready(&mut self, key: PoolKey) -> Option<TaskKey> {
        let pool = self.pools.get_mut(key)?;
        match pool.order {
            Order::Fifo => pool.ready.pop_front(),
            Order::Seeded if pool.ready.len() <= 1 => pool.ready.pop_back(),
            Order::Seeded => {
                let len = pool.ready.len();
                let chosen = self.choose(Among::Pool(key), len);
                self.pools[key].ready.swap_remove_back(chosen)
            }
        }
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

    #[inline]
    pub(crate) fn return_worker(&mut self, key: PoolKey, worker: ThreadKey) {
        let pool = &mut self.pools[key];
        pool.idle.push(worker);
        let awaited_by = &mut self.threads[worker].awaited_by;
        if !awaited_by.is_empty() {
            pool.ready.extend(awaited_by.drain(..));
            self.list_pool(key);
        }
        self.release_slot(key, worker);
    }

    #[inline]
    pub(crate) fn leave_pool(&mut self, key: PoolKey) {
        let pool = &mut self.pools[key];
        pool.tasks -= 1;
        if pool.closed {
            self.remove_pool_if_done(key);
        }
    }

    fn close_pool(&mut self, key: PoolKey) {
        let Some(pool) = self.pools.get_mut(key) else { return };
        pool.closed = true;
        let mut tasks = self.hosts[pool.host].tasks.clone();
        tasks.retain(|&task| self.tasks[task].pool == Some(key));
        tasks.sort_by_key(|&task| self.tasks[task].id);
        for task in tasks {
            self.abort_task(task);
        }
        self.remove_pool_if_done(key);
    }

    /// Neither an event, nor the dead, nor one of its own workers can wait for a pool.
    fn can_wait_for(&self, pool: PoolKey) -> bool {
        let thread = self.running.map(|key| &self.threads[key]);
        thread.is_some_and(|thread| self.hosts[thread.host].up && thread.role != Role::Worker(pool))
    }

    /// Sends the workers of a closed and empty pool off to exit.
    fn remove_pool_if_done(&mut self, key: PoolKey) {
        let Some(pool) = self.pools.get_mut(key) else { return };
        let host = pool.host;
        if pool.tasks > 0 || !self.hosts[host].up {
            return;
        }
        self.to_wake.extend(pool.waiter.take());
        // Its data may be dropped only where the world is not borrowed.
        let (idle, has_data) = (std::mem::take(&mut pool.idle), pool.data.is_some());
        if !has_data {
            self.pools.remove(key);
            self.hosts[host].pools.retain(|&other| other != key);
        }
        for worker in idle {
            self.make_ready(worker);
        }
    }
}
