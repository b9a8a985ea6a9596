//! Runs on several fork servers at once, with the result that one server would give.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{io, thread};

use crate::checkpoints::Base;
use crate::draws::Draws;
use crate::error::Error;
use crate::output::Transcript;
use crate::plan::Plan;
use crate::process::{ForkServer, wait_for_any};
use crate::run::Run;
use crate::sometimes;

/// How often the output of running seeds is collected.
const TICK: Duration = Duration::from_millis(50);

/// How many finished runs may wait for a slow one before them.
const MAX_WAITING: usize = 256;

/// The jobs of all the tests in this process, which libtest runs side by side.
static JOBS: AtomicUsize = AtomicUsize::new(0);

pub(crate) static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

/// Starts a server.
pub(crate) type Spawn<'a> = &'a dyn Fn() -> io::Result<ForkServer>;

/// Runs the plan's seeds. Returns the lowest that fails, or else the first, without its output.
pub(crate) fn sweep(plan: &Plan, mut transcript: Transcript, spawn: Spawn) -> Result<Run, Error> {
    let mut jobs = Jobs::new(plan, spawn, plan.settings.jobs);
    jobs.streams = transcript.is_live() && plan.is_one_seed();
    let mut first = None;
    let passed = |mut run: Run| {
        sometimes::count(&run.landmarks);
        transcript.add(run.draws.seed, std::mem::take(&mut run.output));
        first.get_or_insert(run);
    };
    let trials = plan.seeds.clone().map(|seed| plan.draws(seed));
    match jobs.find(trials, |run| run.failure.is_some(), passed)? {
        Some(failed) => sometimes::count(&first.insert(failed).landmarks),
        None => transcript.print(),
    }
    Ok(first.expect("a plan has a seed"))
}

pub(crate) struct Jobs<'a> {
    plan: &'a Plan,
    spawn: Spawn<'a>,
    /// How many there may be. Without a number, the tests of this process share the cores.
    limit: Option<usize>,
    /// Each with the place of its trial, if it has one whose result is still of use.
    servers: Vec<(ForkServer, Option<usize>)>,
    /// Whether output is printed as it comes.
    streams: bool,
    pub(crate) deadline: Option<Instant>,
    /// What the runs are trials of, if they are to share its beginning.
    pub(crate) base: Option<Rc<Base>>,
    /// The tick at which runs that branch are given up.
    pub(crate) horizon: Option<u64>,
}

impl<'a> Jobs<'a> {
    pub(crate) fn new(plan: &'a Plan, spawn: Spawn<'a>, limit: Option<usize>) -> Self {
        Self {
            plan,
            spawn,
            limit,
            servers: Vec::new(),
            streams: false,
            deadline: None,
            base: None,
            horizon: None,
        }
    }

    /// Starts another server, if there is room for one.
    pub(crate) fn grow(&mut self) -> io::Result<()> {
        let count = self.servers.len();
        if self.limit.map_or(count == 0 || JOBS.load(Relaxed) < *CORES, |limit| count < limit) {
            self.servers.push(((self.spawn)()?, None));
            JOBS.fetch_add(1, Relaxed);
        }
        Ok(())
    }

    /// Returns the run of the first trial that `is_wanted`, and gives those before it to `other`, in
    /// order.
    pub(crate) fn find(
        &mut self,
        trials: impl Iterator<Item = Draws>,
        is_wanted: impl Fn(&Run) -> bool,
        mut other: impl FnMut(Run),
    ) -> Result<Option<Run>, Error> {
        self.servers.iter_mut().for_each(|(_, place)| *place = None);
        let mut unstarted = trials.enumerate().peekable();
        let (mut finished, mut next, mut is_found) = (BTreeMap::new(), 0, false);
        loop {
            while let Some(run) = finished.remove(&next) {
                if is_wanted(&run) {
                    return Ok(Some(run));
                }
                other(run);
                next += 1;
            }
            // Trials start in order, so once any is wanted no other need start.
            while !is_found && finished.len() < MAX_WAITING && unstarted.peek().is_some() {
                if self.servers.iter().all(|(server, _)| server.is_busy()) {
                    self.grow()?;
                }
                let Some(idle) = self.servers.iter_mut().find(|(it, _)| !it.is_busy()) else {
                    break;
                };
                let (place, draws) = unstarted.next().expect("it was peeked at");
                idle.0.start(self.plan, &draws, self.base.as_ref(), self.horizon)?;
                idle.1 = Some(place);
            }
            if unstarted.peek().is_none() && self.servers.iter().all(|(_, place)| place.is_none()) {
                return Ok(None);
            } else if self.deadline.is_some_and(|deadline| Instant::now() > deadline) {
                return Err(Error::Exhausted);
            }
            let replies = wait_for_any(self.servers.iter().map(|(server, _)| server), TICK)?;
            for ((server, place), has_reply) in self.servers.iter_mut().zip(replies) {
                if !has_reply {
                    server.watch(self.plan, self.streams)?;
                } else if let Some(run) = server.advance(self.plan)?
                    && let Some(place) = place.take()
                {
                    is_found |= is_wanted(&run);
                    finished.insert(place, run);
                }
            }
        }
    }
}

impl Drop for Jobs<'_> {
    fn drop(&mut self) {
        JOBS.fetch_sub(self.servers.len(), Relaxed);
    }
}
