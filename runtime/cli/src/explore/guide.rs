//! Guided search: which earlier run of a test to continue, and from where.
//!
//! A run reports the *landmarks* that it reaches. They are only numbers here, whatever makes them.
//! The fewer runs have reached one, the likelier a run that did is continued. That run is made
//! again with a branch, from which it draws otherwise.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use sim_harness::{Branches, MAX_BRANCHES};
use sim_kernel::{Branch, Moment, Rng, Time};

use crate::results::MAX_KEPT;

/// So many of the runs are fresh seeds, however much there is to continue.
const FRESH_SHARE: f64 = 0.5;
/// A landmark that more than one run in so many reaches needs no help.
const COMMON: u64 = 4;
/// One run may be a dead end, so a landmark keeps a few.
const KEPT_PER_LANDMARK: usize = 4;
/// Shrinking adds branches of its own.
const MAX_DEPTH: usize = MAX_BRANCHES / 2;

/// A seed, and where its run branches.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Path {
    pub seed: u64,
    pub branches: Branches,
}

pub struct Guide {
    runs: u64,
    landmarks: BTreeMap<u64, Landmark>,
    /// What earlier sweeps kept. The code may have changed, so running each shows what it reaches.
    inherited: Vec<Path>,
    rng: Rng,
}

#[derive(Default)]
struct Landmark {
    runs: u64,
    /// Runs up to the moment at which they reached it.
    kept: Vec<(Path, Moment)>,
}

impl Guide {
    pub fn new(inherited: &[String], rng: Rng) -> Self {
        let inherited = inherited.iter().rev().filter_map(|text| Path::parse(text)).collect();
        Self { runs: 0, landmarks: BTreeMap::new(), inherited, rng }
    }

    /// The run to make next, unless that is a fresh seed.
    pub fn choose(&mut self) -> Option<Path> {
        if self.rng.chance(FRESH_SHARE) {
            return None;
        } else if let Some(path) = self.inherited.pop() {
            return Some(path);
        }
        // The blocks of one event are reached equally often, and must not outweigh a smaller one.
        let mut by_runs = BTreeMap::<u64, Vec<_>>::new();
        for landmark in self.landmarks.values().filter(|it| it.runs * COMMON <= self.runs) {
            by_runs.entry(landmark.runs).or_default().push(&landmark.kept);
        }
        // A continuation reaches its landmark again, so each soon has had its turn.
        let weight = |runs: &u64| (1 << 48) / runs.saturating_pow(2) + 1;
        let mut ticket = self.rng.below(by_runs.keys().map(weight).sum());
        let mut wins = |runs| ticket.checked_sub(weight(runs)).map(|left| ticket = left).is_none();
        let (_, equals) = by_runs.iter().find(|(runs, _)| wins(runs))?;
        let kept = equals[self.rng.pick(equals.len())];
        let (path, reached) = &kept[self.rng.pick(kept.len())];
        let at = if self.rng.below(3) == 0 { before(*reached, &mut self.rng) } else { *reached };
        let mut path = path.up_to(at);
        let branches = &mut path.branches.0;
        // It would be of no consequence before the new one.
        branches.pop_if(|last| last.at == at);
        branches.push(Branch { at, variant: self.rng.below(1 << 32), keeps_faults: false });
        (branches.len() <= MAX_DEPTH).then_some(path)
    }

    pub fn learn(&mut self, path: &Path, landmarks: impl Iterator<Item = (u64, Moment)>) {
        self.runs += 1;
        let last_branch = path.branches.0.last().map(|branch| branch.at);
        for (id, at) in landmarks {
            let Landmark { runs, kept } = self.landmarks.entry(id).or_default();
            *runs += 1;
            // Up to its last branch, it is a run that has been seen before.
            if kept.is_empty() || *runs * 2 <= self.runs && Some(at) > last_branch {
                kept.push((path.up_to(at), at));
            }
            if kept.len() > KEPT_PER_LANDMARK {
                let deepest = (0..kept.len())
                    .max_by_key(|&it| (kept[it].0.branches.0.len(), self.rng.next_u64()));
                let any = self.rng.pick(kept.len());
                kept.swap_remove(deepest.filter(|_| self.rng.chance(0.5)).unwrap_or(any));
            }
        }
    }

    pub fn landmarks(&self) -> u64 {
        self.landmarks.len() as u64
    }

    /// A run for each landmark that needs one, for later sweeps. The rarest comes first.
    pub fn kept(&self) -> Vec<String> {
        let mut landmarks: Vec<_> = self.landmarks.values().collect();
        landmarks.retain(|it| it.runs * 2 <= self.runs || !it.kept[0].0.branches.0.is_empty());
        landmarks.sort_by_key(|landmark| landmark.runs);
        let paths = landmarks.iter().map(|it| &it.kept[0].0).chain(self.inherited.iter().rev());
        let mut seen = BTreeSet::new();
        paths.filter(|path| seen.insert(*path)).take(MAX_KEPT).map(Path::to_string).collect()
    }
}

/// A moment before `at`, as likely to be a thousandth of the way back as half.
fn before(at: Moment, rng: &mut Rng) -> Moment {
    let mut back = |from: u64| {
        let most = from >> rng.below(11);
        from.saturating_sub(1 + rng.below(most))
    };
    match at.time.as_nanos() {
        0 => Moment { ticks: back(at.ticks), ..at },
        nanos => Moment { time: Time::from_nanos(back(nanos)), ticks: 0 },
    }
}

impl Path {
    pub fn of_seed(seed: u64) -> Self {
        Self { seed, branches: Branches::default() }
    }

    pub fn is_continued(&self) -> bool {
        !self.branches.0.is_empty()
    }

    fn parse(text: &str) -> Option<Self> {
        Branches::parse_with_seed(text).map(|(seed, branches)| Self { seed, branches })
    }

    fn up_to(&self, moment: Moment) -> Self {
        let branches = self.branches.0.iter().filter(|branch| branch.at <= moment);
        Self { seed: self.seed, branches: Branches(branches.copied().collect()) }
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}{}", self.seed, if self.is_continued() { " " } else { "" }, self.branches)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rare_landmark_is_continued_from_there_and_from_before() {
        let mut guide = Guide::new(&[], Rng::from_seed(0, "test", 0));
        let at = Moment { time: Time::from_nanos(1_000_000), ticks: 9 };
        for seed in 0..8 {
            guide.learn(&Path::of_seed(seed), (seed == 5).then_some((1, at)).into_iter());
        }
        let paths: Vec<_> = (0..100).filter_map(|_| guide.choose()).collect();
        assert!(paths.iter().all(|path| path.seed == 5));
        let starts = || paths.iter().map(|path| path.branches.0[0].at);
        assert!(starts().min() < Some(at) && starts().max() == Some(at));
    }
}
