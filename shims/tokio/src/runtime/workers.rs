//! The multi-thread scheduler: worker threads that all poll one pool.

use std::io;
use std::sync::Arc;

use futures::task::{ArcWake, waker};
use sim_kernel::{Pool, thread};

use super::built::{Built, Scheduler};
use super::threads::{IdleThreads, call};
use super::{Handle, current};
use crate::context::{self, Region};

#[derive(Default)]
pub(super) struct Workers {
    pub(super) idle: IdleThreads,
}

impl Workers {
    pub(super) fn new(pool: &Pool) -> Arc<Self> {
        let workers = Arc::<Self>::default();
        pool.on_each_ready(&waker(Arc::clone(&workers)));
        workers
    }
}

/// Called whenever a task becomes ready.
impl ArcWake for Workers {
    fn wake_by_ref(this: &Arc<Self>) {
        this.idle.wake_one();
    }
}

/// Starts a thread as worker number `index`.
pub(super) fn start(runtime: &Handle, index: usize) -> io::Result<()> {
    let (built, _) = parts(runtime);
    built.threads.start(runtime, move |runtime| {
        current::with(|current| current.worker.replace(Some((runtime.clone(), index))));
        context::in_region(Region::Async, || work(runtime, index));
        current::with(|current| current.worker.take());
    })
}

/// If the caller is a worker, passes that job to a new thread. The caller ends after this poll.
pub(crate) fn hand_over() {
    if sim_kernel::inside() {
        thread::release_worker();
    }
    if let Some((runtime, index)) = current::with(|current| current.worker.take()) {
        start(&runtime, index).expect("OS can't spawn worker thread");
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
        built.pool.shutdown();
    }
}

fn parts(runtime: &Handle) -> (&Built, &Workers) {
    match runtime.built() {
        Some(built @ Built { scheduler: Scheduler::Workers(workers), .. }) => (built, workers),
        _ => unreachable!("only a multi-thread runtime has workers"),
    }
}
