//! Waiting for a task, and aborting it.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use crate::base::ids::{SimId, TaskId, TaskKey};
use crate::context::{Sim, sim_if};
use crate::cpu;
use crate::poll::{Claim, JoinError};
use crate::state::inbox::{self, Message};
use crate::state::wake::Effect;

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
                if let Some(host) = world.tasks().get(key).map(|task| task.host) {
                    world.stamp(host, Effect::Abort(key));
                }
            });
        });
    }

    /// Whether the task has ended, by the virtual clock.
    pub fn is_finished(&self) -> bool {
        self.key.is_none_or(|key| match sim_if(self.sim) {
            Some(sim) => sim.world().tasks().get(key).is_none(),
            None => !inbox::is_open(self.sim),
        })
    }
}

/// Awaits the result of a task. Dropping it lets the task run on.
pub struct JoinHandle<T> {
    pub(super) task: AbortHandle,
    pub(super) claim: Option<Claim<T>>,
}

impl<T> Unpin for JoinHandle<T> {}
impl<T> UnwindSafe for JoinHandle<T> {}
impl<T> RefUnwindSafe for JoinHandle<T> {}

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
        self.task.is_finished() || (elsewhere && self.has_result())
    }

    fn has_result(&self) -> bool {
        self.claim.as_ref().is_some_and(Claim::has_result)
    }
}

impl AbortHandle {
    /// Whether the task's result was lost with its process, or `Pending` if it has not ended.
    fn poll_lost(&self, sim: &Sim, cx: &Context<'_>) -> Poll<bool> {
        let Some(key) = self.key else { return Poll::Ready(true) };
        if sim.world().tasks().get(key).is_none() {
            return Poll::Ready(sim.world().verdict.take_lost(self.id));
        }
        self.set_joiner(sim, Some(cx.waker().clone()));
        Poll::Pending
    }

    fn set_joiner(&self, sim: &Sim, mut joiner: Option<Waker>) {
        // The old waker is dropped after the borrow of the world has ended.
        let mut world = sim.world();
        if let Some(task) = self.key.and_then(|key| world.task_mut(key)) {
            std::mem::swap(&mut task.joiner, &mut joiner);
        }
    }
}

impl<T> Future for JoinHandle<T> {
    type Output = Result<T, JoinError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let collected = self.claim.is_none() && self.task.key.is_some();
        assert!(!collected, "JoinHandle polled after completion");
        let lost = match (sim_if(self.task.sim), &self.claim) {
            (Some(sim), _) => ready!(self.task.poll_lost(sim, cx)),
            (None, Some(claim)) => {
                claim.notify(cx.waker());
                if !claim.has_result() && inbox::is_open(self.task.sim) {
                    return Poll::Pending;
                }
                false
            }
            (None, None) => true,
        };
        Poll::Ready(match self.claim.take() {
            Some(claim) if claim.has_result() && !lost => claim.collect(),
            _ => Err(JoinError::cancelled(self.task.id)),
        })
    }
}

impl<T> Drop for JoinHandle<T> {
    #[inline]
    fn drop(&mut self) {
        if self.claim.is_some()
            && let Some(sim) = sim_if(self.task.sim)
        {
            self.task.set_joiner(sim, None);
        }
    }
}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinHandle").field("id", &self.task.id).finish()
    }
}
