//! Waiting for a task, and aborting it.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use super::body::Output;
use super::{JoinError, TaskId, TaskKey};
use crate::context::sim_if;
use crate::cpu;
use crate::inbox::{self, Message, SimId};
use crate::waker::Effect;

/// Aborts a task without waiting for it. Works anywhere.
#[derive(Clone, Debug)]
pub struct AbortHandle {
    pub(super) sim: SimId,
    /// `None` if the task never had a process to run in.
    pub(super) key: Option<TaskKey>,
    pub(super) id: TaskId,
}

impl AbortHandle {
    /// The task.
    #[inline]
    pub fn id(&self) -> TaskId {
        self.id
    }

    /// Drops the task's future in place of its next poll.
    pub fn abort(&self) {
        let Some(key) = self.key else { return };
        let Some(sim) = sim_if(self.sim) else {
            return inbox::post(|id| id == self.sim, Message::Abort(key));
        };
        cpu::uncharged(|| {
            sim.update(|world| {
                if let Some(task) = world.tasks.get(key) {
                    world.stamp(task.host, Effect::Abort(key));
                }
            });
        });
    }

    /// Whether the task has ended, by the virtual clock.
    pub fn is_finished(&self) -> bool {
        self.key.is_none_or(|key| match sim_if(self.sim) {
            Some(sim) => sim.world().tasks.get(key).is_none(),
            None => !inbox::is_open(self.sim),
        })
    }
}

/// Awaits the result of a task. Dropping it lets the task run on.
pub struct JoinHandle<T> {
    pub(super) task: AbortHandle,
    pub(super) storage: Option<async_task::Task<Output<T>>>,
}

impl<T> JoinHandle<T> {
    /// The task.
    #[inline]
    pub fn id(&self) -> TaskId {
        self.task.id
    }

    /// Drops the task's future in place of its next poll.
    pub fn abort(&self) {
        self.task.abort();
    }

    /// A handle that can only abort.
    #[inline]
    pub fn abort_handle(&self) -> AbortHandle {
        self.task.clone()
    }

    /// Whether the task has ended, by the virtual clock.
    pub fn is_finished(&self) -> bool {
        let elsewhere = sim_if(self.task.sim).is_none();
        self.task.is_finished() || (elsewhere && self.has_output())
    }

    fn has_output(&self) -> bool {
        self.storage.as_ref().is_some_and(async_task::Task::is_finished)
    }

    /// Whether the task ended without a result, or `Pending` if it has not ended.
    fn poll_lost(&self, cx: &Context<'_>) -> Poll<bool> {
        let Some(key) = self.task.key else { return Poll::Ready(true) };
        // A real thread has no virtual clock to go by, and simply waits for the output.
        let Some(sim) = sim_if(self.task.sim) else {
            return Poll::Ready(!self.has_output() && !inbox::is_open(self.task.sim));
        };
        let mut joiner = Some(cx.waker().clone());
        let mut world = sim.world();
        match world.tasks.get_mut(key) {
            Some(task) => {
                std::mem::swap(&mut task.joiner, &mut joiner);
                Poll::Pending
            }
            None => Poll::Ready(!self.has_output() || world.verdict.take_lost(self.task.id)),
        }
    }
}

impl<T> Future for JoinHandle<T> {
    type Output = Result<T, JoinError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let collected = self.storage.is_none() && self.task.key.is_some();
        assert!(!collected, "JoinHandle polled after completion");
        let lost = std::task::ready!(self.poll_lost(cx));
        let Some(storage) = self.storage.as_mut().filter(|_| !lost) else {
            self.detach();
            return Poll::Ready(Err(JoinError::cancelled(self.task.id)));
        };
        let output = std::task::ready!(Pin::new(storage).poll(cx));
        self.detach();
        Poll::Ready(output.collect())
    }
}

impl<T> JoinHandle<T> {
    #[inline]
    fn detach(&mut self) {
        if let Some(storage) = self.storage.take() {
            storage.detach();
        }
    }
}

impl<T> Drop for JoinHandle<T> {
    #[inline]
    fn drop(&mut self) {
        if self.storage.is_some()
            && let (Some(key), Some(sim)) = (self.task.key, sim_if(self.task.sim))
        {
            let joiner = sim.world().tasks.get_mut(key).and_then(|task| task.joiner.take());
            drop(joiner);
        }
        self.detach();
    }
}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinHandle").field("id", &self.task.id).finish()
    }
}
