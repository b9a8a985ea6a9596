//! `spawn_blocking`: each job is a task that is polled once, by a thread that has nothing else to do.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use sim_kernel::task::{AbortHandle, Spawn};
use sim_kernel::{Order, Pool, ProcessId, clock, cpu, host, layer, process, thread};

use super::handle::Kind;
use super::threads::{IdleThreads, ThreadSettings, Threads};
use super::{Handle, Run};
use crate::join::JoinHandle;
use crate::{context, coop, lock};

/// Tokio's default for `max_blocking_threads`.
pub(super) const THREAD_LIMIT: usize = 512;

/// Its default for `thread_keep_alive`.
pub(super) const KEEP_ALIVE: Duration = Duration::from_secs(10);
/// With more hosts, their idle threads could take all the stacks that Linux allows.
const MOST_HOSTS: usize = 10_000;

/// What becomes of a job that an idle thread finds when it wakes into a shutdown.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum AtShutdown {
    Cancel,
    Run,
}

pub(super) struct BlockingPool {
    pub(super) jobs: Pool,
    /// The jobs that a shutdown may cancel, among them some that have ended.
    optional: Mutex<Vec<AbortHandle>>,
    pub(super) idle: IdleThreads,
    pub(super) started: AtomicUsize,
    threads: Arc<Threads>,
    limit: usize,
    keep_alive: Duration,
}

impl BlockingPool {
    pub(super) fn new(threads: &Arc<Threads>, limit: usize, keep_alive: Duration) -> Arc<Self> {
        Self::of_process(process::current(), threads, limit, keep_alive)
    }

    fn of_process(
        process: ProcessId,
        threads: &Arc<Threads>,
        limit: usize,
        keep_alive: Duration,
    ) -> Arc<Self> {
        Arc::new(Self {
            jobs: Pool::driven_on(process, Order::Fifo),
            optional: Mutex::default(),
            idle: IdleThreads::default(),
            started: AtomicUsize::new(0),
            threads: Arc::clone(threads),
            limit,
            keep_alive,
        })
    }

    pub(super) fn of(runtime: &Handle) -> Arc<Self> {
        let process = match &runtime.0 {
            Kind::Built(built) => return Arc::clone(&built.blocking),
            Kind::Host(process) => *process,
        };
        let new = || {
            let keep_alive = if host::count() > MOST_HOSTS { Duration::ZERO } else { KEEP_ALIVE };
            let threads = Threads::new(ThreadSettings::default());
            Self::of_process(process, &threads, THREAD_LIMIT, keep_alive)
        };
        if !process::is_alive(process) {
            return new();
        }
        layer::with(|run: &Run| {
            run.blocking.borrow_mut().entry(process.host).or_insert_with(new).clone()
        })
    }

    pub(super) fn spawn<R: 'static>(
        self: Arc<Self>,
        runtime: &Handle,
        task: Spawn,
        at_shutdown: AtShutdown,
        work: impl FnOnce() -> R + 'static,
    ) -> JoinHandle<R> {
        let job = self.place(runtime, task).spawn(async { coop::as_blocking(work) });
        if runtime.is_shut_down() {
            job.abort();
        } else {
            // Threads find the job only once the world has reached the moment of its spawning.
            _ = cpu::try_catch_up();
            if at_shutdown == AtShutdown::Cancel {
                self.note_optional(job.abort_handle());
            }
            self.find_thread(runtime);
        }
        JoinHandle::new(job)
    }

    fn note_optional(&self, job: AbortHandle) {
        let mut jobs = lock(&self.optional);
        if jobs.len() == jobs.capacity() {
            jobs.retain(|job| !job.is_finished());
            let left = jobs.len();
            jobs.reserve(left);
        }
        jobs.push(job);
    }

    fn place(&self, runtime: &Handle, task: Spawn) -> Spawn {
        match runtime.built() {
            None => task.pool(&self.jobs),
            // No thread will come for it, and a pool that is shut down drops what it is given.
            Some(built) if built.is_shut_down() => {
                let nowhere = Pool::driven_on(built.process, Order::Fifo);
                nowhere.shutdown();
                task.pool(&nowhere)
            }
            Some(built) => built.rules.apply(task.pool(&self.jobs)),
        }
    }

    fn find_thread(self: Arc<Self>, runtime: &Handle) {
        let process = runtime.process();
        if !process::is_alive(process)
            || self.idle.wake_one()
            || self.started.load(Relaxed) >= self.limit
        {
            return;
        }
        self.started.fetch_add(1, Relaxed);
        let runtime = runtime.clone();
        let start = move || {
            let pool = Arc::clone(&self);
            if let Err(error) = self.threads.start(&runtime, move |runtime| pool.serve(runtime)) {
                let has_others = self.started.fetch_sub(1, Relaxed) > 1;
                let can_wait = has_others && error.kind() == std::io::ErrorKind::WouldBlock;
                assert!(can_wait, "OS can't spawn worker thread: {error}");
            }
        };
        if process == process::current() {
            start();
        } else {
            // A thread belongs to the process that starts it.
            Spawn::new().host(process.host).spawn(async move { start() });
        }
    }

    fn serve(&self, runtime: &Handle) {
        let notify = Arc::default();
        loop {
            while context::as_plain(|| self.jobs.poll_next()) {
                if let Some(clock) = runtime.clock() {
                    clock.job_ended();
                }
            }
            let stays = !self.keep_alive.is_zero() && !runtime.is_shut_down();
            // An idle thread holds nothing, so it may exit when its process dies.
            thread::set_lingering(true);
            let has_work = stays && self.idle.wait(&notify, Some(clock::now() + self.keep_alive));
            thread::set_lingering(false);
            if !has_work || process::is_dead() {
                break;
            }
            if runtime.is_shut_down() {
                std::mem::take(&mut *lock(&self.optional)).iter().for_each(AbortHandle::abort);
                _ = cpu::try_catch_up();
            }
        }
        self.started.fetch_sub(1, Relaxed);
        if runtime.is_shut_down() {
            self.shut_down();
        }
    }

    /// Lets the threads end when the jobs that they already have are done.
    pub(super) fn shut_down(&self) {
        self.idle.wake_all();
        if self.jobs.is_empty() {
            self.jobs.close();
        }
    }
}
