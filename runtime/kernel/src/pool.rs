//! Sets of tasks that share workers.

use std::task::{Poll, Waker};

use crate::base::{PoolKey, SimId};
use crate::context::{Sim, sim, sim_if};
use crate::state::Then;
use crate::state::pool::{self, Order, Runtime, Workers};
use crate::waker::keep_waker;
use crate::{HostId, ProcessId, Time, cpu, poll};

/// A set of tasks on one host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pool {
    sim: SimId,
    /// `None` for the pool of a process that has died.
    key: Option<PoolKey>,
}

impl Pool {
    /// The pool of the runtime that `process` has without building one, with a worker for each
    /// core. Its main task, and whatever else is not given a pool, runs beside those.
    #[inline]
    #[track_caller]
    pub fn of(process: ProcessId, stack_size: fn() -> usize) -> Pool {
        let sim = sim();
        let world = sim.world();
        let (key, is_alive) =
            (world.hosts()[process.host].process.runtime_pool, world.hosts().is_alive(process));
        drop(world);
        Pool {
            sim: sim.id,
            key: is_alive
                .then(|| key.unwrap_or_else(|| add_runtime(sim, process.host, stack_size()))),
        }
    }

    /// Has the threads that drive this pool hold one another up as tokio's workers do.
    pub fn imitate(&self, workers: Workers) {
        self.with_state(|pool| pool.runtime = Some(Runtime::new(workers, None, sim().seed)));
    }

    /// The caller has waited for a timer or a socket, which became ready at `happened`. That is
    /// pending while no worker of this pool runs tokio's driver.
    #[inline]
    pub fn poll_driver(&self, waker: &Waker, happened: Time) -> Poll<()> {
        let (Some(sim), Some(key)) = (sim_if(self.sim), self.key) else { return Poll::Ready(()) };
        if sim.world().is_reported(key, happened) {
            return Poll::Ready(());
        }
        let waker = keep_waker(waker);
        self.with_state(|pool| pool.runtime.as_mut().map(|runtime| runtime.waiting.push(waker)));
        Poll::Pending
    }

    /// A new pool without workers, whose tasks run only within [`Pool::poll_next`].
    #[track_caller]
    pub fn driven(order: Order) -> Pool {
        let process = sim().world().current_process();
        Pool::driven_on(process, order)
    }

    /// Like [`Pool::driven`], in `process`.
    #[track_caller]
    pub fn driven_on(process: ProcessId, order: Order) -> Pool {
        let sim = sim();
        let mut world = sim.world();
        let key = world.hosts().is_alive(process).then(|| world.add_pool(process.host, 0, order));
        Pool { sim: sim.id, key }
    }

    #[inline(always)]
    pub(crate) fn key(&self) -> Option<PoolKey> {
        sim_if(self.sim).and(self.key)
    }

    /// `None` if the pool is gone, or the caller is not in its simulation.
    #[inline(always)]
    fn with_state<R>(&self, f: impl FnOnce(&mut pool::Pool) -> R) -> Option<R> {
        sim_if(self.sim)?.world().pool_mut(self.key?).map(f)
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
        sim.world().remove_pool_if_done(key);
    }
}

#[cold]
fn add_runtime(sim: &Sim, host: HostId, stack_size: usize) -> PoolKey {
    let mut world = sim.world();
    let count = world.hosts()[host].cores.count;
    let key = world.add_pool(host, count, Order::Seeded);
    let workers = Workers { count: count as usize, have_lifo_slots: true };
    world.pool_mut(key).expect("it is new").runtime =
        Some(Runtime::new(workers, Some(stack_size), sim.seed));
    *world.host_mut(host).process.runtime_pool.insert(key)
}

/// The five steps for a poll within a poll, on the core that the caller already has.
fn poll_nested(sim: &Sim, pool: PoolKey) -> bool {
    let Some((task, outer)) = sim.world().begin_nested(pool) else { return false };
    poll::poll(sim, task);
    sim.world().end_step(outer.thread);
    let alive = cpu::try_catch_up().is_ok();
    sim.update(|world| world.end_nested(task, &outer));
    // Only the poll that was under way may end; the thread that drove it stops with its process.
    if !alive && !sim.world().is_polling(outer.thread) {
        sim.suspend(Then::Block);
    }
    true
}
