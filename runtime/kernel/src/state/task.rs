//! The life of a task.
//!
//! ```text
//! Waiting --wake--> Ready --start--> Running --catch up--> Waiting, Ready, or removed
//! ```
//!
//! A task stays `Running` until the world has caught up with its poll, so its clock never runs
//! backwards, and nobody sees it finish early. It is in a queue exactly when it is `Ready`.

use std::pin::Pin;
use std::ptr::NonNull;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use async_task::Runnable;

use super::sites::SiteIndex;
use super::tally::Backlog;
use crate::base::{OfTask, PoolKey, Slab, TaskId, ThreadKey};
use crate::join_error::JoinError;
use crate::prefetch::fetch;
use crate::{HostId, Time};

pub(crate) type Tasks = Slab<Task, OfTask>;

/// The higher goes first.
pub(crate) type Rank = u32;

/// How a task is treated.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Rules {
    /// A panic that nobody collects is ignored.
    pub(crate) lenient: bool,
    /// Only the thread that polled it first may poll it.
    pub(crate) pinned: bool,
    /// Its only poll is the body of a spawned thread.
    pub(crate) is_thread: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum State {
    Waiting,
    Ready,
    /// Woken, but only the worker that did so may poll it.
    InLifoSlot,
    Running {
        woken: bool,
    },
}

pub(crate) struct Task {
    pub(crate) id: TaskId,
    pub(crate) state: State,
    pub(crate) host: HostId,
    pub(crate) site: SiteIndex,
    /// In a run that ranks its tasks.
    pub(crate) rank: Rank,
    pub(crate) name: Option<Rc<str>>,
    /// The pool that polls it, or `None` if it has a thread to itself.
    pub(crate) pool: Option<PoolKey>,
    /// The thread that polled it last.
    pub(crate) thread: Option<ThreadKey>,
    pub(crate) rules: Rules,
    /// A worker has taken it for its LIFO slot.
    pub(crate) is_lifo: bool,
    /// Its next poll drops the future.
    pub(crate) aborted: bool,
    /// The future is gone, though the world may not have caught up with that.
    pub(crate) finished: bool,
    pub(crate) ready_at: Time,
    /// The latest time for which a wake has been stamped.
    pub(crate) wake_ahead: Time,
    /// Its polls come one after another, however many cores are free.
    pub(crate) backlog: Backlog,
    /// `None` while the task is being polled, and once it has finished.
    pub(crate) storage: Option<Storage>,
    pub(crate) joiner: Option<Waker>,
}

impl Task {
    /// Starts fetching the first `bytes` of its future into the processor's cache.
    #[inline(always)]
    pub(crate) fn prefetch(&self, bytes: usize) {
        match &self.storage {
            Some(Storage::New(runnable)) => fetch(runnable.metadata(), bytes),
            Some(Storage::Started(stage, _)) => fetch(stage.as_ptr(), bytes),
            None => {}
        }
    }
}

/// The kernel's hold on the one allocation of a task, which is `async-task`'s.
///
/// That crate's wakers merge wakes, and each of its polls takes three atomic exchanges. So it makes
/// only the first poll and the one that hands over the result. Those between go to the stage.
pub(crate) enum Storage {
    New(Runnable),
    /// The waker keeps the stage in place, and is woken when that has the result.
    Started(NonNull<dyn Stage>, Waker),
}

/// A future, and then its result. All that is compiled once for each type of future.
pub(crate) trait Stage {
    fn advance(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()>;
    /// Drops the future, or its output.
    fn fail(self: Pin<&mut Self>, error: JoinError);
}
