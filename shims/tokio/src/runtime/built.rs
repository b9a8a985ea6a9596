//! The state of a runtime that the program built.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::RawFd;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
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
use crate::{context, lock};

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
    /// Timers and sockets outlast a shutdown for as long as a task may still be polled.
    drivers_stopped: AtomicBool,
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
            Some(count) => Scheduler::Workers(Workers::new(&pool, count)),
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
            drivers_stopped: AtomicBool::new(false),
        })))
    }

    #[inline]
    pub(super) fn is_shut_down(&self) -> bool {
        self.shut_down.load(Acquire)
    }

    #[inline]
    pub(super) fn have_drivers_stopped(&self) -> bool {
        self.drivers_stopped.load(Acquire)
    }

    /// Tells the threads to end, without waiting. False if that was done.
    pub(super) fn shut_down(&self) -> bool {
        if self.shut_down.swap(true, AcqRel) {
            return false;
        }
        if let Scheduler::Workers(workers) = &self.scheduler {
            workers.wake_all();
        }
        self.blocking.shut_down();
        true
    }

    /// Does for a current-thread runtime what workers do as they end.
    pub(super) fn drop_tasks(&self) {
        if let Scheduler::CurrentThread(_) = &self.scheduler {
            context::as_plain(|| self.pool.shutdown());
            self.stop_drivers();
        }
    }

    /// Wakes whoever waits for a timer or a descriptor, to find that the runtime is gone.
    pub(super) fn stop_drivers(&self) {
        self.drivers_stopped.store(true, Release);
        match &self.scheduler {
            Scheduler::CurrentThread(scheduler) => scheduler.clock.fire_all(),
            Scheduler::Workers(workers) => workers.sleepers.wake_all(),
        }
        let descriptors = std::mem::take(&mut *lock(&self.descriptors));
        descriptors.into_iter().for_each(interrupt);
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

fn interrupt(fd: RawFd) {
    if let Some(readiness) = sim_os::fd::get(fd).ok().as_ref().and_then(|file| file.readiness()) {
        readiness.wake_watchers();
    }
    if ambient::is_current() {
        ambient::wake_watchers(fd);
    }
}
