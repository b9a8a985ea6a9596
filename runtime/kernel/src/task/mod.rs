//! Tasks: futures that the kernel polls.
//!
//! When one is polled, and when its end can be seen, is decided in virtual time.

mod body;
mod error;
mod foreign;
mod join;
mod spawn;
mod state;
mod storage;

use std::fmt;
use std::num::NonZeroU64;
use std::task::Poll;

pub use body::set_poll_hook;
pub(crate) use body::{cut_short, poll};
pub use error::JoinError;
pub use foreign::ForeignPanic;
pub use join::{AbortHandle, JoinHandle};
pub(crate) use spawn::Place;
pub use spawn::{Spawn, spawn};
pub(crate) use state::{Roster, State, Task, TaskKey};

use crate::context::try_sim;
use crate::world::World;
use crate::{Cpu, cpu};

/// Numbers the tasks of a run from 1, in the order in which they were spawned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskId(NonZeroU64);

impl TaskId {
    /// The number.
    #[inline]
    pub fn get(self) -> u64 {
        self.0.get()
    }
}

impl World {
    #[inline]
    fn next_task_id(&mut self) -> TaskId {
        let id = TaskId(NonZeroU64::MIN.saturating_add(self.tasks_spawned));
        self.tasks_spawned += 1;
        id
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The task being polled. A spawned thread is a task too. Works anywhere.
pub fn current() -> Option<TaskId> {
    let mut world = try_sim()?.world();
    let key = world.running_thread()?.task?;
    Some(world.tasks.get(key)?.id)
}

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

/// Whether a measured poll elsewhere has stamped a wake of the caller for a time still to come.
/// What that poll wrote to memory is then visible too early, and a timeout must not trust it.
pub fn has_wake_ahead() -> bool {
    let Some(sim) = try_sim().filter(|sim| sim.cpu == Cpu::Measured) else { return false };
    cpu::uncharged(|| {
        let mut world = sim.world();
        let local = world.read_meter();
        let Some(thread) = world.running_thread() else { return false };
        let (of_thread, task) = (thread.wake_ahead, thread.task);
        of_thread > local
            || task.and_then(|key| world.tasks.get(key)).is_some_and(|task| task.wake_ahead > local)
    })
}
