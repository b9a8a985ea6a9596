//! Which of a host's ready tasks goes first.
//!
//! Choosing evenly almost never lets one task get far ahead of another, and some bugs need just
//! that. So half of the seeds rank the tasks. A rank only decides among those that are ready, and
//! yields to a task that has waited long, so no core idles and no spinner shuts the others out.

use std::collections::VecDeque;

use super::task::{Rank, Tasks};
use crate::base::{TaskId, TaskKey, Variation};
use crate::{Rng, Time};

/// A task that has waited this long outranks the rest: a longer stall would be a fault.
const PATIENCE_NANOS: u64 = 5_000_000;
/// One choice in this many ignores ranks, which ends a wait even where polls take no time.
const LOTTERY: u64 = 1024;
/// A choice compares no more tasks than this, however many are ready.
const WINDOW: usize = 32;
/// How many demotions `Priorities` remembers.
const MAX_DEMOTED: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// PCT: each task has a random priority, and now and then the leader drops to the bottom.
    Priorities,
    /// One task goes after all others, which are equal.
    Starvation,
}

/// The ranks of a run that does not choose evenly.
pub(crate) struct Ranking {
    kind: Kind,
    salt: u64,
    /// The lowest first.
    demoted: VecDeque<TaskKey>,
    /// How many choices have been made.
    choices: u64,
    next_change: u64,
    /// The most choices between two changes, early in the run.
    horizon: u64,
}

impl Ranking {
    /// Any four seeds in a row try every strategy, and the first choose evenly.
    pub(crate) fn of_seed(seed: u64) -> Option<Box<Ranking>> {
        let kind = match seed % 4 {
            2 => Kind::Priorities,
            3 => Kind::Starvation,
            _ => return None,
        };
        let mut rng = Rng::from_seed(seed, "strategy", 0);
        let scale = 1 << rng.below(9);
        let (horizon, next_change) = match kind {
            Kind::Priorities => (4 * scale, rng.below(4 * scale)),
            Kind::Starvation => (32 * scale, 0),
        };
        let (salt, demoted) = (rng.next_u64(), VecDeque::new());
        Some(Box::new(Ranking { kind, salt, demoted, choices: 0, next_change, horizon }))
    }

    /// The length of a run is not known, so changes grow rarer: there are a few at every scale.
    fn demote(&mut self, task: TaskKey, tasks: &mut Tasks, rng: &mut Rng) {
        self.demoted.push_front(task);
        let most = if self.kind == Kind::Starvation { 1 } else { MAX_DEMOTED };
        for (place, &key) in self.demoted.iter().enumerate().rev() {
            if let Some(task) = tasks.get_mut(key) {
                task.rank = if place < most { place as Rank } else { self.usual_rank(task.id) };
            }
        }
        self.demoted.truncate(most);
        self.next_change = self.choices + 1 + rng.below(self.horizon.max(self.choices));
    }

    /// That of a task which is not demoted.
    pub(crate) fn usual_rank(&self, task: TaskId) -> Rank {
        if self.kind == Kind::Starvation {
            return Rank::MAX;
        }
        let mixed = (self.salt ^ task.get()).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mixed = (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
        (mixed >> 32) as Rank | MAX_DEMOTED as Rank
    }
}

pub(crate) struct Strategy {
    pub(crate) rng: Rng,
    pub(crate) ranking: Option<Box<Ranking>>,
}

impl Strategy {
    pub(crate) fn of_seed(seed: u64, variation: &Variation) -> Strategy {
        let rng = Rng::from_seed(seed, "scheduling", 0).varied_by(variation);
        Strategy { rng, ranking: Ranking::of_seed(seed) }
    }

    /// An index into a ready list of `len` entries. `best` finds the leader from an index on.
    #[inline(always)]
    pub(crate) fn choose(
        &mut self,
        len: usize,
        tasks: &mut Tasks,
        best: impl Fn(&Tasks, usize) -> (usize, Candidate),
    ) -> usize {
        let drawn = self.rng.pick(len);
        if len > 1 && self.ranking.is_some() {
            self.choose_ranked(drawn, tasks, best)
        } else {
            drawn
        }
    }

    #[inline(never)]
    fn choose_ranked(
        &mut self,
        drawn: usize,
        tasks: &mut Tasks,
        best: impl Fn(&Tasks, usize) -> (usize, Candidate),
    ) -> usize {
        let Some(ranking) = &mut self.ranking else { return drawn };
        let (mut index, leader) = best(tasks, drawn);
        let victim_is_gone = ranking.kind == Kind::Starvation
            && ranking.demoted.front().is_some_and(|&task| tasks.get(task).is_none());
        if let Some(task) = leader.task
            && (ranking.choices >= ranking.next_change || victim_is_gone)
        {
            ranking.demote(task, tasks, &mut self.rng);
            (index, _) = best(tasks, drawn);
        }
        ranking.choices += 1;
        if self.rng.below(LOTTERY) == 0 { drawn } else { index }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Candidate {
    rank: Rank,
    task: Option<TaskKey>,
}

impl Candidate {
    /// What has no task is not kept waiting.
    pub(crate) const UNRANKED: Candidate = Candidate { rank: Rank::MAX, task: None };

    /// `ready_at` is given if it is the task's thread that waits.
    #[inline(always)]
    pub(crate) fn of(tasks: &Tasks, key: TaskKey, ready_at: Option<Time>, now: Time) -> Candidate {
        let task = &tasks[key];
        match now.nanos_since(ready_at.unwrap_or(task.ready_at)) {
            ..PATIENCE_NANOS => Candidate { rank: task.rank, task: Some(key) },
            _ => Candidate::UNRANKED,
        }
    }
}

/// The highest ranked of the entries from `first` on, and the earliest of equals.
#[inline(always)]
pub(crate) fn best_of(
    len: usize,
    first: usize,
    entry: impl Fn(usize) -> Candidate,
) -> (usize, Candidate) {
    let (mut index, mut best, mut highest) = (first, first, entry(first).rank);
    for _ in 1..len.min(WINDOW) {
        if highest == Rank::MAX {
            break;
        }
        index = if index + 1 == len { 0 } else { index + 1 };
        let rank = entry(index).rank;
        // Ranks are random, so no branch on them is foreseen.
        best = std::hint::select_unpredictable(rank > highest, index, best);
        highest = highest.max(rank);
    }
    (best, entry(best))
}
