//! With many tasks or hosts, waiting for memory is what a wake costs most. These are only hints.

use super::World;
use crate::prefetch::fetch;
use crate::state::{Action, Task};

/// Fewer hosts than this stay in the cache.
const MANY_HOSTS: usize = 128;

impl World {
    #[inline(always)]
    fn has_many_hosts(&self) -> bool {
        self.hosts.len() >= MANY_HOSTS
    }

    /// For the events that come next.
    #[inline(always)]
    pub(super) fn prefetch_events(&self) {
        if !self.events.is_large() {
            return;
        }
        if self.has_many_hosts() { self.prefetch_deeply() } else { self.prefetch_event(0) }
    }

    #[inline(always)]
    fn prefetch_event(&self, ahead: usize) {
        match self.events.peek(ahead) {
            Some(Action::Wake(waker)) => self.tasks.prefetch(waker.data().addr() as u64),
            Some(Action::Event(event)) => fetch(&**event, 128),
            _ => {}
        }
    }

    /// Each event is seen twice: a task has to be there before it can say where the rest is.
    #[inline(never)]
    fn prefetch_deeply(&self) {
        self.prefetch_event(2);
        if let Some(Action::Wake(waker)) = self.events.peek(0)
            && let Some(task) = self.tasks.unpack(waker.data().addr() as u64)
        {
            self.prefetch_place(&self.tasks[task]);
        }
    }

    /// For a task that has been woken.
    #[inline(always)]
    pub(super) fn prefetch_task(&self, task: &Task) {
        if self.has_many_hosts() { self.prefetch_place(task) } else { task.prefetch(256) }
    }

    #[inline(never)]
    fn prefetch_place(&self, task: &Task) {
        fetch(&self.hosts[task.host], size_of_val(&self.hosts[task.host]));
        task.pool.inspect(|pool| self.pools.prefetch(pool.pack()));
        task.thread.inspect(|thread| self.threads.prefetch(thread.pack()));
        task.prefetch(512);
    }
}
