//! Configuring a runtime.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fmt, io};

use sim_kernel::{ambient, host};

use super::blocking::{KEEP_ALIVE, THREAD_LIMIT};
use super::built::Built;
use super::threads::{Callback, ThreadSettings};
use super::{LocalRuntime, Runtime, RuntimeFlavor, TaskHooks, TaskMeta, UnhandledPanic, workers};
use crate::misuse;

#[derive(Clone)]
pub(super) struct Settings {
    pub(super) name: Option<String>,
    pub(super) io: bool,
    pub(super) time: bool,
    pub(super) start_paused: bool,
    pub(super) has_lifo_slots: bool,
    pub(super) event_interval: u32,
    pub(super) blocking_threads: usize,
    pub(super) keep_alive: Duration,
    pub(super) threads: ThreadSettings,
    pub(super) on_park: Option<Callback>,
    pub(super) on_unpark: Option<Callback>,
    pub(super) task_hooks: Option<TaskHooks>,
}

/// Configures a runtime. Settings that only tune tokio's queues and drivers are checked and have no
/// further effect.
pub struct Builder {
    flavor: RuntimeFlavor,
    worker_threads: Option<usize>,
    settings: Settings,
}

impl Builder {
    /// A runtime that is driven by whoever calls `block_on`.
    pub fn new_current_thread() -> Self {
        Self::new(RuntimeFlavor::CurrentThread)
    }

    /// A runtime with worker threads.
    pub fn new_multi_thread() -> Self {
        Self::new(RuntimeFlavor::MultiThread)
    }

    fn new(flavor: RuntimeFlavor) -> Self {
        let settings = Settings {
            name: None,
            io: false,
            time: false,
            start_paused: false,
            has_lifo_slots: true,
            event_interval: 61,
            blocking_threads: THREAD_LIMIT,
            keep_alive: KEEP_ALIVE,
            threads: ThreadSettings::default(),
            on_park: None,
            on_unpark: None,
            task_hooks: None,
        };
        Self { flavor, worker_threads: None, settings }
    }

    /// Builds the runtime on the caller's host. A caller in no simulation joins the ambient one.
    pub fn build(&mut self) -> io::Result<Runtime> {
        if self.flavor == RuntimeFlavor::CurrentThread {
            return Ok(Runtime(Built::create(self.settings(), None, None)));
        }
        assert!(!self.settings.start_paused, "{}", misuse::PAUSE_FLAVOR);
        ambient::join();
        let count = self.worker_threads.unwrap_or_else(default_worker_threads);
        let runtime = Runtime(Built::create(self.settings(), Some(count), None));
        (0..count).try_for_each(|index| workers::start(&runtime.0, index))?;
        Ok(runtime)
    }

    /// Builds a current-thread runtime that stays on this thread.
    pub fn build_local(&mut self, _options: LocalOptions) -> io::Result<LocalRuntime> {
        let supported = self.flavor == RuntimeFlavor::CurrentThread;
        assert!(supported, "multi_thread is not supported for LocalRuntime");
        let handle = Built::create(self.settings(), None, Some(std::thread::current().id()));
        Ok(LocalRuntime(Runtime(handle), PhantomData))
    }

    fn settings(&self) -> Settings {
        let task_hooks = self.settings.task_hooks.as_ref().map(TaskHooks::renewed);
        Settings { task_hooks, ..self.settings.clone() }
    }

    fn set(&mut self, change: impl FnOnce(&mut Settings)) -> &mut Self {
        change(&mut self.settings);
        self
    }

    /// Allows sockets, signals and timers.
    pub fn enable_all(&mut self) -> &mut Self {
        self.enable_io().enable_time()
    }

    /// Allows sockets and signals.
    pub fn enable_io(&mut self) -> &mut Self {
        self.set(|settings| settings.io = true)
    }

    /// Allows timers.
    pub fn enable_time(&mut self) -> &mut Self {
        self.set(|settings| settings.time = true)
    }

    /// Whether the clock starts paused. Only a current-thread runtime's can.
    pub fn start_paused(&mut self, start_paused: bool) -> &mut Self {
        self.set(|settings| settings.start_paused = start_paused)
    }

    /// Names the runtime.
    #[track_caller]
    pub fn name(&mut self, name: impl Into<String>) -> &mut Self {
        let name = name.into();
        assert!(!name.trim().is_empty(), "runtime name shouldn't be empty");
        self.set(|settings| settings.name = Some(name))
    }

    /// How many workers: by default `TOKIO_WORKER_THREADS`, or else one for each core of the host.
    #[track_caller]
    pub fn worker_threads(&mut self, count: usize) -> &mut Self {
        assert!(count > 0, "Worker threads cannot be set to 0");
        self.worker_threads = Some(count);
        self
    }

    /// How many blocking jobs may run at once.
    #[track_caller]
    pub fn max_blocking_threads(&mut self, count: usize) -> &mut Self {
        assert!(count > 0, "Max blocking threads cannot be set to 0");
        self.set(|settings| settings.blocking_threads = count)
    }

    /// How long a thread waits for another blocking job.
    pub fn thread_keep_alive(&mut self, duration: Duration) -> &mut Self {
        self.set(|settings| settings.keep_alive = duration)
    }

    /// Names the threads.
    pub fn thread_name(&mut self, name: impl Into<String>) -> &mut Self {
        let name = name.into();
        self.thread_name_fn(move || name.clone())
    }

    /// Names each thread.
    pub fn thread_name_fn<F: Fn() -> String + Send + Sync + 'static>(&mut self, f: F) -> &mut Self {
        self.set(|settings| settings.threads.name = Arc::new(f))
    }

    /// The size of the threads' stacks, in bytes.
    pub fn thread_stack_size(&mut self, bytes: usize) -> &mut Self {
        self.set(|settings| settings.threads.stack_size = Some(bytes))
    }

    /// Called on each thread as it starts.
    pub fn on_thread_start<F: Fn() + Send + Sync + 'static>(&mut self, f: F) -> &mut Self {
        self.set(|settings| settings.threads.on_start = Some(Arc::new(f)))
    }

    /// Called on each thread as it ends.
    pub fn on_thread_stop<F: Fn() + Send + Sync + 'static>(&mut self, f: F) -> &mut Self {
        self.set(|settings| settings.threads.on_stop = Some(Arc::new(f)))
    }

    /// Called on a worker that has run out of work.
    pub fn on_thread_park<F: Fn() + Send + Sync + 'static>(&mut self, f: F) -> &mut Self {
        self.set(|settings| settings.on_park = Some(Arc::new(f)))
    }

    /// Called on a worker that goes back to work.
    pub fn on_thread_unpark<F: Fn() + Send + Sync + 'static>(&mut self, f: F) -> &mut Self {
        self.set(|settings| settings.on_unpark = Some(Arc::new(f)))
    }

    /// How many tasks a worker polls before timers and other threads get a turn.
    #[track_caller]
    pub fn event_interval(&mut self, polls: u32) -> &mut Self {
        assert!(polls > 0, "event_interval must be greater than 0");
        self.set(|settings| settings.event_interval = polls)
    }

    /// No effect: there is one queue.
    #[track_caller]
    pub fn global_queue_interval(&mut self, polls: u32) -> &mut Self {
        assert!(polls > 0, "global_queue_interval must be greater than 0");
        self
    }

    /// No effect: sockets wake their tasks directly.
    #[track_caller]
    pub fn max_io_events_per_tick(&mut self, events: usize) -> &mut Self {
        assert!(events > 0, "max_io_events_per_tick must be non-zero");
        self
    }

    /// No effect: sockets wake their tasks directly.
    #[track_caller]
    pub fn max_io_events_per_busy_tick(&mut self, events: usize) -> &mut Self {
        assert!(events > 0, "max_io_events_per_busy_tick must be non-zero");
        self
    }
}

/// What tokio offers under `--cfg tokio_unstable`.
impl Builder {
    /// What happens when a task panics.
    pub fn unhandled_panic(&mut self, behavior: UnhandledPanic) -> &mut Self {
        assert!(
            self.flavor == RuntimeFlavor::CurrentThread || behavior == UnhandledPanic::Ignore,
            "UnhandledPanic::ShutdownRuntime is only supported in current thread runtime"
        );
        self.hook(|hooks| hooks.on_panic(&behavior))
    }

    /// Called for each task as it is spawned.
    pub fn on_task_spawn<F>(&mut self, f: F) -> &mut Self
    where
        F: Fn(&TaskMeta<'_>) + Send + Sync + 'static,
    {
        self.hook(|hooks| hooks.on_spawn = Some(Arc::new(f)))
    }

    /// Called before each poll of a task.
    pub fn on_before_task_poll<F>(&mut self, f: F) -> &mut Self
    where
        F: Fn(&TaskMeta<'_>) + Send + Sync + 'static,
    {
        self.hook(|hooks| hooks.before_poll = Some(Arc::new(f)))
    }

    /// Called after each poll of a task.
    pub fn on_after_task_poll<F>(&mut self, f: F) -> &mut Self
    where
        F: Fn(&TaskMeta<'_>) + Send + Sync + 'static,
    {
        self.hook(|hooks| hooks.after_poll = Some(Arc::new(f)))
    }

    /// Called for each task as it ends.
    pub fn on_task_terminate<F>(&mut self, f: F) -> &mut Self
    where
        F: Fn(&TaskMeta<'_>) + Send + Sync + 'static,
    {
        self.hook(|hooks| hooks.on_end = Some(Arc::new(f)))
    }

    /// Lets any worker poll a task that another has woken.
    pub fn disable_lifo_slot(&mut self) -> &mut Self {
        self.set(|settings| settings.has_lifo_slots = false)
    }

    /// No effect: all randomness comes from the simulation's seed.
    pub fn rng_seed(&mut self, _seed: RngSeed) -> &mut Self {
        self
    }

    fn hook(&mut self, change: impl FnOnce(&mut TaskHooks)) -> &mut Self {
        self.set(|settings| change(settings.task_hooks.get_or_insert_default()))
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("name", &self.settings.name)
            .field("flavor", &self.flavor)
            .field("worker_threads", &self.worker_threads)
            .field("max_blocking_threads", &self.settings.blocking_threads)
            .finish_non_exhaustive()
    }
}

fn default_worker_threads() -> usize {
    const VARIABLE: &str = "TOKIO_WORKER_THREADS";
    let Some(value) = env::var_os(VARIABLE) else { return host::cores(host::current()) };
    match value.to_str().and_then(|value| value.parse().ok()) {
        Some(count @ 1..) => count,
        _ => panic!("{VARIABLE} must be a number above 0, and is {value:?}"),
    }
}

/// The options of a [`LocalRuntime`], of which there are none yet.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct LocalOptions(PhantomData<*mut ()>);

/// The argument of [`Builder::rng_seed`].
#[derive(Clone, Debug)]
pub struct RngSeed(());

impl RngSeed {
    /// Any bytes will do: all randomness comes from the simulation's seed.
    pub fn from_bytes(_bytes: &[u8]) -> Self {
        Self(())
    }
}
