//! Counts of what a runtime does.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use sim_kernel::{Pool, clock, cpu, host};

use super::Handle;
use super::blocking::BlockingPool;

#[derive(Default)]
pub(super) struct WorkerCounts {
    busy_nanos: AtomicU64,
    parks_and_unparks: AtomicU64,
}

impl WorkerCounts {
    pub(super) fn while_busy<R>(&self, f: impl FnOnce() -> R) -> R {
        let start = clock::now();
        let result = f();
        self.busy_nanos.fetch_add(clock::now().as_nanos() - start.as_nanos(), Relaxed);
        result
    }

    pub(super) fn while_parked<R>(&self, f: impl FnOnce() -> R) {
        self.parks_and_unparks.fetch_add(1, Relaxed);
        f();
        self.parks_and_unparks.fetch_add(1, Relaxed);
    }
}

/// Counts of what a runtime does. The workers of a host's own runtime are its cores: they share
/// its CPU time evenly and never park.
#[derive(Clone, Debug)]
pub struct RuntimeMetrics(pub(super) Handle);

impl RuntimeMetrics {
    /// How many tasks can be polled at once.
    pub fn num_workers(&self) -> usize {
        self.0
            .built()
            .map_or_else(|| host::cores(self.0.process().host), |built| built.counts.len())
    }

    /// How many tasks have not ended.
    pub fn num_alive_tasks(&self) -> usize {
        self.pool().len()
    }

    /// How many tasks are ready and wait for a worker. There is no other queue.
    pub fn global_queue_depth(&self) -> usize {
        self.pool().ready()
    }

    /// The virtual time that `worker` has spent polling tasks.
    #[track_caller]
    pub fn worker_total_busy_duration(&self, worker: usize) -> Duration {
        match self.counts(worker) {
            Some(counts) => Duration::from_nanos(counts.busy_nanos.load(Relaxed)),
            None => host::cpu_time(self.0.process().host) / self.num_workers() as u32,
        }
    }

    /// How often `worker` has run out of work.
    #[track_caller]
    pub fn worker_park_count(&self, worker: usize) -> u64 {
        self.worker_park_unpark_count(worker).div_ceil(2)
    }

    /// How often `worker` has run out of work or got some again. Odd while it has none.
    #[track_caller]
    pub fn worker_park_unpark_count(&self, worker: usize) -> u64 {
        self.counts(worker).map_or(0, |counts| counts.parks_and_unparks.load(Relaxed))
    }

    /// How many threads there are for `spawn_blocking`.
    pub fn num_blocking_threads(&self) -> usize {
        BlockingPool::of(&self.0).started.load(Relaxed)
    }

    /// How many of the threads for `spawn_blocking` have nothing to do.
    pub fn num_idle_blocking_threads(&self) -> usize {
        BlockingPool::of(&self.0).idle.len()
    }

    /// How many blocking jobs wait for a thread.
    pub fn blocking_queue_depth(&self) -> usize {
        self.0.join();
        BlockingPool::of(&self.0).jobs.ready()
    }

    fn pool(&self) -> Pool {
        self.0.join();
        // So that what the caller has just spawned is in its queue.
        cpu::catch_up();
        self.0.pool()
    }

    #[track_caller]
    fn counts(&self, worker: usize) -> Option<&WorkerCounts> {
        assert!(worker < self.num_workers(), "the runtime has no worker {worker}");
        self.0.built().map(|built| &built.counts[worker])
    }
}
