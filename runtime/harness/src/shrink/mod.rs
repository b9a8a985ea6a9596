//! Cutting a failure down to the faults that it needs.
//!
//! A seed draws the same faults whichever of them strike. So a trial is the same seed with only
//! some let through, and it counts if it fails in the same way.

mod search;
mod signature;

use std::time::{Duration, Instant};

use search::{Set, Trials};
pub(crate) use signature::signature;

use crate::error::Error;
use crate::faults::Struck;
use crate::jobs::{CORES, Jobs, Spawn};
use crate::plan::Plan;
use crate::run::{Run, Shrunk};

const DEFAULT_BUDGET: Duration = Duration::from_secs(10);
/// Several tests may be shrinking at once, so one does not take a large machine to itself.
const MAX_JOBS: usize = 8;

/// The run with the fewest faults that fails as `run` did, of those found in the time allowed.
/// More jobs get further in that time, by the same way.
pub(crate) fn shrink(plan: &Plan, run: Run, spawn: Spawn) -> Result<Run, Error> {
    let budget = plan.settings.shrink.unwrap_or(DEFAULT_BUDGET);
    if run.faults.is_empty() || plan.replay.is_some() || budget.is_zero() {
        return Ok(run);
    }
    let mut jobs = Jobs::new(plan, spawn, plan.settings.jobs.or(Some(CORES.min(MAX_JOBS))));
    jobs.deadline = Instant::now().checked_add(budget);
    let shrunk = Shrunk { from: run.faults.len(), trials: 0, ran_out_of_time: false };
    let mut shrinker = Shrinker { jobs, shrunk, best: run };
    match search::minimise(shrinker.best.faults.clone(), &mut shrinker) {
        Ok(()) => {}
        Err(Error::OutOfTime) => shrinker.shrunk.ran_out_of_time = true,
        Err(error) => return Err(error),
    }
    Ok(Run { shrunk: Some(shrinker.shrunk), ..shrinker.best })
}

struct Shrinker<'a> {
    jobs: Jobs<'a>,
    shrunk: Shrunk,
    best: Run,
}

impl Trials for Shrinker<'_> {
    type Halt = Error;

    fn first_to_fail(&mut self, sets: &[Set]) -> Result<Option<(usize, Vec<Struck>)>, Error> {
        let cause = |run: &Run| run.failure.as_deref().map(signature);
        let (seed, wanted, before) = (self.best.seed, cause(&self.best), self.shrunk.trials);
        let trials = sets.iter().map(|set| (seed, Some(&set[..])));
        let found = self.jobs.find(trials, |run| cause(run) == wanted, |_| self.shrunk.trials += 1);
        let Some(run) = found? else { return Ok(None) };
        let place = self.shrunk.trials - before;
        self.shrunk.trials += 1;
        self.best = run;
        Ok(Some((place, self.best.faults.clone())))
    }
}
