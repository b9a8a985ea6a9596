//! Which trials to run.
//!
//! Leaving out a fault shifts all that follows it. So a failure that hangs on timing seems to need
//! every fault before it, though a few cause it and the rest only set the stage. Taking those away
//! one by one gets nowhere. *Long shots* are random smaller sets, each with the timing dealt anew
//! by a branch that keeps the faults, tried in the hope that one fails too.

use std::collections::BTreeSet;

use sim_kernel::{Branch, Rng};

use crate::draws::{Draws, MAX_BRANCHES, Permit};
use crate::faults::Struck;

/// With this many faults or fewer every subset is tried, and with half as many whatever the effort.
const EXHAUSTIVE: usize = 8;
/// The most stretches that the faults are cut into before the long shots.
const STRETCHES: usize = 8;
/// Long shots end after so many misses in a row, for each fault that is left but one.
const MISSES_PER_FAULT: usize = 48;
const MOST_MISSES: usize = 400;
/// The shortest that a fault gets is about a thousandth.
const MAX_HALVINGS: u8 = 10;
/// Trials are made so many at a time, whatever the number of jobs.
const BATCH: usize = 8;

/// The ids of some faults, sorted.
type Set = Vec<u64>;

/// Runs the seed.
pub(super) trait Trials {
    type Halt;

    /// The first of `trials` that fails as before.
    fn first_to_fail(&mut self, trials: &[Draws], odds: Odds) -> Result<Option<Found>, Self::Halt>;

    /// Whether to try what is unlikely to help.
    fn has_effort_to_spare(&self) -> bool;
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Odds {
    Fair,
    /// A trial may be given up once it has gone far past the point at which the best run failed.
    Long,
}

pub(super) struct Found {
    pub(super) place: usize,
    pub(super) struck: Vec<Struck>,
}

/// Cuts down a run in which `faults` struck. Unless `trials` halts, none of those that are left can
/// be left out.
pub(super) fn minimise<T: Trials>(
    draws: Draws,
    faults: Vec<Struck>,
    trials: &mut T,
) -> Result<(), T::Halt> {
    let rng = Rng::from_seed(0, "shrinking", 0);
    let mut search = Search { best: draws, faults, trials, tried: BTreeSet::new(), rng };
    search.try_sets([Set::new()])?;
    search.try_subsets()?;
    search.drop_the_end()?;
    search.drop_kinds()?;
    search.drop_stretches(STRETCHES)?;
    search.try_long_shots()?;
    search.drop_all_that_can_go()?;
    search.shorten()?;
    search.drop_all_that_can_go()
}

struct Search<'a, T> {
    /// The simplest run that is known to fail, and its faults in the order in which they struck.
    best: Draws,
    faults: Vec<Struck>,
    trials: &'a mut T,
    tried: BTreeSet<Draws>,
    rng: Rng,
}

impl<T: Trials> Search<'_, T> {
    /// The best run with only the faults of `set`.
    fn only(&self, set: &[u64]) -> Draws {
        let permit = |&id: &u64| self.best.permit(id).unwrap_or(Permit { id, halvings: 0 });
        let faults = Some(set.iter().map(permit).collect());
        Draws { seed: self.best.seed, branches: self.best.branches.clone(), faults }
    }

    /// Goes on with the first of `trials` that fails too, and returns its place.
    fn attempt(&mut self, trials: Vec<Draws>, odds: Odds) -> Result<Option<usize>, T::Halt> {
        let mut seen = BTreeSet::new();
        let is_new = |(_, it): &(usize, Draws)| !self.tried.contains(it) && seen.insert(it.clone());
        let (places, mut trials): (Vec<_>, Vec<_>) =
            trials.into_iter().enumerate().filter(is_new).unzip();
        let place = self.trials.first_to_fail(&trials, odds)?.map(|Found { place, struck }| {
            self.best = trials.drain(place..).next().expect("it is one of them");
            self.faults = struck;
            places[place]
        });
        self.tried.extend(trials);
        Ok(place)
    }

    /// The same for `sets` that are smaller than the best.
    fn try_sets(&mut self, sets: impl IntoIterator<Item = Set>) -> Result<Option<usize>, T::Halt> {
        self.attempt(sets.into_iter().map(|set| self.only(&set)).collect(), Odds::Fair)
    }

    /// Leaves out each of `cuts` in turn, for good if the failure stays.
    fn cut(&mut self, mut cuts: &[Set]) -> Result<(), T::Halt> {
        while !cuts.is_empty() {
            let (ids, next) = (Struck::ids(&self.faults), &cuts[..cuts.len().min(BATCH)]);
            let without = |(place, cut): (usize, &Set)| {
                let left = ids.iter().copied().filter(|id| cut.binary_search(id).is_err());
                Some((place, left.collect::<Set>())).filter(|(_, left)| left.len() < ids.len())
            };
            let (places, sets): (Vec<_>, Vec<_>) =
                next.iter().enumerate().filter_map(without).unzip();
            cuts = &cuts[self.try_sets(sets)?.map_or(next.len(), |found| places[found] + 1)..];
        }
        Ok(())
    }

    /// Finds where the failure's cause ends. What comes before is not disturbed by that.
    fn drop_the_end(&mut self) -> Result<(), T::Halt> {
        let mut too_few = 0;
        while too_few + 1 < self.faults.len() {
            let count = (too_few + self.faults.len()) / 2;
            if self.try_sets([Struck::ids(&self.faults[..count])])?.is_none() {
                too_few = count;
            }
        }
        Ok(())
    }

    fn drop_kinds(&mut self) -> Result<(), T::Halt> {
        let mut kinds = BTreeSet::new();
        kinds.extend(self.faults.iter().map(Struck::kind));
        let of_kind = |kind| Struck::ids(self.faults.iter().filter(|fault| fault.kind() == kind));
        let cuts: Vec<_> = kinds.into_iter().map(of_kind).collect();
        self.cut(&cuts)
    }

    /// Halves, then quarters, and so on, while there are at most `most` stretches.
    fn drop_stretches(&mut self, most: usize) -> Result<(), T::Halt> {
        let mut length = self.faults.len();
        while length > 1 && self.faults.len() / length.div_ceil(2) <= most {
            length = length.div_ceil(2);
            self.cut(&self.faults.rchunks(length).map(Struck::ids).collect::<Vec<_>>())?;
        }
        Ok(())
    }

    /// A fault that seemed needed may not be once another is gone, and some can only go together.
    fn drop_all_that_can_go(&mut self) -> Result<(), T::Halt> {
        loop {
            let count = self.faults.len();
            self.drop_stretches(usize::MAX)?;
            if self.faults.len() == count && !self.try_subsets()? {
                return Ok(());
            }
        }
    }

    /// The smallest first. Returns whether one failed.
    fn try_subsets(&mut self) -> Result<bool, T::Halt> {
        let faults = self.faults.clone();
        if faults.len()
            > if self.trials.has_effort_to_spare() { EXHAUSTIVE } else { EXHAUSTIVE / 2 }
        {
            return Ok(false);
        }
        let mut masks: Vec<u32> = (0..(1 << faults.len()) - 1).collect();
        masks.sort_by_key(|mask| mask.count_ones());
        let subset = |mask: u32| {
            Struck::ids(
                faults.iter().zip(0..).filter(|(_, bit)| mask >> bit & 1 == 1).map(|it| it.0),
            )
        };
        Ok(self.try_sets(masks.into_iter().map(subset))?.is_some())
    }

    fn try_long_shots(&mut self) -> Result<(), T::Halt> {
        let mut misses = 0;
        while misses < MOST_MISSES.min(self.faults.len().saturating_sub(1) * MISSES_PER_FAULT)
            && self.trials.has_effort_to_spare()
        {
            let shots = (0..BATCH).map(|_| self.long_shot()).collect();
            misses = if self.attempt(shots, Odds::Long)?.is_some() { 0 } else { misses + BATCH };
        }
        Ok(())
    }

    fn long_shot(&mut self) -> Draws {
        let set = smaller_set(&self.faults, &mut self.rng);
        let mut draws = self.only(&set);
        // Up to the first fault that is left out, the run is known to be on the right way.
        let first = self.faults.iter().position(|fault| set.binary_search(&fault.id).is_err());
        let latest = first.expect("the set is smaller");
        let at = self.faults[[latest, latest, latest, self.rng.pick(latest + 1)][self.rng.pick(4)]]
            .after();
        draws.branches.retain(|branch| !branch.keeps_faults || branch.at < at);
        if draws.branches.len() < MAX_BRANCHES {
            draws.branches.push(Branch { at, variant: self.rng.next_u64(), keeps_faults: true });
            draws.branches.sort();
        }
        draws
    }

    /// Halves each fault as often as the failure stays, by bisection.
    fn shorten(&mut self) -> Result<(), T::Halt> {
        let passing = self.faults.iter().rev().filter(|fault| !fault.is_standing());
        for id in passing.map(|fault| fault.id).collect::<Vec<_>>() {
            let (mut enough, mut too_many) = (0, MAX_HALVINGS + 1);
            while enough + 1 < too_many && self.faults.iter().any(|fault| fault.id == id) {
                let halvings = (enough + too_many) / 2;
                let mut draws = self.only(&Struck::ids(&self.faults));
                let permits = draws.faults.iter_mut().flatten();
                permits.filter(|permit| permit.id == id).for_each(|it| it.halvings = halvings);
                match self.attempt(vec![draws], Odds::Fair)? {
                    Some(_) => enough = halvings,
                    None => too_many = halvings,
                }
            }
        }
        Ok(())
    }
}

/// Some of `faults`, of which there are at least two. Faults work together when they are close, and
/// the last is known to matter, so late ones are the likeliest to stay.
fn smaller_set(faults: &[Struck], rng: &mut Rng) -> Set {
    let mut kept: Vec<_> = faults.iter().collect();
    if rng.below(4) == 0 {
        let kind = faults[rng.pick(faults.len())].kind();
        kept.retain(|fault| fault.kind() != kind);
    }
    let size = match rng.below(3) {
        0 => 1 + rng.pick(faults.len().min(9) - 1),
        1 => faults.len().div_ceil(2),
        _ => faults.len() - 1 - rng.pick(faults.len() / 4),
    };
    let is_from_the_start = rng.below(3) == 0;
    let mut spares_standing = rng.below(4) != 0;
    while kept.len() > size {
        let passing = (0..kept.len()).filter(|&at| !spares_standing || !kept[at].is_standing());
        let passing: Vec<_> = passing.collect();
        if passing.len() <= 1 {
            spares_standing = false;
            continue;
        }
        let early = rng.pick(passing.len()).min(rng.pick(passing.len()));
        kept.remove(passing[if is_from_the_start { 0 } else { early }]);
    }
    Struck::ids(kept)
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use sim_kernel::Time;

    use super::*;

    struct Subject<F> {
        fails: F,
        best: Draws,
        trials: usize,
    }

    fn ids(draws: &Draws) -> Set {
        draws.faults.iter().flatten().map(|permit| permit.id).collect()
    }

    fn fault(id: u64) -> Struck {
        Struck { id, time: Time::from_nanos(id), what: format!("kind{} x", id % 3) }
    }

    impl<F: Fn(&[u64], &Draws) -> bool> Trials for Subject<F> {
        type Halt = Infallible;

        fn first_to_fail(
            &mut self,
            trials: &[Draws],
            _: Odds,
        ) -> Result<Option<Found>, Infallible> {
            let mut counted = trials.iter().inspect(|_| self.trials += 1);
            Ok(counted.position(|draws| (self.fails)(&ids(draws), draws)).map(|place| {
                self.best = trials[place].clone();
                Found { place, struck: ids(&self.best).into_iter().map(fault).collect() }
            }))
        }

        fn has_effort_to_spare(&self) -> bool {
            self.trials < 2_000
        }
    }

    /// The last run that failed, and how many were tried.
    fn shrunk(count: u64, fails: impl Fn(&[u64], &Draws) -> bool) -> (Draws, usize) {
        let mut subject = Subject { fails, best: Draws::default(), trials: 0 };
        let Ok(()) = minimise(Draws::default(), (0..count).map(fault).collect(), &mut subject);
        (subject.best, subject.trials)
    }

    #[test]
    fn a_few_culprits_are_found_among_many_in_few_trials() {
        let culprits = [3, 500, 997];
        let (best, trials) = shrunk(1000, |ids, _| culprits.iter().all(|id| ids.contains(id)));
        assert_eq!(ids(&best), culprits);
        assert!(trials < 200, "{trials}");
    }

    #[test]
    fn many_culprits_are_found_too() {
        let culprits: Set = (0..300).step_by(7).collect();
        let (best, _) = shrunk(300, |ids, _| culprits.iter().all(|id| ids.contains(id)));
        assert_eq!(ids(&best), culprits);
    }

    #[test]
    fn a_failure_that_needs_no_fault_takes_one_trial() {
        let (best, trials) = shrunk(40, |_, _| true);
        assert_eq!((best.faults, trials), (Some(vec![]), 1));
    }

    #[test]
    fn faults_that_can_only_go_together_go() {
        let mirrored = |ids: &[u64]| ids.iter().all(|id| ids.contains(&(11 - id)));
        assert_eq!(ids(&shrunk(12, |ids, _| ids.contains(&2) && mirrored(ids)).0), [2, 9]);
    }

    #[test]
    fn among_few_faults_the_smallest_set_is_found() {
        assert_eq!(ids(&shrunk(8, |ids, _| ids == [1, 6] || ids == [0, 2, 3, 7]).0), [1, 6]);
    }

    #[test]
    fn a_fault_is_cut_to_the_length_that_it_needs() {
        let needed = [Permit { id: 2, halvings: 3 }, Permit { id: 5, halvings: MAX_HALVINGS }];
        let (best, _) = shrunk(8, |_, draws| {
            let permits = || draws.faults.iter().flatten();
            needed.iter().all(|need| permits().any(|it| it.id == need.id && it <= need))
        });
        assert_eq!(best.faults.unwrap(), needed);
    }

    #[test]
    fn a_failure_that_hangs_on_timing_is_set_on_a_smaller_stage() {
        let culprits = [97, 99, 100];
        for world in 0..8 {
            // Any change before the last culprit deals the timing anew, and one deal in 30 fails.
            let fails = |ids: &[u64], draws: &Draws| {
                let stage = || ids.iter().copied().filter(|&id| id <= 100);
                let all = stage().chain(draws.branches.iter().map(|branch| branch.variant));
                let deal = all.fold(0_u64, |hash, it| hash.wrapping_mul(1009).wrapping_add(it));
                culprits.iter().all(|id| ids.contains(id))
                    && (stage().count() == 101 || Rng::from_seed(world, "", deal).below(30) == 0)
            };
            let (best, _) = shrunk(150, fails);
            assert!(ids(&best).len() <= 5, "{best:?}");
        }
    }
}
