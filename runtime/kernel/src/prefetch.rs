//! Fetching into the processor's cache what is about to be needed.
//!
//! With many tasks or hosts, waiting for memory is what a wake costs most. All of this is only
//! hints, so a wrong guess does no harm.

use crate::event::Action;
use crate::task::Task;
use crate::world::World;

/// Fewer hosts than this stay in the cache.
const MANY_HOSTS: usize = 128;

/// Starts fetching `bytes` from `start` on.
#[inline(always)]
pub(crate) fn fetch<T: ?Sized>(start: *const T, bytes: usize) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..bytes + 56).step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every x86-64 processor has the instruction, and it takes any address.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(start.cast::<i8>().wrapping_add(offset)) };
    }
    let _ = (start, bytes);
}

impl World {
    #[inline(always)]
    fn has_many_hosts(&self) -> bool {
        self.hosts.len() >= MANY_HOSTS
    }

    /// For the events that come next.
    #[inline(always)]
    pub(crate) fn prefetch_events(&self) {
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
    pub(crate) fn prefetch_task(&self, task: &Task) {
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
