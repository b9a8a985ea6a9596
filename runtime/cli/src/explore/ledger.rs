//! Which seeds of which tests have been handed out, and what came of them.

use std::collections::BTreeSet;
use std::time::Duration;

use sim_kernel::Rng;

use super::guide::{Guide, Path};
use super::session::{Halt, Hello, Ran};
use super::{Budget, Progress, Target};
use crate::results::{Coverage, Example, Group, Results, Sometimes, Test};

/// Starting a test takes some milliseconds, so a job stays with one for up to this long.
const MAX_TURN: Duration = Duration::from_secs(1);

/// What a job is to do next.
pub enum Turn {
    Run {
        test: usize,
        length: Duration,
    },
    /// What is left has yet to show whether it is simulated.
    Wait,
    Done,
}

pub struct Ledger<'a> {
    budget: &'a Budget,
    entries: Vec<Entry>,
    pub has_run: bool,
    has_failed: bool,
    warnings: BTreeSet<String>,
}

#[derive(Default)]
struct Entry {
    kind: Kind,
    /// How many jobs are at it.
    jobs: usize,
    spent: Duration,
    seeds_taken: u64,
    found: Test,
    sometimes: Vec<Sometimes>,
    /// For each block of its binary, whether a run has reached it.
    reached: Vec<bool>,
    guide: Option<Guide>,
    /// The causes for which an example has been asked for.
    illustrated: BTreeSet<String>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Kind {
    /// Only running a test tells, so one job does, once.
    #[default]
    Unknown,
    Simulated,
    Ordinary,
}

impl<'a> Ledger<'a> {
    pub fn new(targets: &[Target], budget: &'a Budget) -> Self {
        let entry = |target: &Target| {
            let (suite, name) = (target.suite.clone(), target.name.clone());
            Entry { found: Test { suite, name, ..Test::default() }, ..Entry::default() }
        };
        let entries = targets.iter().map(entry).collect();
        Self { budget, entries, has_run: false, has_failed: false, warnings: BTreeSet::new() }
    }

    pub fn has_failed_fast(&self) -> bool {
        self.budget.fail_fast && self.has_failed
    }

    /// Tests get equal time. Turns start short, so that each soon has a seed.
    pub fn take_turn(&mut self) -> Turn {
        let quota = self.quota();
        let open = || self.entries.iter().enumerate().filter(|(_, entry)| entry.is_open(quota));
        let free = open().filter(|(_, entry)| entry.kind == Kind::Simulated || entry.jobs == 0);
        let booked = |entry: &Entry| entry.spent + entry.spent.min(MAX_TURN) * entry.jobs as u32;
        match free.min_by_key(|(_, entry)| booked(entry)) {
            Some((test, _)) => {
                self.entries[test].jobs += 1;
                Turn::Run { test, length: self.entries[test].spent.min(MAX_TURN) }
            }
            None if open().next().is_some() => Turn::Wait,
            None => Turn::Done,
        }
    }

    pub fn end_turn(&mut self, test: usize, length: Duration) {
        self.entries[test].jobs -= 1;
        self.entries[test].spent += length;
    }

    pub fn greeted(&mut self, test: usize, hello: Hello, warnings: Vec<String>) {
        let (entry, budget) = (&mut self.entries[test], self.budget);
        if entry.kind == Kind::Unknown {
            (entry.kind, entry.sometimes) = (Kind::Simulated, hello.sometimes);
            entry.reached = vec![false; hello.blocks];
            entry.guide = budget.guidance.as_ref().filter(|_| hello.can_branch).map(|earlier| {
                let rng = Rng::from_seed(budget.first_seed, "guide", budget.shard.position(0));
                Guide::new(earlier.get(&entry.found.title()).map_or(&[], Vec::as_slice), rng)
            });
        }
        self.warnings.extend(warnings);
    }

    pub fn halted(&mut self, test: usize, halt: Halt) {
        let entry = &mut self.entries[test];
        let error = match halt {
            Halt::GaveUp => return,
            Halt::NotSimulated if entry.kind == Kind::Unknown => {
                return entry.kind = Kind::Ordinary;
            }
            Halt::NotSimulated => "the test ended before it reached its simulation".to_owned(),
            Halt::Broken(error) => error,
        };
        entry.kind = Kind::Simulated;
        entry.found.error.get_or_insert(error);
    }

    pub fn take_path(&mut self, test: usize) -> Option<Path> {
        let quota = self.quota();
        let entry = self.entries.get_mut(test).filter(|entry| entry.is_open(quota))?;
        entry.guide.as_mut().and_then(Guide::choose).or_else(|| {
            let position = self.budget.shard.position(entry.seeds_taken);
            entry.seeds_taken += 1;
            Some(Path::of_seed(self.budget.first_seed.wrapping_add(position)))
        })
    }

    /// Returns the cause of a failure that needs an example: the first, or the lowest seed.
    pub fn record(&mut self, test: usize, path: &Path, ran: Ran) -> Option<String> {
        let entry = &mut self.entries[test];
        entry.found.runs += 1;
        entry.found.continued += u64::from(path.is_continued());
        self.has_run = true;
        for (sometimes, &(is_reached, has_held)) in entry.sometimes.iter_mut().zip(&ran.sometimes) {
            sometimes.reached += u64::from(is_reached);
            sometimes.held += u64::from(has_held);
        }
        for &block in ran.blocks.iter().flat_map(|(_, blocks)| blocks) {
            entry.reached[block as usize] = true;
        }
        if let Some(guide) = &mut entry.guide {
            guide.learn(path, ran.all_landmarks());
            entry.found.landmarks = guide.landmarks();
        }
        let seed = (!path.is_continued()).then_some(path.seed);
        let failure =
            Group { cause: ran.cause?, count: 1, seeds: Vec::from_iter(seed), example: None };
        self.has_failed = true;
        let group = entry.found.add_failures(failure);
        let is_first = entry.illustrated.insert(group.cause.clone());
        (is_first || seed.is_some_and(|seed| group.seeds[0] == seed)).then(|| group.cause.clone())
    }

    pub fn illustrate(&mut self, test: usize, cause: &str, example: Example) {
        let (cause, example) = (cause.to_owned(), Some(example));
        self.entries[test].found.add_failures(Group { cause, count: 0, seeds: vec![], example });
    }

    pub fn progress(&self, elapsed: Duration) -> Progress {
        let tests = || self.entries.iter().filter(|entry| entry.kind != Kind::Ordinary);
        let runs = tests().map(|entry| entry.found.runs).sum();
        let seeds: u64 = tests().map(|entry| entry.seeds_taken).sum();
        let by_count = seeds as f64 / (self.quota() as f64 * tests().count() as f64).max(1.0);
        let by_time = self.budget.duration.map_or(0.0, |limit| elapsed.div_duration_f64(limit));
        Progress {
            done: by_count.max(by_time).min(1.0),
            runs,
            landmarks: tests().map(|entry| entry.found.landmarks).sum(),
            kept: tests().flat_map(|entry| &entry.guide).map(|it| it.kept().len()).sum(),
            failed: tests().map(|entry| entry.found.failed()).sum(),
            causes: tests().map(|entry| entry.found.failures.len()).sum(),
        }
    }

    /// The results, and warnings to go with them.
    pub fn close(mut self, is_interrupted: bool) -> (Results, BTreeSet<String>) {
        let was_stopped = is_interrupted || self.has_failed_fast();
        let is_cut_short = |entry: &Entry| entry.kind == Kind::Unknown && !was_stopped;
        let mut results = Results::default();
        for entry in self.entries.extract_if(.., |entry| is_cut_short(entry)) {
            let error = Some("the sweep ended before it was tried".to_owned());
            results.add_test(Test { error, ..entry.found });
        }
        for entry in self.entries.into_iter().filter(|entry| entry.kind == Kind::Simulated) {
            results.add_coverage(Coverage::new(&entry.found.suite, &entry.reached));
            let kept = entry.guide.as_ref().map(Guide::kept).unwrap_or_default();
            results.add_test(Test { seconds: entry.spent.as_secs_f64(), kept, ..entry.found });
            entry.sometimes.into_iter().for_each(|sometimes| results.add_sometimes(sometimes));
        }
        (results, self.warnings)
    }

    /// How many seeds each test gets.
    fn quota(&self) -> u64 {
        self.budget.seeds.map_or(u64::MAX, |total| self.budget.shard.share(total))
    }
}

impl Entry {
    fn is_open(&self, quota: u64) -> bool {
        match self.kind {
            Kind::Unknown => true,
            Kind::Simulated => self.seeds_taken < quota && self.found.error.is_none(),
            Kind::Ordinary => false,
        }
    }
}
