//! The two ways in which a poll that blocks holds up others on tokio's multi-thread runtime.
//!
//! The task that a poll has woken last is in its worker's LIFO slot, where no other can steal it.
//! And timers and sockets are only heard of while an idle worker runs the driver. One that is woken
//! by the driver polls the task itself, and the others go on sleeping.

use super::World;
use crate::Time;
use crate::base::{PoolKey, TaskKey, ThreadKey};
use crate::state::cores::TICK_NANOS;
use crate::state::task::State;
use crate::state::thread::Driver;
use crate::state::{Effect, Target};

impl World {
    /// The running poll is about to wake `target`.
    #[inline]
    pub(crate) fn will_wake(&mut self, target: Target) {
        if let Some(task) = self.tasks.unpack(target.packed_key()).filter(|_| !target.is_thread()) {
            self.fill_lifo_slot(task);
        }
    }

    /// The running poll is about to wake or start a task.
    #[inline]
    pub(crate) fn fill_lifo_slot(&mut self, key: TaskKey) {
        let (Some(thread), task) = (self.running, &mut self.tasks[key]) else { return };
        let thread = &mut self.threads[thread];
        let pool = thread.works_for.filter(|_| task.pool == thread.works_for);
        let runtime = pool.and_then(|pool| self.pools.get(pool)?.runtime.as_ref());
        // With one worker the slot changes only the order, which is the seed's to choose.
        if runtime.is_some_and(|it| it.workers.have_lifo_slots && it.workers.count > 1)
            && task.state == State::Waiting
            && !std::mem::replace(&mut task.is_lifo, true)
            && let Some(displaced) = thread.lifo.replace(key)
        {
            let host = task.host;
            self.stamp(host, Effect::Displace(displaced));
        }
    }

    pub(super) fn leave_lifo_slot(&mut self, key: TaskKey) {
        let Some(task) = self.tasks.get_mut(key) else { return };
        task.is_lifo = false;
        if task.state == State::InLifoSlot {
            task.state = State::Waiting;
            self.wake_task(key);
        }
    }

    pub(super) fn note_blocking(&mut self, key: ThreadKey) {
        let thread = &self.threads[key];
        let pool = thread.works_for.and_then(|pool| self.pools.get_mut(pool));
        if let Some(runtime) = pool.and_then(|pool| pool.runtime.as_mut())
            && !runtime.blocked.contains(&key)
        {
            runtime.has_lost_driver |= runtime.can_lose_driver && thread.driver == Driver::Event;
            runtime.blocked.push(key);
            runtime.blocked_at = self.local;
        }
    }

    /// Whether the driver of `pool` has seen an event that the running poll waited for.
    #[inline]
    pub(crate) fn is_reported(&mut self, pool: PoolKey, happened: Time) -> bool {
        let runtime = self.pools.get(pool).and_then(|pool| pool.runtime.as_ref());
        let is_missed = runtime
            .is_some_and(|it| it.is_undriven() && happened.nanos_since(it.blocked_at) > TICK_NANOS);
        let is_fresh = self.local.nanos_since(happened) < TICK_NANOS;
        if let Some(thread) =
            self.running_thread().filter(|it| it.works_for == Some(pool) && is_fresh)
        {
            thread.driver = if is_missed { Driver::Missed } else { Driver::Event };
        }
        !is_missed
    }

    /// The thread's poll is over, or it has let another worker take its place.
    #[inline(always)]
    pub(super) fn leave_runtime(&mut self, key: ThreadKey) {
        let thread = &mut self.threads[key];
        let pool = thread.works_for.take().and_then(|pool| self.pools.get_mut(pool));
        let Some(runtime) = pool.and_then(|pool| pool.runtime.as_mut()) else { return };
        let (lifo, driver) = (thread.lifo.take(), std::mem::take(&mut thread.driver));
        // This worker now runs the driver, unless only a missed event has woken it.
        if !runtime.blocked.is_empty()
            && (driver != Driver::Missed || runtime.blocked.contains(&key))
        {
            runtime.blocked.retain(|&other| other != key);
            runtime.has_lost_driver = false;
            self.to_wake.extend(runtime.waiting.drain(..));
        }
        if let Some(task) = lifo {
            self.leave_lifo_slot(task);
        }
    }
}
