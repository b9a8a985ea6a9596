//! Cutting a failure down to the faults that it needs.
//!
//! A seed draws the same faults whichever of them strike. So a trial is the same seed with only
//! some let through, and it counts if it fails in the same way.
//!
//! Effort is counted in steps and not in real time, and trials count in the order in which they
//! were asked for. So the result depends neither on the machine nor on the number of jobs.
//!
//! Trials go on from [checkpoints](crate::checkpoints). The one that is reported is run again from
//! its start, as its replay will be.

mod search;
mod signature;

use std::rc::Rc;
use std::time::{Duration, Instant};

use search::{Found, Odds, Trials};
use signature::{signature, waits};

use crate::checkpoints::Base;
use crate::draws::Draws;
use crate::error::Error;
use crate::faults::Struck;
use crate::jobs::{CORES, Jobs, Spawn};
use crate::output::say;
use crate::plan::Plan;
use crate::process::{WATCHDOG_REASON, checkpoint};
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
    let mut run = cut_down(plan, run, spawn)?;
    // The lines of switches are slow to find, so that takes a run of its own.
    if run.faults.iter().any(Struck::has_a_line) && run.digest.is_some() {
        let plan = Plan { locates: true, ..plan.clone() };
        let is_same = |again: &Run| Struck::ids(&again.faults) == Struck::ids(&run.faults);
        let again = Jobs::new(&plan, spawn, Some(1)).find(
            [run.draws.clone()].into_iter(),
            is_same,
            drop,
        )?;
        run.faults = again.map_or(run.faults, |again| again.faults);
    }
    Ok(run)
}

fn cut_down(plan: &Plan, run: Run, spawn: Spawn) -> Result<Run, Error> {
    let time = plan.settings.shrink;
    if run.faults.is_empty() || plan.replay.is_some() || time == Some(Duration::ZERO) {
        return Ok(run);
    }
    let deadline = time.and_then(|time| Instant::now().checked_add(time));
    let shrinker = |shares: bool| {
        let mut jobs = Jobs::new(plan, spawn, plan.settings.jobs.or(Some(CORES.min(MAX_JOBS))));
        (jobs.deadline, jobs.base) = (deadline, shares.then(|| base(&run)));
        let shrunk = Shrunk { from: run.faults.len(), trials: 0, is_minimal: false };
        let silent_since = Some(Instant::now());
        Shrinker { plan, jobs, original: &run, shrunk, best: None, steps: 0, silent_since }
    };
    // A measured run cannot be made again, and `SIM_CHECK` compares whole runs.
    let shares = !plan.is_recording() && !plan.settings.check && checkpoint::are_possible();
    let mut done = shrinker(shares).minimise()?;
    if shares && !done.confirm()? {
        done = shrinker(false).minimise()?;
    }
    let Shrinker { best, shrunk, .. } = done;
    Ok(Run { shrunk: Some(shrunk), ..best.unwrap_or(run) })
}

fn base(run: &Run) -> Rc<Base> {
    Rc::new(Base { draws: run.draws.clone(), faults: run.faults.clone() })
}

/// What two runs that fail in the same way have in common.
pub(crate) fn cause(run: &Run) -> Option<String> {
    Some(outline(run)? + &waits(run.failure.as_deref()?))
}

/// As much of the cause as a trial that shares its beginning can tell, for it lists no waiters.
fn outline(run: &Run) -> Option<String> {
    run.returned_error().as_deref().or(run.failure.as_deref()).map(signature)
}

struct Shrinker<'a, 'b> {
    plan: &'a Plan,
    jobs: Jobs<'a>,
    original: &'b Run,
    shrunk: Shrunk,
    /// The latest trial that has failed as the original did.
    best: Option<Run>,
    /// Of the trials so far. They do not count if `SIM_SHRINK` gives a time.
    steps: u64,
    silent_since: Option<Instant>,
}

impl Shrinker<'_, '_> {
    fn minimise(mut self) -> Result<Self, Error> {
        let Run { draws, faults, .. } = self.original;
        match search::minimise(draws.clone(), faults.clone(), &mut self) {
            Ok(()) => self.shrunk.is_minimal = true,
            Err(Error::Exhausted) => {}
            Err(error) => return Err(error),
        }
        Ok(self)
    }

    /// Replaces the best trial with a whole run, and says whether that is the same. It is not if
    /// checkpoints have shared something real that they could not see.
    fn confirm(&mut self) -> Result<bool, Error> {
        let Some(trial) = self.best.take() else { return Ok(true) };
        (self.jobs.deadline, self.jobs.base, self.jobs.horizon) = (None, None, None);
        let is_same = |run: &Run| run.digest == trial.digest && cause(run) == cause(self.original);
        self.best = self.jobs.find([trial.draws.clone()].into_iter(), is_same, drop)?;
        Ok(self.best.is_some())
    }

    fn break_silence(&mut self) {
        if self.silent_since.take_if(|since| since.elapsed() > SILENCE).is_some() {
            let Run { draws, failure, .. } = self.original;
            let (name, seed, count) = (&self.plan.identity.name, draws.seed, self.shrunk.from);
            let cause = failure.as_deref().and_then(|failure| failure.lines().next());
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

impl Trials for Shrinker<'_, '_> {
    type Halt = Error;

    fn first_to_fail(&mut self, trials: &[Draws], odds: Odds) -> Result<Option<Found>, Error> {
        self.break_silence();
        let is_counted = self.plan.settings.shrink.is_none();
        if is_counted && self.steps > MAX_STEPS {
            return Err(Error::Exhausted);
        }
        let best = self.best.as_ref().unwrap_or(self.original);
        let can_tell = odds == Odds::Long && best.digest.is_some();
        self.jobs.horizon = can_tell.then_some(2 * best.steps + TRIAL_STEPS);
        let cause = if self.jobs.base.is_some() { outline } else { cause };
        let (wanted, before) = (cause(self.original), self.shrunk.trials);
        let mut count = |run: &Run| {
            self.shrunk.trials += 1;
            self.steps += if is_counted { steps(run) } else { 0 };
        };
        let found =
            self.jobs.find(trials.iter().cloned(), |it| cause(it) == wanted, |it| count(&it));
        let Some(run) = found? else { return Ok(None) };
        count(&run);
        self.jobs.base.iter_mut().for_each(|old| *old = base(&run));
        let struck = self.best.insert(run).faults.clone();
        Ok(Some(Found { place: self.shrunk.trials - before - 1, struck }))
    }

    fn has_effort_to_spare(&self) -> bool {
        self.steps < SEARCH_STEPS
    }
}
