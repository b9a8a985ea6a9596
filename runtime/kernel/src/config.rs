//! What a run is told before it starts.

use std::borrow::Cow;
use std::time::Duration;

use crate::costs::{Costs, Cpu};
use crate::journal::{Gate, Observer};

/// Whose statics a host's code uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Statics {
    /// Its own, which are fresh at every boot.
    Private,
    /// The test's.
    Shared,
}

/// The settings of one run.
pub struct Config {
    /// Where every random decision comes from.
    pub seed: u64,
    /// Tells one test from another, so that with one seed they get other entropy and pids.
    pub salt: u64,
    /// What a poll costs.
    pub cpu: Cpu,
    /// The virtual time after which the run fails.
    pub time_limit: Duration,
    /// The real time for which it may stand still. See [`unwatched`](crate::unwatched).
    pub watchdog: Duration,
    /// The modelled costs.
    pub costs: Costs,
    /// The cores of the `test` host.
    pub cores: usize,
    /// A recorded tape, to compare the steps with. `measured` reads it in place of the stopwatch.
    pub replay: Option<Cow<'static, [u8]>>,
    /// Whether to record a tape even if the costs are not measured.
    pub record: bool,
    /// Called on each thread after a [`Branch`](crate::Branch), with some random bits, for the
    /// generators that the user's code keeps there.
    pub reseed: Option<fn(u64)>,
    /// Told of what happens.
    pub observer: Option<Box<dyn Observer>>,
    /// Decides which of the faults that the seed draws strike. Without one, all do.
    pub gate: Option<Box<dyn Gate>>,
    /// Whether the text of a switch names its line, which is slow to find.
    pub locates: bool,
    /// The run has its process to itself, so no real thread can wake its tasks.
    pub isolated: bool,
    /// They are shared in any case unless the run is isolated.
    pub statics: Statics,
    /// Use a real thread for each simulated one, even where fibers are available.
    pub real_threads: bool,
}

impl Default for Config {
    fn default() -> Config {
        Config {
            seed: 0,
            salt: 0,
            cpu: Cpu::default(),
            time_limit: Duration::from_secs(3600),
            watchdog: Duration::from_secs(30),
            costs: Costs::default(),
            cores: 1,
            replay: None,
            record: false,
            reseed: None,
            observer: None,
            gate: None,
            locates: false,
            isolated: false,
            statics: Statics::Private,
            real_threads: false,
        }
    }
}
