//! Sets of tasks that share workers.

mod state;

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;
use std::task::Waker;

pub(crate) use state::PoolState;

use crate::context::{Sim, sim, sim_if};
use crate::inbox::SimId;
use crate::slab::Key;
use crate::{HostId, ProcessId, cpu, process, task, thread};

pub(crate) type PoolKey = Key<PoolState>;
type Data = Arc<dyn Any + Send + Sync>;

/// Which ready task is polled next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Any; the seed picks. In `measured`, only among those that have been ready longest.
    Seeded,
    /// The one that has been ready longest.
    Fifo,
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

    /// A new pool without workers, whose tasks run only within [`Pool::poll_next`].
    #[track_caller]
    pub fn driven(order: Order) -> Pool {
        Pool::driven_on(process::current(), order)
    }

    /// Like [`Pool::driven`], in `process`.
    #[track_caller]
    pub fn driven_on(process: ProcessId, order: Order) -> Pool {
        let sim = sim();
        let mut world = sim.world();
        let key = world.hosts.is_alive(process).then(|| world.add_pool(process.host, 0, order));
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

    /// Aborts all the tasks of this driven pool and refuses new ones, without waiting.
    pub fn close(&self) {
        if let (Some(sim), Some(key)) = (sim_if(self.sim), self.key) {
            cpu::uncharged(|| sim.update(|world| world.close_pool(key)));
        }
    }

    /// Closes this driven pool, and drops the tasks that no other thread is polling.
    pub fn shutdown(&self) {
        let (Some(sim), Some(key)) = (sim_if(self.sim), self.key) else { return };
        self.close();
        while self.poll_next() {}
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
