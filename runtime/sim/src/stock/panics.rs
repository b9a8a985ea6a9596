//! Failing the run over a panic in a stock tokio task whose result nobody collects.
//!
//! tokio has no hook for that, but it does say which task's code is running. A panic that is
//! caught where the task is no longer current was caught by tokio. And tokio makes the task
//! current again to drop a result that was not collected.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use sim_kernel::task::ForeignPanic;
use sim_libc::unwinding::{Follower, Payload};

pub(super) fn recruit() -> Option<Box<dyn Follower>> {
    // Asking on a thread that has never used tokio would count as its first use.
    let task = super::thread_uses_tokio().then(current_task)??;
    Some(Box::new(TaskPanic { task, uncollected: None }))
}

struct TaskPanic {
    task: u64,
    uncollected: Option<ForeignPanic>,
}

impl Follower for TaskPanic {
    fn caught(&mut self, payload: &Payload) {
        if current_task() != Some(self.task) {
            self.uncollected = ForeignPanic::new(payload);
        }
    }

    fn ended(self: Box<Self>, is_dropped: bool) {
        let Some(panic) = self.uncollected else { return };
        let dropped_by_tokio =
            is_dropped && super::thread_uses_tokio() && current_task() == Some(self.task);
        if dropped_by_tokio { panic.abandon() } else { panic.collect() }
    }
}

/// Always `None` before tokio 1.41, whose `try_id` shadows ours.
fn current_task() -> Option<u64> {
    #[allow(dead_code)]
    fn try_id() -> Option<()> {
        None
    }
    {
        #[allow(unused_imports)]
        use tokio::task::*;
        try_id().map(|id| BuildHasherDefault::<DefaultHasher>::new().hash_one(id))
    }
}
