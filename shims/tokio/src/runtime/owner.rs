//! The owners of runtimes: dropping one shuts its runtime down.

use std::io;
use std::marker::PhantomData;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::pin;
use std::time::Duration;

use sim_kernel::task::Spawn;
use sim_kernel::{clock, process};

use super::built::Scheduler;
use super::{Builder, EnterGuard, Handle, LocalOptions, RuntimeMetrics, current};
use crate::context::{self, Region};
use crate::join::JoinHandle;
use crate::misuse;

/// A runtime that the program built. It belongs to the host that did, and dies with it.
#[derive(Debug)]
pub struct Runtime(pub(super) Handle);

/// What both kinds of owner offer.
macro_rules! common_methods {
    () => {
        /// Runs `work` on a thread where it may block.
        #[track_caller]
        pub fn spawn_blocking<F, R>(&self, work: F) -> JoinHandle<R>
        where
            F: FnOnce() -> R + Send + 'static,
            R: Send + 'static,
        {
            self.handle().spawn_blocking(work)
        }

        /// Makes this the current runtime until the guard is dropped.
        pub fn enter(&self) -> EnterGuard<'_> {
            self.handle().enter()
        }

        /// Shuts down, waiting no longer than `duration` for blocking work.
        pub fn shutdown_timeout(self, duration: Duration) {
            shut_down(self.handle(), Some(duration));
        }

        /// Shuts down without waiting for blocking work.
        pub fn shutdown_background(self) {
            shut_down(self.handle(), Some(Duration::ZERO));
        }

        /// Counts of what the runtime does.
        pub fn metrics(&self) -> RuntimeMetrics {
            self.handle().metrics()
        }
    };
}

impl Runtime {
    common_methods!();

    /// A multi-thread runtime with everything enabled.
    pub fn new() -> io::Result<Self> {
        Builder::new_multi_thread().enable_all().build()
    }

    /// A reference that does not keep it running.
    pub fn handle(&self) -> &Handle {
        &self.0
    }

    /// Starts a task.
    #[track_caller]
    pub fn spawn<F>(&self, future: F) -> JoinHandle<F::Output>
    where
        F: Future + Send + 'static,
        F::Output: Send + 'static,
    {
        self.0.spawn(future)
    }

    /// Blocks on `future`, meanwhile driving the runtime if it is of the current-thread flavor.
    #[track_caller]
    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        // On the heap, since unoptimised code copies what it passes on and futures can be huge.
        let future = Box::pin(future);
        let Some(Scheduler::CurrentThread(scheduler)) =
            self.0.built().map(|built| &built.scheduler)
        else {
            return self.0.block_on(future);
        };
        let mut output = None;
        current::as_async(&self.0, Region::Exclusive, || {
            scheduler.block_on(&self.0, pin!(async { output = Some(future.await) }));
        });
        output.expect("the future has completed")
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        shut_down(&self.0, None);
    }
}

fn shut_down(runtime: &Handle, patience: Option<Duration>) {
    runtime.join();
    // When its simulation or its process has ended, so have its tasks and threads.
    let is_alive = sim_kernel::inside() && process::is_alive(runtime.process());
    let Some(built) = runtime.built().filter(|_| is_alive) else { return };
    let entered = runtime.enter();
    // With a timeout, tokio waits for the blocking jobs first. The owner's destructor follows.
    if patience.is_none() {
        built.drop_tasks();
    }
    let was_running = built.shut_down();
    drop(entered);
    if !was_running || patience == Some(Duration::ZERO) || process::is_dead() {
        return;
    }
    if context::may_block() {
        built.threads.join(patience.map(|patience| clock::now() + patience));
    } else if !std::thread::panicking() {
        std::panic::panic_any(misuse::DROP_IN_TASK);
    }
}

/// A current-thread runtime that stays on its thread, so that its tasks need not be `Send`.
#[derive(Debug)]
pub struct LocalRuntime(pub(super) Runtime, pub(super) PhantomData<*mut ()>);

impl LocalRuntime {
    common_methods!();

    /// One with everything enabled.
    pub fn new() -> io::Result<Self> {
        Builder::new_current_thread().enable_all().build_local(LocalOptions::default())
    }

    /// A reference that does not keep it running.
    pub fn handle(&self) -> &Handle {
        self.0.handle()
    }

    /// Starts a task.
    #[track_caller]
    pub fn spawn_local<F>(&self, future: F) -> JoinHandle<F::Output>
    where
        F: Future + 'static,
        F::Output: 'static,
    {
        self.handle().spawn_as(Spawn::new(), future)
    }

    /// Drives the runtime until `future` completes.
    #[track_caller]
    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        self.0.block_on(future)
    }
}

impl UnwindSafe for LocalRuntime {}
impl RefUnwindSafe for LocalRuntime {}
