//! Failing the run over a panic in a stock tokio task whose result nobody collects.
//!
//! tokio has no hook for that, but it does say which task's code is running. A panic that is
//! caught where the task is no longer current was caught by tokio. And tokio makes the task
//! current again to drop a result that was not collected.

use sim_kernel::task::ForeignPanic;
use sim_libc::unwinding::{Follower, Payload};

use super::current_task;

pub(super) fn recruit() -> Option<Box<dyn Follower>> {
    let task = current_task()?;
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
        let dropped_by_tokio = is_dropped && current_task() == Some(self.task);
        if dropped_by_tokio { panic.abandon() } else { panic.collect() }
    }
}
