//! References to a runtime.

use std::marker::PhantomData;
use std::num::NonZeroU64;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::{Arc, MutexGuard};
use std::task::{Poll, Waker};
use std::time::Instant;
use std::{fmt, io};

use sim_kernel::task::Spawn;
use sim_kernel::{Pool, ProcessId, Time, ambient, layer, process};

use super::blocking::{AtShutdown, BlockingPool};
use super::built::{Built, Scheduler};
use super::sleepers::Sleepers;
use super::{Rules, Run, RuntimeMetrics, current};
use crate::clock::Clock;
use crate::context::Region;
use crate::join::JoinHandle;
use crate::{misuse, park};

/// A reference to a runtime. What is spawned through it runs on that runtime's host.
#[derive(Clone)]
pub struct Handle(pub(super) Kind);

#[derive(Clone)]
pub(super) enum Kind {
    /// The runtime that a process has without building one.
    Host(ProcessId),
    Built(Arc<Built>),
}

impl Handle {
    /// The runtime that the caller is in. Panics if there is none.
    #[inline]
    #[track_caller]
    pub fn current() -> Self {
        let Some(runtime) = current::runtime() else { panic!("{}", misuse::NO_RUNTIME) };
        runtime
    }

    /// The runtime that the caller is in.
    pub fn try_current() -> Result<Self, TryCurrentError> {
        current::runtime().ok_or(TryCurrentError(()))
    }

    /// Makes this the current runtime until the guard is dropped.
    pub fn enter(&self) -> EnterGuard<'_> {
        self.join();
        current::with(|thread| {
            thread.depth.set(thread.depth.get() + 1);
            let previous = thread.entered.replace(Some(self.clone()));
            let _entry = Entry { previous, depth: thread.depth.get() };
            EnterGuard { _entry, _on_this_thread: PhantomData }
        })
    }

    /// Starts a task.
    #[track_caller]
    pub fn spawn<F>(&self, future: F) -> JoinHandle<F::Output>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        if const { is_large::<F>() } {
            self.spawn_as(Spawn::new(), Box::pin(future))
        } else {
            self.spawn_as(Spawn::new(), future)
        }
    }

    /// Runs `work` on a thread where it may block.
    #[track_caller]
    pub fn spawn_blocking<F, R>(&self, work: F) -> JoinHandle<R>
    where
        F: FnOnce() -> R + Send + 'static,
        R: Send + 'static,
    {
        self.spawn_blocking_as(Spawn::new(), AtShutdown::Cancel, work)
    }

    /// Blocks on `future`. This polls none of a current-thread runtime's tasks and timers.
    #[track_caller]
    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        current::as_async(self, Region::Async, || park::block_on(park::BLOCK_ON, future))
    }

    /// The flavor. A host's own runtime is multi-thread, whatever its number of cores.
    pub fn runtime_flavor(&self) -> RuntimeFlavor {
        match self.clock() {
            Some(_) => RuntimeFlavor::CurrentThread,
            None => RuntimeFlavor::MultiThread,
        }
    }

    /// Tells this runtime from the others in the simulation.
    pub fn id(&self) -> Id {
        match &self.0 {
            Kind::Host(process) => Id::of_host(*process),
            Kind::Built(built) => built.id,
        }
    }

    /// The name given to [`Builder::name`](super::Builder::name).
    pub fn name(&self) -> Option<&str> {
        self.built()?.settings.name.as_deref()
    }

    /// Counts of what the runtime does.
    pub fn metrics(&self) -> RuntimeMetrics {
        RuntimeMetrics(self.clone())
    }

    #[inline]
    pub(crate) fn of_host(process: ProcessId) -> Self {
        Self(Kind::Host(process))
    }

    #[inline]
    pub(crate) fn built(&self) -> Option<&Built> {
        match &self.0 {
            Kind::Host(_) => None,
            Kind::Built(built) => Some(built),
        }
    }

    /// The clock of a current-thread runtime.
    #[inline]
    pub(crate) fn clock(&self) -> Option<&Clock> {
        match &self.built()?.scheduler {
            Scheduler::CurrentThread(scheduler) => Some(&scheduler.clock),
            Scheduler::Workers(_) => None,
        }
    }

    /// That clock, while nobody is in the runtime's `block_on`.
    #[inline]
    pub(crate) fn undriven_clock(&self) -> Option<&Clock> {
        match &self.built()?.scheduler {
            Scheduler::CurrentThread(it) if !it.is_driven() => Some(&it.clock),
            _ => None,
        }
    }

    /// Those of a multi-thread runtime that the program built.
    #[inline]
    pub(crate) fn sleepers(&self) -> Option<&Sleepers> {
        match &self.built()?.scheduler {
            Scheduler::Workers(workers) => Some(&workers.sleepers),
            Scheduler::CurrentThread(_) => None,
        }
    }

    pub(crate) fn is_callers_own(&self) -> bool {
        current::with(|it| {
            it.worker.borrow().as_ref().is_some_and(|(own, _)| own.id() == self.id())
        })
    }

    #[inline]
    pub(crate) fn now(&self) -> Instant {
        self.clock().map_or_else(Instant::now, Clock::now)
    }

    /// Lets a real thread use a runtime that another one built outside any simulation.
    #[inline]
    pub(crate) fn join(&self) {
        if self.built().is_some_and(|built| built.rules == Rules::Ambient) {
            ambient::join();
        }
    }

    #[inline]
    pub(crate) fn is_shut_down(&self) -> bool {
        self.built().is_some_and(Built::is_shut_down)
    }

    #[inline]
    pub(crate) fn have_drivers_stopped(&self) -> bool {
        self.built().is_some_and(Built::have_drivers_stopped)
    }

    #[inline]
    pub(crate) fn check_running(&self) -> io::Result<()> {
        #[cold]
        fn shut_down() -> io::Error {
            io::Error::other(misuse::SHUT_DOWN)
        }
        if self.have_drivers_stopped() { Err(shut_down()) } else { Ok(()) }
    }

    #[inline]
    pub(crate) fn has_io(&self) -> bool {
        self.built().is_none_or(|built| built.settings.io)
    }

    #[track_caller]
    pub(crate) fn require_io(&self) {
        assert!(self.has_io(), "{}", misuse::IO_DISABLED);
    }

    #[inline]
    #[track_caller]
    pub(crate) fn require_time(&self) {
        assert!(self.built().is_none_or(|built| built.settings.time), "{}", misuse::TIME_DISABLED);
    }

    pub(super) fn process(&self) -> ProcessId {
        match &self.0 {
            Kind::Host(process) => *process,
            Kind::Built(built) => built.process,
        }
    }

    #[track_caller]
    pub(crate) fn spawn_as<F: Future + 'static>(
        &self,
        task: Spawn,
        future: F,
    ) -> JoinHandle<F::Output> {
        if cfg!(tokio_unstable)
            && let Some(hooks) = self.built().and_then(|built| built.settings.task_hooks.as_ref())
        {
            return hooks.spawn(self.place(task), future);
        }
        JoinHandle::new(self.place(task).spawn(future))
    }

    pub(crate) fn spawn_blocking_as<R: 'static>(
        &self,
        task: Spawn,
        at_shutdown: AtShutdown,
        work: impl FnOnce() -> R + 'static,
    ) -> JoinHandle<R> {
        self.join();
        BlockingPool::of(self).spawn(self, task, at_shutdown, work)
    }

    #[inline]
    pub(super) fn pool(&self) -> Pool {
        match &self.0 {
            Kind::Host(process) => Pool::of(*process, worker_stack_size),
            Kind::Built(built) => built.pool.clone(),
        }
    }

    /// Pending while a blocked worker keeps the runtime from seeing what `happened`.
    #[inline]
    pub(crate) fn poll_driver(&self, waker: &Waker, happened: Time) -> Poll<()> {
        self.pool().poll_driver(waker, happened)
    }

    #[inline]
    fn place(&self, task: Spawn) -> Spawn {
        self.join();
        match &self.0 {
            Kind::Host(_) => task.pool(&self.pool()),
            Kind::Built(built) => built.rules.apply(task.pool(&built.pool)),
        }
    }
}

/// What `std` gives a thread that asks for no size, as tokio's workers don't.
fn worker_stack_size() -> usize {
    std::env::var("RUST_MIN_STACK").ok().and_then(|size| size.parse().ok()).unwrap_or(2 << 20)
}

/// Unoptimised code copies what it passes on, so such a future goes on the heap at once.
pub(crate) const fn is_large<F>() -> bool {
    size_of::<F>() > 2048
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut handle = f.debug_struct("Handle");
        handle.field("id", &self.id()).field("flavor", &self.runtime_flavor()).finish()
    }
}

impl UnwindSafe for Handle {}
impl RefUnwindSafe for Handle {}

/// Keeps a runtime current. Guards must be dropped in the reverse order of their making.
#[derive(Debug)]
#[must_use = "the runtime is left as soon as the guard is dropped"]
pub struct EnterGuard<'a> {
    _entry: Entry,
    _on_this_thread: PhantomData<(&'a Handle, MutexGuard<'static, ()>)>,
}

/// The destructor is here and not on the guard, so that the guard may outlive its runtime.
#[derive(Debug)]
struct Entry {
    previous: Option<Handle>,
    depth: usize,
}

impl Drop for Entry {
    fn drop(&mut self) {
        current::with(|thread| {
            if thread.depth.get() == self.depth {
                thread.depth.set(self.depth - 1);
                thread.entered.replace(self.previous.take());
            } else {
                // A task of a process that died may be dropped on another thread than its own.
                let excused =
                    std::thread::panicking() || sim_kernel::inside() && process::is_dead();
                assert!(excused, "{}", misuse::GUARD_ORDER);
            }
        });
    }
}

/// The caller is in no runtime.
#[derive(Debug, thiserror::Error)]
#[error("{}", misuse::NO_RUNTIME)]
pub struct TryCurrentError(());

impl TryCurrentError {
    /// Always true.
    pub fn is_missing_context(&self) -> bool {
        true
    }

    /// Always false: the context outlives every other thread-local.
    pub fn is_thread_local_destroyed(&self) -> bool {
        false
    }
}

/// Who polls a runtime's tasks.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RuntimeFlavor {
    /// The thread that calls `block_on`.
    CurrentThread,
    /// Its workers.
    MultiThread,
}

/// Names a runtime or a `LocalSet`.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq)]
pub struct Id(NonZeroU64);

impl Id {
    pub(crate) fn next() -> Self {
        let taken = layer::with(|run: &Run| run.ids_taken.replace(run.ids_taken.get() + 1));
        Self(NonZeroU64::MIN.saturating_add(taken))
    }

    /// Far above those that are counted out.
    fn of_host(process: ProcessId) -> Self {
        let host = process.host.index() as u64 + 1;
        Self(NonZeroU64::MIN.saturating_add(host << 32 | u64::from(process.incarnation)))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
