//! The threads of a runtime, workers and blocking ones alike. They are std's, and so simulated.

use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use sim_kernel::{Time, thread};

use super::Handle;
use crate::lock;
use crate::park::Notify;

pub(super) type Callback = Arc<dyn Fn() + Send + Sync>;

pub(super) fn call(callback: &Option<Callback>) {
    callback.iter().for_each(|callback| callback());
}

#[derive(Clone)]
pub(super) struct ThreadSettings {
    pub(super) name: Arc<dyn Fn() -> String + Send + Sync>,
    pub(super) stack_size: Option<usize>,
    pub(super) on_start: Option<Callback>,
    pub(super) on_stop: Option<Callback>,
}

impl Default for ThreadSettings {
    fn default() -> Self {
        let name = Arc::new(|| "tokio-rt-worker".to_owned());
        Self { name, stack_size: None, on_start: None, on_stop: None }
    }
}

pub(super) struct Threads {
    settings: ThreadSettings,
    alive: AtomicUsize,
    one_ended: Notify,
}

impl Threads {
    pub(super) fn new(settings: ThreadSettings) -> Arc<Self> {
        Arc::new(Self { settings, alive: AtomicUsize::new(0), one_ended: Notify::default() })
    }

    /// Starts a thread that runs `body` with `runtime` entered.
    pub(super) fn start(
        self: &Arc<Self>,
        runtime: &Handle,
        body: impl FnOnce(&Handle) + Send + 'static,
    ) -> io::Result<()> {
        let mut builder = std::thread::Builder::new().name((self.settings.name)());
        if let Some(size) = self.settings.stack_size {
            builder = builder.stack_size(size);
        }
        self.alive.fetch_add(1, Relaxed);
        let alive = scopeguard::guard(Arc::clone(self), |threads| {
            threads.alive.fetch_sub(1, Relaxed);
            threads.one_ended.notify_one();
        });
        let runtime = runtime.clone();
        builder.spawn(move || {
            let threads = Arc::clone(&alive);
            // Before any thread-local is made, so that it comes after their destructors.
            thread::at_exit(move || drop(alive));
            let _entered = runtime.enter();
            call(&threads.settings.on_start);
            body(&runtime);
            call(&threads.settings.on_stop);
        })?;
        Ok(())
    }

    /// Blocks until every thread has ended, or until `deadline`.
    pub(super) fn join(&self, deadline: Option<Time>) {
        const WHAT: &str = "the threads of a runtime that is being dropped";
        while self.alive.load(Relaxed) > 0 && self.one_ended.wait(WHAT, deadline) {}
    }
}

/// Threads that wait for work.
#[derive(Default)]
pub(super) struct IdleThreads(Mutex<Vec<Arc<Notify>>>);

impl IdleThreads {
    /// Blocks until woken. False if `deadline` came first.
    pub(super) fn wait(&self, own: &Arc<Notify>, deadline: Option<Time>) -> bool {
        lock(&self.0).push(Arc::clone(own));
        if own.wait("work from its tokio runtime", deadline) {
            return true;
        }
        lock(&self.0).retain(|notify| !Arc::ptr_eq(notify, own));
        // A notification may have come between the deadline and this thread's turn.
        own.take_permit()
    }

    /// Wakes the thread that went idle last. False if there is none.
    pub(super) fn wake_one(&self) -> bool {
        let notify = lock(&self.0).pop();
        notify.inspect(|notify| notify.notify_one()).is_some()
    }

    pub(super) fn wake_all(&self) {
        while self.wake_one() {}
    }

    pub(super) fn len(&self) -> usize {
        lock(&self.0).len()
    }
}
