//! Cutting a failure down to the faults that it needs.
//!
//! A seed draws the same faults whichever of them strike. So a trial is the same seed with only
//! some let through, and it counts if it fails in the same way.

mod faults;
mod search;
mod signature;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use std::{io, thread};

pub(crate) use faults::{Referee, Struck, permit, story};
use search::{Set, Trials};
pub(crate) use signature::signature;

use crate::error::Error;
use crate::job::Job;
use crate::plan::Plan;
use crate::process::{Worker, wait_for_any};
use crate::run::Run;

const DEFAULT_BUDGET: Duration = Duration::from_secs(10);
const TICK: Duration = Duration::from_millis(50);
/// Several tests may be shrinking at once, so one does not take a large machine to itself.
const MAX_JOBS: usize = 8;

/// What shrinking did.
#[derive(Clone, Copy)]
pub(crate) struct Shrunk {
    /// How many faults there were.
    from: usize,
    trials: usize,
    ran_out_of_time: bool,
}

/// How many trials a test may run at once.
pub(crate) fn jobs(plan: &Plan) -> usize {
    let cores = || thread::available_parallelism().map_or(1, usize::from);
    plan.settings.jobs.unwrap_or_else(|| cores().min(MAX_JOBS))
}

/// The run with the fewest faults that fails as `run` did, of those found in the time allowed.
/// More `jobs` get further in that time, by the same way.
pub(crate) fn shrink(
    plan: &Plan,
    run: Run,
    jobs: usize,
    hire: &mut dyn FnMut() -> io::Result<Worker>,
) -> Result<Run, Error> {
    let budget = plan.settings.shrink.unwrap_or(DEFAULT_BUDGET);
    if run.faults.is_empty() || plan.replay.is_some() || budget.is_zero() {
        return Ok(run);
    }
    let mut shrinker = Shrinker {
        plan: plan.clone(),
        jobs: (0..jobs).map(|_| Ok((Job::new(hire()?), None))).collect::<io::Result<_>>()?,
        began: Instant::now(),
        budget,
        shrunk: Shrunk { from: run.faults.len(), trials: 0, ran_out_of_time: false },
        best: run,
    };
    match search::minimise(shrinker.best.faults.clone(), &mut shrinker) {
        Ok(()) => {}
        Err(Halt::OutOfTime) => shrinker.shrunk.ran_out_of_time = true,
        Err(Halt::Broken(error)) => return Err(error),
    }
    Ok(Run { shrunk: Some(shrinker.shrunk), ..shrinker.best })
}

enum Halt {
    OutOfTime,
    Broken(Error),
}

impl<E: Into<Error>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Broken(error.into())
    }
}

struct Shrinker {
    plan: Plan,
    /// Each with the place of the set that it is trying, if its result is still wanted.
    jobs: Vec<(Job, Option<usize>)>,
    began: Instant,
    budget: Duration,
    shrunk: Shrunk,
    best: Run,
}

impl Trials for Shrinker {
    type Halt = Halt;

    fn first_to_fail(&mut self, sets: &[Set]) -> Result<Option<(usize, Vec<Struck>)>, Halt> {
        self.jobs.iter_mut().for_each(|(_, place)| *place = None);
        let mut unstarted = sets.iter().enumerate();
        let mut finished = BTreeMap::new();
        for place in 0..sets.len() {
            let failed = loop {
                if let Some(failed) = finished.remove(&place) {
                    break failed;
                }
                if finished.values().all(Option::is_none) {
                    self.start(&mut unstarted)?;
                }
                self.wait(&mut finished)?;
            };
            self.shrunk.trials += 1;
            if let Some(run) = failed {
                self.best = run;
                return Ok(Some((place, self.best.faults.clone())));
            }
        }
        Ok(None)
    }
}

impl Shrinker {
    fn start<'a>(&mut self, sets: impl Iterator<Item = (usize, &'a Set)>) -> Result<(), Halt> {
        let idle = self.jobs.iter_mut().filter(|(job, _)| job.is_idle());
        for ((job, trying), (place, set)) in idle.zip(sets) {
            (self.plan.faults, *trying) = (Some(set.clone()), Some(place));
            job.start(&self.plan, self.best.seed)?;
        }
        Ok(())
    }

    /// Adds the trials that end to `finished`, with their runs if they fail in the same way.
    fn wait(&mut self, finished: &mut BTreeMap<usize, Option<Run>>) -> Result<(), Halt> {
        let left = self.budget.checked_sub(self.began.elapsed()).ok_or(Halt::OutOfTime)?;
        let replies = wait_for_any(self.jobs.iter().map(|(job, _)| job.worker()), TICK.min(left))?;
        let cause = |run: &Run| run.failure.as_deref().map(signature);
        for ((job, trying), has_reply) in self.jobs.iter_mut().zip(replies) {
            if !has_reply {
                job.watch(&self.plan, false)?;
            } else if let Some(run) = job.advance(&self.plan)?
                && let Some(place) = trying.take()
            {
                finished.insert(place, (cause(&run) == cause(&self.best)).then_some(run));
            }
        }
        Ok(())
    }
}
