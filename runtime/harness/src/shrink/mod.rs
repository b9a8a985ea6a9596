//! Cutting a failure down to the faults that it needs.
//!
//! A seed draws the same faults whichever of them strike. So a trial is the same seed with only
//! some let through, and it counts if it fails in the same way.

mod faults;
mod search;
mod signature;

use std::io;
use std::time::{Duration, Instant};

pub(crate) use faults::{Referee, Struck, permit, story};
pub(crate) use signature::signature;

use crate::error::Error;
use crate::job::Job;
use crate::plan::Plan;
use crate::process::{Worker, wait_for_any};
use crate::run::Run;

const DEFAULT_BUDGET: Duration = Duration::from_secs(10);
const TICK: Duration = Duration::from_millis(50);

/// What shrinking did.
#[derive(Clone, Copy)]
pub(crate) struct Shrunk {
    /// How many faults there were.
    from: usize,
    trials: usize,
    ran_out_of_time: bool,
}

/// The run with the fewest faults that fails as `run` did, of those found in the time allowed.
pub(crate) fn shrink(
    plan: &Plan,
    run: Run,
    hire: &mut dyn FnMut() -> io::Result<Worker>,
) -> Result<Run, Error> {
    let budget = plan.settings.shrink.unwrap_or(DEFAULT_BUDGET);
    if run.faults.is_empty() || plan.replay.is_some() || budget.is_zero() {
        return Ok(run);
    }
    let mut shrinker = Shrinker {
        plan: plan.clone(),
        job: Job::new(hire()?),
        began: Instant::now(),
        budget,
        shrunk: Shrunk { from: run.faults.len(), trials: 0, ran_out_of_time: false },
        best: run,
    };
    match search::minimise(shrinker.best.faults.clone(), |faults| shrinker.trial(faults)) {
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
    job: Job,
    began: Instant,
    budget: Duration,
    shrunk: Shrunk,
    best: Run,
}

impl Shrinker {
    /// If the failure is the same with only `faults`, those of them that got to strike.
    fn trial(&mut self, faults: &[Struck]) -> Result<Option<Vec<Struck>>, Halt> {
        self.plan.faults = Some(Struck::ids(faults));
        while !self.job.is_idle() {
            self.wait()?;
        }
        self.job.start(&self.plan, self.best.seed)?;
        let run = loop {
            if let Some(run) = self.wait()? {
                break run;
            }
        };
        self.shrunk.trials += 1;
        if run.failure.as_deref().map(signature) != self.best.failure.as_deref().map(signature) {
            return Ok(None);
        }
        self.best = run;
        Ok(Some(self.best.faults.clone()))
    }

    fn wait(&mut self) -> Result<Option<Run>, Halt> {
        let left = self.budget.checked_sub(self.began.elapsed()).ok_or(Halt::OutOfTime)?;
        if wait_for_any([self.job.worker()].into_iter(), TICK.min(left))?[0] {
            return Ok(self.job.advance(&self.plan)?);
        }
        self.job.watch(&self.plan, false)?;
        Ok(None)
    }
}
