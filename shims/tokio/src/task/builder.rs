//! Named tasks, which tokio offers under `--cfg tokio_unstable`.

use std::io;

use sim_kernel::task::Spawn;

use super::local::spawn_local_as;
use super::{JoinHandle, LocalSet};
use crate::runtime::Handle;

/// Spawns a task with a name, which failure reports show.
#[derive(Debug, Default)]
pub struct Builder<'a> {
    name: Option<&'a str>,
}

impl<'a> Builder<'a> {
    /// No name yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the task.
    pub fn name(&self, name: &'a str) -> Self {
        Self { name: Some(name) }
    }

    /// Starts it on the current runtime.
    #[track_caller]
    pub fn spawn<F>(self, future: F) -> io::Result<JoinHandle<F::Output>>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        self.spawn_on(future, &Handle::current())
    }

    /// Starts it on `runtime`.
    #[track_caller]
    pub fn spawn_on<F>(self, future: F, runtime: &Handle) -> io::Result<JoinHandle<F::Output>>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        Ok(runtime.spawn_as(self.task(), future))
    }

    /// Starts it on the current `LocalSet` or `LocalRuntime`.
    #[track_caller]
    pub fn spawn_local<F>(self, future: F) -> io::Result<JoinHandle<F::Output>>
    where
        F: Future + 'static,
        F::Output: 'static,
    {
        Ok(spawn_local_as(self.task(), future))
    }

    /// Starts it on `set`.
    #[track_caller]
    pub fn spawn_local_on<F>(self, future: F, set: &LocalSet) -> io::Result<JoinHandle<F::Output>>
    where
        F: Future + 'static,
        F::Output: 'static,
    {
        Ok(set.0.spawn(self.task(), future))
    }

    /// Runs `work` on a thread of the current runtime.
    #[track_caller]
    pub fn spawn_blocking<F, R>(self, work: F) -> io::Result<JoinHandle<R>>
    where
        F: FnOnce() -> R + Send + 'static,
        R: Send + 'static,
    {
        self.spawn_blocking_on(work, &Handle::current())
    }

    /// Runs `work` on a thread of `runtime`.
    #[track_caller]
    pub fn spawn_blocking_on<F, R>(self, work: F, runtime: &Handle) -> io::Result<JoinHandle<R>>
    where
        F: FnOnce() -> R + Send + 'static,
        R: Send + 'static,
    {
        if runtime.is_shut_down() {
            return Err(io::Error::other(crate::misuse::SHUT_DOWN));
        }
        Ok(runtime.spawn_blocking_as(self.task(), crate::runtime::AtShutdown::Cancel, work))
    }

    #[track_caller]
    fn task(&self) -> Spawn {
        self.name.into_iter().fold(Spawn::new(), Spawn::name)
    }
}
