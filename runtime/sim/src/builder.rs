//! Running a simulation in this process.

use std::path::Path;
use std::time::{Duration, SystemTime};

use sim_kernel::{Config, Costs};

use crate::{Cpu, Failure};

/// Runs one seed in this process, without the test harness.
///
/// That is faster than `#[sim::test]` and returns the failure as a value. But statics and heap
/// addresses carry over from earlier runs, so code that depends on them replays exactly only
/// under `#[sim::test]`. The `SIM_*` variables do not apply, and libtest does not capture what
/// the run prints.
///
/// ```
/// let stuck = sim::Builder::new().seed(7).run(std::future::pending::<()>).unwrap_err();
/// assert!(matches!(stuck.cause, sim::Cause::Deadlock(_)), "{stuck}");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    seed: u64,
    cpu: Cpu,
    time_limit: Duration,
    costs: Costs,
    pub(crate) watchdog: Duration,
    /// Since the Unix epoch.
    date: Option<Duration>,
}

impl Default for Builder {
    fn default() -> Builder {
        let Config { seed, cpu, time_limit, costs, watchdog, .. } = Config::default();
        Builder { seed, cpu, time_limit, costs, watchdog, date: None }
    }
}

impl Builder {
    /// Seed 0, the default [`Cpu`], and a limit of one virtual hour.
    pub fn new() -> Builder {
        Builder::default()
    }

    /// Where every random decision comes from.
    pub fn seed(self, seed: u64) -> Builder {
        Builder { seed, ..self }
    }

    /// What a poll costs.
    ///
    /// # Panics
    /// If that is to be counted, and `cargo sim` has not instrumented the build.
    #[track_caller]
    pub fn cpu(self, cpu: Cpu) -> Builder {
        match cpu.check() {
            Ok(cpu) => Builder { cpu, ..self },
            Err(error) => panic!("{error}"),
        }
    }

    /// The virtual time after which the run fails.
    pub fn time_limit(self, time_limit: Duration) -> Builder {
        Builder { time_limit, ..self }
    }

    /// Takes the modelled costs from a profile that `cargo sim calibrate` wrote.
    ///
    /// # Panics
    /// If the file cannot be read or is not a profile.
    #[track_caller]
    pub fn profile(self, path: impl AsRef<Path>) -> Builder {
        match sim_harness::profile::load(path.as_ref()) {
            Ok(costs) => Builder { costs, ..self },
            Err(error) => panic!("cannot use the profile {:?}: {error}", path.as_ref()),
        }
    }

    /// The date at which the run starts. See [`set_wall_clock`](crate::set_wall_clock).
    #[track_caller]
    pub fn wall_clock(self, date: SystemTime) -> Builder {
        Builder { date: Some(crate::process::since_epoch(date)), ..self }
    }

    /// Runs `body` on a host named `test`, until it returns or the run fails. Several threads
    /// may do so at once.
    #[track_caller]
    pub fn run<F: Future>(&self, body: impl FnOnce() -> F) -> Result<F::Output, Failure> {
        let Builder { seed, cpu, time_limit, costs, watchdog, date } = *self;
        crate::stock::install();
        crate::stock::prepare_signals();
        sim_libc::process::prepare_for_exits();
        let body = || {
            date.into_iter().for_each(sim_os::clock::set_date);
            body()
        };
        sim_kernel::run(
            Config { seed, cpu, time_limit, costs, watchdog, ..Config::default() },
            body,
        )
        .result
    }
}
