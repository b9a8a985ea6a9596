//! Named tasks, which tokio offers under `--cfg tokio_unstable`.

use std::collections::BTreeSet;
use std::io;
use std::sync::Mutex;

use sim_kernel::task::Spawn;

use super::local::spawn_local_as;
use super::{JoinHandle, LocalSet};
use crate::lock;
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
        runtime.check_running()?;
        Ok(runtime.spawn_blocking_as(self.task(), work))
    }

    #[track_caller]
    fn task(&self) -> Spawn {
        let task = Spawn::new();
        match self.name {
            Some(name) => task.name(intern(name)),
            None => task,
        }
    }
}

/// The kernel keeps names for ever, so each is copied only once.
fn intern(name: &str) -> &'static str {
    static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    // The set outlives the simulation, and is shared with those on other threads.
    sim_kernel::outside(|| {
        let mut names = lock(&NAMES);
        let name = names.get(name).copied().unwrap_or_else(|| name.to_owned().leak());
        names.insert(name);
        name
    })
}
