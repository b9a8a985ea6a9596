//! The kernel's handles to tasks, with tokio's signatures, auto traits and budget.

use std::any::Any;
use std::marker::PhantomData;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::sync::Mutex;
use std::task::{Context, Poll, Waker};
use std::{fmt, io};

use sim_kernel::task as kernel;
pub use sim_kernel::task::{AbortHandle, TaskId as Id};

use crate::coop;

/// Gives a task's result when awaited. Dropping it lets the task go on.
pub struct JoinHandle<T>(kernel::JoinHandle<T>, SyncIfSend<T>);

type SyncIfSend<T> = PhantomData<Mutex<T>>;

impl<T> JoinHandle<T> {
    pub(crate) fn new(task: kernel::JoinHandle<T>) -> Self {
        Self(task, PhantomData)
    }

    /// Has the task dropped instead of polled again.
    pub fn abort(&self) {
        self.0.abort();
    }

    /// Whether the task has ended, in whatever way.
    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }

    /// A handle that can abort the task but not await it.
    #[must_use = "the task is only aborted by a call of `abort`"]
    pub fn abort_handle(&self) -> AbortHandle {
        self.0.abort_handle()
    }

    /// The task's id.
    pub fn id(&self) -> Id {
        self.0.id()
    }

    /// For `JoinSet`, on a task just spawned: wakes `waker` when it ends, leaving the result here.
    #[doc(hidden)]
    pub fn set_join_waker(&mut self, waker: &Waker) {
        if self.is_finished() {
            return waker.wake_by_ref();
        }
        let result = Pin::new(&mut self.0).poll(&mut Context::from_waker(waker));
        assert!(result.is_pending(), "a task that has not finished has no result");
    }
}

impl<T> Future for JoinHandle<T> {
    type Output = Result<T, JoinError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        coop::charge(cx, |cx| Pin::new(&mut self.0).poll(cx)).map_err(JoinError)
    }
}

impl<T: fmt::Debug> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinHandle").field("id", &self.id()).finish()
    }
}

impl<T> Unpin for JoinHandle<T> {}
impl<T> UnwindSafe for JoinHandle<T> {}
impl<T> RefUnwindSafe for JoinHandle<T> {}

/// A task panicked, or was cancelled: aborted, or dropped with its runtime or its host.
#[derive(thiserror::Error)]
#[error("{0}")]
pub struct JoinError(kernel::JoinError);

impl JoinError {
    /// Whether the task was cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }

    /// Whether the task panicked.
    pub fn is_panic(&self) -> bool {
        self.0.is_panic()
    }

    /// What the task panicked with. Panics if it was cancelled.
    #[track_caller]
    pub fn into_panic(self) -> Box<dyn Any + Send + 'static> {
        self.try_into_panic().expect("`JoinError` reason is not a panic.")
    }

    /// What the task panicked with, unless it was cancelled.
    pub fn try_into_panic(self) -> Result<Box<dyn Any + Send + 'static>, Self> {
        self.0.try_into_panic().map_err(Self)
    }

    /// The task's id.
    pub fn id(&self) -> Id {
        self.0.id()
    }
}

impl fmt::Debug for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.panic_message() {
            Some(message) => write!(f, "JoinError::Panic({:?}, {message:?}, ...)", self.id()),
            None if self.is_panic() => write!(f, "JoinError::Panic({:?}, ...)", self.id()),
            None => write!(f, "JoinError::Cancelled({:?})", self.id()),
        }
    }
}

impl From<JoinError> for io::Error {
    fn from(error: JoinError) -> Self {
        Self::other(if error.is_panic() { "task panicked" } else { "task was cancelled" })
    }
}
