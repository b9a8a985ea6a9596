//! The engine of `cargo sim explore`.
//!
//! Each job is a thread that holds a [`Session`] with one test at a time, and hands it seeds. The
//! [`Ledger`] says which test is next, and keeps what comes back.

mod discover;
mod guide;
mod interrupt;
mod ledger;
mod session;

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

pub use discover::{Target, arguments, describe_launch, discover};
use ledger::{Ledger, Turn};
use session::{Halt, Session};

use crate::error::{Error, Result};
use crate::results::{Results, Shard, Sweep, Terms};

/// How often progress is shown, and how soon a waiting job notices that it should stop.
const TICK: Duration = Duration::from_millis(50);

/// How long a seed that is under way may go on after the time is up. It is enough for the
/// watchdog to tell a hang.
const GRACE: Duration = Duration::from_secs(60);

/// Which seeds to run.
pub struct Budget {
    pub first_seed: u64,
    /// For each test, over all shards.
    pub seeds: Option<u64>,
    pub duration: Option<Duration>,
    pub shard: Shard,
    pub jobs: usize,
    pub fail_fast: bool,
    /// Without it the search is blind.
    pub guidance: Option<Kept>,
}

/// The runs that earlier sweeps have kept, by the title of their test.
pub type Kept = BTreeMap<String, Vec<String>>;

#[derive(Clone, Copy)]
pub struct Progress {
    /// From 0 to 1.
    pub done: f64,
    pub runs: u64,
    pub landmarks: u64,
    pub kept: usize,
    pub failed: u64,
    pub causes: usize,
}

/// Runs until the budget is spent or the user interrupts. No process outlives it.
///
/// `bar` is told of the progress, and is dropped before anything is printed.
pub fn sweep(
    targets: &[Target],
    budget: &Budget,
    terms: Terms,
    mut bar: Option<impl FnMut(Progress)>,
) -> Result<Results> {
    interrupt::listen();
    session::adopt_orphans();
    let cpu_before = cpu_seconds();
    let ledger = Mutex::new(Ledger::new(targets, budget));
    let engine = Engine { targets, budget, began: Instant::now(), ledger };
    thread::scope(|scope| {
        let jobs: Vec<_> = (0..budget.jobs).map(|_| scope.spawn(|| engine.work())).collect();
        while !jobs.iter().all(|job| job.is_finished()) {
            thread::sleep(TICK);
            if let Some(bar) = &mut bar {
                let progress = engine.ledger().progress(engine.began.elapsed());
                bar(progress);
            }
        }
    });
    drop(bar);

    let Budget { shard, first_seed, .. } = *budget;
    let (seconds, interrupted) = (engine.began.elapsed().as_secs_f64(), interrupt::has_come());
    let (mut results, warnings) =
        engine.ledger.into_inner().expect("no job panicked").close(interrupted);
    warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    if results.tests.is_empty() && !interrupted {
        return Err(Error::NothingToExplore(targets.len()));
    }
    let cpu_seconds = cpu_seconds() - cpu_before;
    results.sweeps.push(Sweep { shard, first_seed, seconds, cpu_seconds, interrupted, terms });
    Ok(results)
}

/// Of this process, and of those that it has waited for.
fn cpu_seconds() -> f64 {
    // SAFETY: zeroes are a valid value, and the pointer is to a live local.
    let usage = |whose| unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(whose, &raw mut usage);
        [usage.ru_utime, usage.ru_stime]
    };
    let times = [libc::RUSAGE_SELF, libc::RUSAGE_CHILDREN].into_iter().flat_map(usage);
    times.map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6).sum()
}

struct Engine<'a> {
    targets: &'a [Target],
    budget: &'a Budget,
    began: Instant,
    ledger: Mutex<Ledger<'a>>,
}

impl<'a> Engine<'a> {
    fn ledger(&self) -> MutexGuard<'_, Ledger<'a>> {
        self.ledger.lock().expect("no job panicked")
    }

    fn is_past(&self, grace: Duration) -> bool {
        let limit = self.budget.duration.map(|duration| duration.saturating_add(grace));
        interrupt::has_come() || limit.is_some_and(|limit| self.began.elapsed() >= limit)
    }

    /// However short the time and slow the machine, a sweep tries to run one seed.
    fn is_over(&self) -> bool {
        let ledger = self.ledger();
        ledger.has_failed_fast()
            || self.is_past(if ledger.has_run { Duration::ZERO } else { GRACE })
    }

    /// One job.
    fn work(&self) {
        let mut held: Option<(usize, Session)> = None;
        while !self.is_over() {
            let turn = self.ledger().take_turn();
            let (test, length) = match turn {
                Turn::Run { test, length } => (test, length),
                Turn::Wait => {
                    thread::sleep(TICK / 10);
                    continue;
                }
                Turn::Done => break,
            };
            let began = Instant::now();
            let kept = held.take().filter(|(last, _)| *last == test).map(|(_, session)| session);
            let session = kept.map_or_else(|| self.open(test), Ok);
            match session.and_then(|session| self.run_seeds(test, session, length)) {
                Ok(session) => held = Some((test, session)),
                Err(halt) => self.ledger().halted(test, halt),
            }
            self.ledger().end_turn(test, began.elapsed());
        }
    }

    fn open(&self, test: usize) -> std::result::Result<Session, Halt> {
        let mut session = Session::start(&self.targets[test])?;
        let hello = session.greeting(&|| self.is_over())?;
        self.ledger().greeted(test, hello, session.warnings());
        Ok(session)
    }

    /// Runs seeds for `length`, and at least one.
    fn run_seeds(
        &self,
        test: usize,
        mut session: Session,
        length: Duration,
    ) -> std::result::Result<Session, Halt> {
        let (began, give_up) = (Instant::now(), || self.is_past(GRACE));
        while let Some(path) = { self.ledger().take_path(test) } {
            let ran = session.run(&path, &give_up).map_err(|halt| match halt {
                Halt::GaveUp if !interrupt::has_come() => Halt::Broken(format!(
                    "seed {path} was still running {GRACE:?} after the time was up"
                )),
                halt => halt,
            })?;
            let wanted = self.ledger().record(test, &path, ran);
            if let Some(cause) = wanted {
                // The plain one comes first, in case the user does not wait for the shrunk one.
                for request in ["describe", "shrink"] {
                    let example = session.example(request, &give_up)?;
                    self.ledger().illustrate(test, &cause, example);
                }
            }
            if began.elapsed() >= length || self.is_over() {
                break;
            }
        }
        Ok(session)
    }
}
