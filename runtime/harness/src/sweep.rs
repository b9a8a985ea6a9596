//! Running a plan's seeds on several workers, to the result that one worker would give.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{io, thread};

use crate::error::Error;
use crate::job::Job;
use crate::output::Transcript;
use crate::plan::Plan;
use crate::process::{Worker, wait_for_any};
use crate::run::Run;
use crate::{sometimes, trace};

/// How often the output of running seeds is collected.
const TICK: Duration = Duration::from_millis(50);

/// How many finished seeds may wait for a slow one before them.
const MAX_WAITING: usize = 256;

/// The jobs of all the sweeps in this process. libtest runs tests side by side, so by default
/// they share the cores.
static JOBS: AtomicUsize = AtomicUsize::new(0);

static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

/// The most workers that `plan` can use.
pub(crate) fn max_jobs(plan: &Plan) -> usize {
    plan.seeds.clone().take(plan.settings.jobs.unwrap_or(*CORES)).count()
}

/// Runs the seeds and returns the lowest that fails. `hire` makes a worker.
pub(crate) fn sweep(
    plan: &Plan,
    mut transcript: Transcript,
    hire: &mut dyn FnMut() -> io::Result<Worker>,
) -> Result<Option<Run>, Error> {
    let mut sweep = Sweep {
        plan,
        max_jobs: max_jobs(plan),
        unstarted: plan.seeds.clone(),
        jobs: Vec::new(),
        finished: BTreeMap::new(),
        failed: false,
    };
    let stream = transcript.is_live() && plan.seeds.start() == plan.seeds.end();
    let mut first_trace = None;
    for seed in plan.seeds.clone() {
        let run = loop {
            if let Some(run) = sweep.finished.remove(&seed) {
                break run;
            }
            sweep.grow(hire)?;
            sweep.turn(stream)?;
        };
        sometimes::count(&run.sometimes);
        if run.failure.is_some() {
            return Ok(Some(run));
        }
        first_trace = first_trace.or(run.trace);
        transcript.add(seed, run.output);
    }
    transcript.print();
    trace::write_passed(plan, first_trace);
    Ok(None)
}

struct Sweep<'a> {
    plan: &'a Plan,
    max_jobs: usize,
    unstarted: RangeInclusive<u64>,
    jobs: Vec<Job>,
    finished: BTreeMap<u64, Run>,
    /// Seeds start in order, so once any has failed no other need start.
    failed: bool,
}

impl Sweep<'_> {
    fn grow(&mut self, hire: &mut dyn FnMut() -> io::Result<Worker>) -> io::Result<()> {
        while self.jobs.len() < self.max_jobs && !self.unstarted.is_empty() && !self.failed {
            let entitled = self.jobs.is_empty() || self.plan.settings.jobs.is_some();
            if !entitled && JOBS.load(Relaxed) >= *CORES {
                break;
            }
            self.jobs.push(Job::new(hire()?));
            JOBS.fetch_add(1, Relaxed);
        }
        Ok(())
    }

    /// Gives seeds to idle jobs, then waits for news.
    fn turn(&mut self, stream: bool) -> Result<(), Error> {
        for job in self.jobs.iter_mut().filter(|job| job.is_idle()) {
            if !self.failed
                && self.finished.len() < MAX_WAITING
                && let Some(seed) = self.unstarted.next()
            {
                job.start(self.plan, seed)?;
            }
        }
        let replies = wait_for_any(self.jobs.iter().map(Job::worker), TICK)?;
        for (job, has_reply) in self.jobs.iter_mut().zip(replies) {
            if !has_reply {
                job.watch(self.plan, stream)?;
            } else if let Some(run) = job.advance(self.plan)? {
                self.failed |= run.failure.is_some();
                self.finished.insert(run.seed, run);
            }
        }
        Ok(())
    }
}

impl Drop for Sweep<'_> {
    fn drop(&mut self) {
        JOBS.fetch_sub(self.jobs.len(), Relaxed);
    }
}
