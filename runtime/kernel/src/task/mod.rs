//! Tasks: futures that the kernel polls.
//!
//! When one is polled, and when its end can be seen, is decided in virtual time.

mod foreign;
mod join;
mod spawn;

use std::task::Poll;

pub use foreign::ForeignPanic;
pub use join::{AbortHandle, JoinHandle};
pub use spawn::{Spawn, spawn};

pub use crate::base::ids::TaskId;
use crate::context::try_sim;
use crate::cpu;
pub use crate::join_error::JoinError;
pub use crate::poll::{current, set_poll_hook};

/// Ends the poll, and leaves the task ready.
pub async fn yield_now() {
    let mut yielded = false;
    std::future::poll_fn(|cx| {
        if std::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// Whether a long poll elsewhere has stamped a wake of the caller for a time still to come.
/// What that poll wrote to memory is then visible too early, and a timeout must not trust it.
pub fn has_wake_ahead() -> bool {
    let Some(sim) = try_sim().filter(|sim| sim.cpu == crate::Cpu::Measured) else { return false };
    cpu::uncharged(|| {
        let mut world = sim.world();
        let local = world.read_meter();
        let Some(thread) = world.running_thread() else { return false };
        let (of_thread, task) = (thread.wake_ahead, thread.task);
        of_thread > local
            || task
                .and_then(|key| world.tasks().get(key))
                .is_some_and(|task| task.wake_ahead > local)
    })
}
