//! Waiting for a task, and aborting it.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use crate::base::{SimId, TaskId, TaskKey};
use crate::context::{Sim, sim_if, try_sim};
use crate::cpu;
use crate::join_error::JoinError;
use crate::poll::Output;
use crate::state::Effect;
use crate::state::inbox::{self, Message};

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
    #[inline(always)]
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
    pub(super) storage: Option<async_task::Task<Output<T>>>,
}

impl<T> Unpin for JoinHandle<T> {}
impl<T> UnwindSafe for JoinHandle<T> {}
impl<T> RefUnwindSafe for JoinHandle<T> {}

impl<T> JoinHandle<T> {
    pub(crate) fn key(&self) -> Option<TaskKey> {
        self.task.key
    }

    /// The task.
    #[inline(always)]
    pub fn id(&self) -> TaskId {
        self.task.id
    }

    /// Drops the task's future in place of its next poll.
    pub fn abort(&self) {
        self.task.abort();
    }

    /// A handle that can only abort.
    #[inline(always)]
    pub fn abort_handle(&self) -> AbortHandle {
        self.task.clone()
    }

    /// Whether the task has ended, by the virtual clock.
    pub fn is_finished(&self) -> bool {
        let elsewhere = sim_if(self.task.sim).is_none();
        self.task.is_finished()
            || (elsewhere && self.storage.as_ref().is_some_and(|task| task.is_finished()))
    }
}

impl AbortHandle {
    /// Whether the task's result was lost with its process, or `Pending` if it has not ended.
    fn poll_lost(&self, sim: &Sim, cx: &Context<'_>) -> Poll<bool> {
        let Some(key) = self.key else { return Poll::Ready(true) };
        if sim.world().tasks().get(key).is_none() {
            return Poll::Ready(sim.world().verdict.lost.remove(&self.id));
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
        let collected = self.storage.is_none() && self.task.key.is_some();
        assert!(!collected, "JoinHandle polled after completion");
        let _restart = try_sim().and_then(Sim::pause_stopwatch);
        let JoinHandle { task, storage } = &mut *self;
        let output = match (sim_if(task.sim), storage.as_mut()) {
            (_, None) => None,
            (Some(sim), Some(storage)) => {
                if ready!(task.poll_lost(sim, cx)) {
                    None
                } else {
                    match Pin::new(storage).poll(&mut Context::from_waker(Waker::noop())) {
                        Poll::Ready(output) => Some(output),
                        Poll::Pending => None,
                    }
                }
            }
            // A real thread has no virtual clock to go by.
            (None, Some(storage)) => match Pin::new(storage).poll(cx) {
                Poll::Ready(output) => Some(output),
                Poll::Pending if inbox::is_open(task.sim) => return Poll::Pending,
                Poll::Pending => None,
            },
        };
        storage.take().into_iter().for_each(async_task::Task::detach);
        Poll::Ready(output.map_or(Err(JoinError::cancelled(task.id)), Output::collect))
    }
}

impl<T> Drop for JoinHandle<T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(storage) = self.storage.take() {
            sim_if(self.task.sim).inspect(|sim| self.task.set_joiner(sim, None));
            cpu::uncharged(|| storage.detach());
        }
    }
}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinHandle").field("id", &self.task.id).finish()
    }
}
