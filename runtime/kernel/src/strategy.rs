//! Which of a host's ready tasks goes first.
//!
//! Choosing evenly almost never lets one task get far ahead of another, and some bugs need just
//! that. So half of the seeds rank the tasks. A rank only decides among those that are ready, and
//! yields to a task that has waited long, so no core idles and no spinner shuts the others out.

use std::collections::VecDeque;

use crate::dispatch::Ready;
use crate::pool::PoolKey;
use crate::task::TaskKey;
use crate::world::World;
use crate::{HostId, Rng};

/// A task that has waited this long outranks the rest: a longer stall would be a fault.
const PATIENCE_NANOS: u64 = 5_000_000;
/// One choice in this many ignores ranks, which ends a wait even where polls take no time.
const LOTTERY: u64 = 1024;
/// A choice compares no more tasks than this, however many are ready.
const WINDOW: usize = 32;
/// How many demotions `Priorities` remembers.
const MAX_DEMOTED: usize = 8;

type Rank = u64;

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
    fn demote(&mut self, task: TaskKey, rng: &mut Rng) {
        self.demoted.push_front(task);
        self.demoted.truncate(if self.kind == Kind::Starvation { 1 } else { MAX_DEMOTED });
        self.next_change = self.choices + 1 + rng.below(self.horizon.max(self.choices));
    }

    fn priority(&self, task: u64) -> Rank {
        let mixed = (self.salt ^ task).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93) | MAX_DEMOTED as Rank
    }
}

/// A list to choose from.
#[derive(Clone, Copy)]
pub(crate) enum Among {
    Host(HostId),
    Pool(PoolKey),
}

#[derive(Clone, Copy)]
struct Candidate {
    rank: Rank,
    task: Option<TaskKey>,
}

impl Candidate {
    /// What has no task, such as a guest, is not kept waiting.
    const UNRANKED: Candidate = Candidate { rank: Rank::MAX, task: None };
}

impl World {
    /// An index into the ready list `among`, which has `len` entries.
    #[inline(always)]
    pub(crate) fn choose(&mut self, among: Among, len: usize) -> usize {
        let drawn = self.order.pick(len);
        if len > 1 && self.ranking.is_some() {
            self.choose_ranked(among, len, drawn)
        } else {
            drawn
        }
    }

    #[inline(never)]
    fn choose_ranked(&mut self, among: Among, len: usize, drawn: usize) -> usize {
        let Some(mut ranking) = self.ranking.take() else { return drawn };
        let (mut index, leader) = self.best(&ranking, among, len, drawn);
        let victim_is_gone = ranking.kind == Kind::Starvation
            && ranking.demoted.front().is_some_and(|&task| self.tasks.get(task).is_none());
        if let Some(task) = leader.task
            && (ranking.choices >= ranking.next_change || victim_is_gone)
        {
            ranking.demote(task, &mut self.order);
            (index, _) = self.best(&ranking, among, len, drawn);
        }
        ranking.choices += 1;
        self.ranking = Some(ranking);
        if self.order.below(LOTTERY) == 0 { drawn } else { index }
    }

    /// The highest ranked of the entries from `first` on, and the earliest of equals.
    fn best(
        &self,
        ranking: &Ranking,
        among: Among,
        len: usize,
        first: usize,
    ) -> (usize, Candidate) {
        let mut best = (first, self.candidate(ranking, among, first));
        for index in (first + 1..len).chain(0..first).take(WINDOW - 1) {
            if best.1.rank == Rank::MAX {
                break;
            }
            let candidate = self.candidate(ranking, among, index);
            if candidate.rank > best.1.rank {
                best = (index, candidate);
            }
        }
        best
    }

    fn candidate(&self, ranking: &Ranking, among: Among, index: usize) -> Candidate {
        let ready = match among {
            Among::Host(host) => self.hosts[host].ready[index],
            Among::Pool(pool) => Ready::Task(self.pools[pool].ready[index]),
        };
        let (task, ready_at) = match ready {
            Ready::Task(task) => (Some(task), self.tasks[task].ready_at),
            Ready::Thread(thread) => (self.threads[thread].task, self.threads[thread].ready_at),
            Ready::Pool(key) => {
                return match self.pools.get(key).map_or(0, |pool| pool.eligible()) {
                    0 => Candidate::UNRANKED,
                    len => self.best(ranking, Among::Pool(key), len, 0).1,
                };
            }
        };
        let Some(key) = task.filter(|_| self.now.nanos_since(ready_at) < PATIENCE_NANOS) else {
            return Candidate::UNRANKED;
        };
        let rank = match (ranking.demoted.iter().position(|&other| other == key), ranking.kind) {
            (Some(place), _) => place as Rank,
            (None, Kind::Priorities) => ranking.priority(self.tasks[key].id.get()),
            (None, Kind::Starvation) => Rank::MAX,
        };
        Candidate { rank, task }
    }
}
