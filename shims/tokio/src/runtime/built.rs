//! The state of a runtime that the program built.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::RawFd;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::{Arc, Mutex};
use std::thread::ThreadId;

use sim_kernel::{Pool, ProcessId, ambient, process};

use super::blocking::BlockingPool;
use super::builder::Settings;
use super::current_thread::CurrentThread;
use super::handle::Kind;
use super::metrics::WorkerCounts;
use super::threads::Threads;
use super::workers::Workers;
use super::{Handle, Id, Rules};
use crate::lock;

pub(super) enum Scheduler {
    CurrentThread(Arc<CurrentThread>),
    Workers(Arc<Workers>),
}

pub(crate) struct Built {
    pub(super) id: Id,
    pub(super) settings: Settings,
    pub(super) rules: Rules,
    pub(super) process: ProcessId,
    pub(super) pool: Pool,
    pub(super) scheduler: Scheduler,
    pub(super) counts: Box<[WorkerCounts]>,
    pub(super) threads: Arc<Threads>,
    pub(super) blocking: Arc<BlockingPool>,
    /// The thread that a `LocalRuntime` belongs to.
    pub(crate) local_to: Option<ThreadId>,
    descriptors: Mutex<BTreeSet<RawFd>>,
    shut_down: AtomicBool,
}

impl Built {
    /// A multi-thread runtime if there are `workers`, which are yet to be started.
    pub(super) fn create(
        settings: Settings,
        workers: Option<usize>,
        local_to: Option<ThreadId>,
    ) -> Handle {
        let rules = Rules::current();
        let pool = Pool::driven(rules.order());
        let scheduler = match workers {
            Some(_) => Scheduler::Workers(Workers::new(&pool)),
            None => Scheduler::CurrentThread(CurrentThread::new(&pool, settings.start_paused)),
        };
        if let Some(count) = workers {
            pool.imitate(sim_kernel::Workers { count, have_lifo_slots: settings.has_lifo_slots });
        }
        let threads = Threads::new(settings.threads.clone());
        let blocking = BlockingPool::new(&threads, settings.blocking_threads, settings.keep_alive);
        Handle(Kind::Built(Arc::new(Self {
            id: Id::next(),
            settings,
            rules,
            process: process::current(),
            pool,
            scheduler,
            counts: (0..workers.unwrap_or(1)).map(|_| WorkerCounts::default()).collect(),
            threads,
            blocking,
            local_to,
            descriptors: Mutex::default(),
            shut_down: AtomicBool::new(false),
        })))
    }

    #[inline]
    pub(super) fn is_shut_down(&self) -> bool {
        self.shut_down.load(Acquire)
    }

    /// Cancels the tasks and tells the threads to end, without waiting. False if that was done.
    pub(super) fn shut_down(&self) -> bool {
        if self.shut_down.swap(true, AcqRel) {
            return false;
        }
        match &self.scheduler {
            Scheduler::CurrentThread(scheduler) => scheduler.shut_down(&self.pool),
            Scheduler::Workers(workers) => workers.idle.wake_all(),
        }
        self.blocking.shut_down();
        let descriptors = std::mem::take(&mut *lock(&self.descriptors));
        descriptors.into_iter().for_each(interrupt);
        true
    }

    /// Fails if `fd` is watched already, as epoll does.
    pub(crate) fn add_descriptor(&self, fd: RawFd) -> io::Result<()> {
        let is_new = lock(&self.descriptors).insert(fd);
        if is_new { Ok(()) } else { Err(io::Error::from_raw_os_error(libc::EEXIST)) }
    }

    pub(crate) fn remove_descriptor(&self, fd: RawFd) {
        lock(&self.descriptors).remove(&fd);
    }

    pub(super) fn has_descriptors(&self) -> bool {
        !lock(&self.descriptors).is_empty()
    }
}

/// Wakes whoever waits on `fd`, to find that its runtime is gone.
fn interrupt(fd: RawFd) {
    if let Some(readiness) = sim_os::fd::get(fd).ok().as_ref().and_then(|file| file.readiness()) {
        readiness.wake_watchers();
    }
    if ambient::is_current() {
        ambient::wake_watchers(fd);
    }
}
