//! The multi-thread scheduler: worker threads that all poll one pool.

use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::AcqRel;
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};

use sim_kernel::{Pool, clock, process, thread};

use super::built::{Built, Scheduler};
use super::sleepers::Sleepers;
use super::threads::{IdleThreads, call};
use super::{Handle, current};
use crate::context::{self, Region};
use crate::lock;

#[derive(Default)]
pub(super) struct Workers {
    idle: IdleThreads,
    pub(super) sleepers: Sleepers,
    /// Threads that have handed their job over, and the numbers of the jobs that they are woken for.
    spare: IdleThreads,
    vacant: Mutex<Vec<usize>>,
    /// How many have yet to see the shutdown.
    left: AtomicUsize,
}

impl Workers {
    pub(super) fn new(pool: &Pool, count: usize) -> Arc<Self> {
        let workers = Arc::new(Self { left: count.into(), ..Self::default() });
        pool.on_each_ready(&Waker::from(Arc::clone(&workers)));
        workers
    }

    pub(super) fn wake_all(&self) {
        self.idle.wake_all();
        self.spare.wake_all();
    }
}

/// Called whenever a task becomes ready.
impl Wake for Workers {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.idle.wake_one();
    }
}

/// Starts a thread as worker number `index`.
pub(super) fn start(runtime: &Handle, index: usize) -> io::Result<()> {
    parts(runtime).0.threads.start(runtime, move |runtime| {
        let mut job = Some(index);
        while let Some(index) = job {
            current::with(|current| current.worker.replace(Some((runtime.clone(), index))));
            context::in_region(Region::Async, || work(runtime, index));
            current::with(|current| current.worker.take());
            job = await_vacancy(runtime);
        }
    })
}

fn await_vacancy(runtime: &Handle) -> Option<usize> {
    let (built, workers) = parts(runtime);
    let until = Some(clock::now() + built.settings.keep_alive);
    thread::set_lingering(true);
    let is_woken = !built.is_shut_down() && workers.spare.wait(&Arc::default(), until);
    thread::set_lingering(false);
    (is_woken && !process::is_dead()).then(|| lock(&workers.vacant).pop())?
}

/// If the caller is a worker, passes that job to another thread. The caller is spare after this poll.
pub(crate) fn hand_over() {
    if sim_kernel::inside() {
        thread::release_worker();
    }
    let Some((runtime, index)) = current::with(|current| current.worker.take()) else { return };
    let (_, workers) = parts(&runtime);
    lock(&workers.vacant).push(index);
    if !workers.spare.wake_one() {
        let unclaimed = lock(&workers.vacant).pop();
        unclaimed.inspect(|&index| start(&runtime, index).expect("OS can't spawn worker thread"));
    }
}

fn work(runtime: &Handle, index: usize) {
    let (built, workers) = parts(runtime);
    let (counts, notify) = (&built.counts[index], Arc::default());
    let has_work = || built.pool.ready() > 0 || built.is_shut_down();
    let mut polls = 0;
    while !built.is_shut_down() {
        if counts.while_busy(|| built.pool.poll_next()) {
            if current::with(|current| current.worker.borrow().is_none()) {
                break;
            }
            polls = (polls + 1) % built.settings.event_interval;
            if polls == 0 {
                // Linux would preempt a worker that is never idle.
                thread::yield_now();
            }
            continue;
        }
        call(&built.settings.on_park);
        if !has_work() {
            counts.while_parked(|| workers.idle.wait(&notify, None));
        }
        call(&built.settings.on_unpark);
    }
    if built.is_shut_down() {
        let is_worker = current::with(|current| current.worker.take()).is_some();
        built.pool.shutdown();
        if is_worker && workers.left.fetch_sub(1, AcqRel) == 1 {
            built.stop_drivers();
        }
    }
}

fn parts(runtime: &Handle) -> (&Built, &Workers) {
    match runtime.built() {
        Some(built @ Built { scheduler: Scheduler::Workers(workers), .. }) => (built, workers),
        _ => unreachable!("only a multi-thread runtime has workers"),
    }
}
