//! What a run is told before it starts.

use std::borrow::Cow;
use std::time::Duration;

use crate::fault::{Fault, Gate};
use crate::task::TaskId;
use crate::trace::Mark;
use crate::{Costs, Cpu, HostId, Site, Time};

/// The settings of one run.
pub struct Config {
    /// Where every random decision comes from.
    pub seed: u64,
    /// What a poll costs.
    pub cpu: Cpu,
    /// The virtual time after which the run fails.
    pub time_limit: Duration,
    /// The modelled costs.
    pub costs: Costs,
    /// The cores of the `test` host.
    pub cores: usize,
    /// A recorded tape, which `measured` then reads in place of the stopwatch.
    pub replay: Option<Cow<'static, [u8]>>,
    /// Told of what happens.
    pub observer: Option<Box<dyn Observer>>,
    /// Decides which of the faults that the seed draws strike. Without one, all do.
    pub gate: Option<Box<dyn Gate>>,
    /// The run has its process to itself, so no real thread can wake its tasks.
    pub isolated: bool,
    /// Use a real thread for each simulated one, even where fibers are available.
    pub real_threads: bool,
}

impl Default for Config {
    fn default() -> Config {
        Config {
            seed: 0,
            cpu: Cpu::default(),
            time_limit: Duration::from_secs(3600),
            costs: Costs::default(),
            cores: 1,
            replay: None,
            observer: None,
            gate: None,
            isolated: false,
            real_threads: false,
        }
    }
}

/// Watches a run. It is called [`outside`](crate::outside), so it cannot disturb it.
pub trait Observer {
    /// The next bytes of the tape of measured costs.
    fn recorded(&mut self, _bytes: &[u8]) {}

    /// A poll, or a thread's stretch between blocking calls, has stopped.
    fn stepped(&mut self, _step: &Step<'_>) {}

    /// Whether to call [`marked`](Self::marked). Asked once, before the run.
    fn wants_marks(&self) -> bool {
        false
    }

    /// Something has happened that belongs on a timeline.
    fn marked(&mut self, _time: Time, _mark: &Mark<'_>) {}

    /// A fault that the seed drew has struck.
    fn fault_began(&mut self, _fault: &Fault<'_>) {}

    /// The fault with this id is over.
    fn fault_ended(&mut self, _id: u64, _time: Time) {}
}

/// One poll of a task, or one stretch of a thread.
#[derive(Clone, Copy, Debug)]
pub struct Step<'a> {
    /// Counts from 1, in the order in which steps stop.
    pub number: u64,
    /// When it started.
    pub start: Time,
    /// When it stopped.
    pub end: Time,
    /// Where it ran.
    pub host: HostId,
    /// That host's name.
    pub host_name: &'a str,
    /// The task that ran, and where it was spawned.
    pub task: Option<(TaskId, Site)>,
    /// The run's digest after it.
    pub digest: u64,
}
