//! Cutting a failure down to the faults that it needs.
//!
//! A seed draws the same faults whichever of them strike. So a trial is the same seed with only
//! some let through, and it counts if it fails in the same way.
//!
//! Effort is counted in steps and not in real time, and trials count in the order in which they
//! were asked for. So the result depends neither on the machine nor on the number of jobs.

mod search;
mod signature;

use std::time::{Duration, Instant};

use search::{Found, Trials};
pub(crate) use signature::signature;

use crate::draws::Draws;
use crate::error::Error;
use crate::jobs::{CORES, Jobs, Spawn};
use crate::output::say;
use crate::plan::Plan;
use crate::process::WATCHDOG_REASON;
use crate::run::{Run, Shrunk};

/// The steps after which no more long shots are tried.
const SEARCH_STEPS: u64 = 6_000_000;
/// The steps after which shrinking ends, wherever it has got.
const MAX_STEPS: u64 = 3 * SEARCH_STEPS;
/// What starting a trial counts as.
const TRIAL_STEPS: u64 = 2_000;

/// Several tests may be shrinking at once, so one does not take a large machine to itself.
const MAX_JOBS: usize = 8;
/// After so long the user is told what they are waiting for.
const SILENCE: Duration = Duration::from_secs(5);

/// The run with the fewest and shortest faults that fails as `run` did, of those found.
pub(crate) fn shrink(plan: &Plan, run: Run, spawn: Spawn) -> Result<Run, Error> {
    let time = plan.settings.shrink;
    if run.faults.is_empty() || plan.replay.is_some() || time == Some(Duration::ZERO) {
        return Ok(run);
    }
    let mut jobs = Jobs::new(plan, spawn, plan.settings.jobs.or(Some(CORES.min(MAX_JOBS))));
    jobs.deadline = time.and_then(|time| Instant::now().checked_add(time));
    let shrunk = Shrunk { from: run.faults.len(), trials: 0, is_minimal: false };
    let (draws, faults) = (run.draws.clone(), run.faults.clone());
    let silent_since = Some(Instant::now());
    let mut shrinker = Shrinker { plan, jobs, shrunk, best: run, steps: 0, silent_since };
    match search::minimise(draws, faults, &mut shrinker) {
        Ok(()) => shrinker.shrunk.is_minimal = true,
        Err(Error::Exhausted) => {}
        Err(error) => return Err(error),
    }
    Ok(Run { shrunk: Some(shrinker.shrunk), ..shrinker.best })
}

struct Shrinker<'a> {
    plan: &'a Plan,
    jobs: Jobs<'a>,
    shrunk: Shrunk,
    best: Run,
    /// Of the trials so far. They do not count if `SIM_SHRINK` gives a time.
    steps: u64,
    silent_since: Option<Instant>,
}

impl Shrinker<'_> {
    fn break_silence(&mut self) {
        if self.silent_since.take_if(|since| since.elapsed() > SILENCE).is_some() {
            let (name, seed, count) =
                (&self.plan.identity.name, self.best.draws.seed, self.shrunk.from);
            let cause = self.best.failure.as_deref().and_then(|failure| failure.lines().next());
            say(format_args!(
                "{name} fails with seed {seed}: {}\n  Shrinking its {count} faults, which \
                 SIM_SHRINK=off skips and SIM_SHRINK=10s cuts short.",
                cause.unwrap_or_default()
            ));
        }
    }
}

/// A run that was stopped does not say how many steps it took, but its tape has two bytes for each.
fn steps(run: &Run) -> u64 {
    let has_hung = run.failure.as_ref().is_some_and(|it| it.starts_with(WATCHDOG_REASON));
    TRIAL_STEPS
        + match run.digest {
            Some(_) => run.steps,
            None if has_hung => SEARCH_STEPS / 2,
            None => run.tape.as_ref().map_or(0, |tape| tape.len() as u64 / 2),
        }
}

impl Trials for Shrinker<'_> {
    type Halt = Error;

    fn first_to_fail(&mut self, trials: &[Draws]) -> Result<Option<Found>, Error> {
        self.break_silence();
        let is_counted = self.plan.settings.shrink.is_none();
        if is_counted && self.steps > MAX_STEPS {
            return Err(Error::Exhausted);
        }
        let cause = |run: &Run| run.failure.as_deref().map(signature);
        let (wanted, before) = (cause(&self.best), self.shrunk.trials);
        let mut count = |run: &Run| {
            self.shrunk.trials += 1;
            self.steps += if is_counted { steps(run) } else { 0 };
        };
        let found =
            self.jobs.find(trials.iter().cloned(), |it| cause(it) == wanted, |it| count(&it));
        let Some(run) = found? else { return Ok(None) };
        count(&run);
        self.best = run;
        Ok(Some(Found { place: self.shrunk.trials - before - 1, struck: self.best.faults.clone() }))
    }

    fn has_effort_to_spare(&self) -> bool {
        self.steps < SEARCH_STEPS
    }
}
