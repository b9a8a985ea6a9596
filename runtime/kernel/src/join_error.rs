//! Why a task gave no result.

use std::any::Any;
use std::fmt;
use std::sync::Mutex;

use crate::base::TaskId;
use crate::failure::panic_message;

type Payload = Box<dyn Any + Send>;

/// A task panicked, was aborted, or died with its host.
pub struct JoinError {
    id: TaskId,
    /// The mutex makes the error `Sync`, which a payload is not.
    panic: Option<Box<Mutex<Payload>>>,
}

impl JoinError {
    #[inline(always)]
    pub(crate) fn cancelled(id: TaskId) -> JoinError {
        JoinError { id, panic: None }
    }

    pub(crate) fn panicked(id: TaskId, payload: Payload) -> JoinError {
        JoinError { id, panic: Some(Box::new(Mutex::new(payload))) }
    }

    /// The task.
    pub fn id(&self) -> TaskId {
        self.id
    }

    /// Whether the task was aborted, or died with its host.
    pub fn is_cancelled(&self) -> bool {
        self.panic.is_none()
    }

    /// Whether the task panicked.
    pub fn is_panic(&self) -> bool {
        self.panic.is_some()
    }

    /// What the task panicked with, or the error back if it did not.
    pub fn try_into_panic(self) -> Result<Box<dyn Any + Send>, JoinError> {
        match self.panic {
            Some(payload) => Ok(payload.into_inner().expect("nothing panics while it is locked")),
            None => Err(self),
        }
    }

    /// What the task panicked with.
    ///
    /// # Panics
    /// If it was cancelled instead.
    #[track_caller]
    pub fn into_panic(self) -> Box<dyn Any + Send> {
        self.try_into_panic().expect("the task was cancelled and did not panic")
    }

    /// The text that the task panicked with, if it was text.
    pub fn panic_message(&self) -> Option<String> {
        let payload = self.panic.as_ref()?.lock().expect("nothing panics while it is locked");
        panic_message(&**payload).map(str::to_owned)
    }
}

impl fmt::Display for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.panic_message() {
            Some(message) => write!(f, "task {} panicked with message {message:?}", self.id),
            None if self.is_panic() => write!(f, "task {} panicked", self.id),
            None => write!(f, "task {} was cancelled", self.id),
        }
    }
}

impl fmt::Debug for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "JoinError({self})")
    }
}

impl std::error::Error for JoinError {}

impl From<JoinError> for std::io::Error {
    fn from(error: JoinError) -> std::io::Error {
        std::io::Error::other(error)
    }
}
