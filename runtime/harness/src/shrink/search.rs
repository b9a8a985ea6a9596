//! Which sets of faults to try.
//!
//! Leaving out a fault shifts all that follows it, so a fault that seemed needed may not be once
//! another is gone. The search therefore starts over after every round that made progress.
//!
//! For the same reason a failure that hangs on timing seems to need every fault before it, though
//! a few cause it and the rest only set the stage. Taking those away one by one gets nowhere.
//! *Long shots* are random sets that are much smaller, tried in the hope that one fails too.

use std::collections::BTreeSet;

use sim_kernel::Rng;

use crate::faults::Struck;

/// With this many faults or fewer every subset is tried, so the result is the smallest there is.
const EXHAUSTIVE: usize = 8;
/// With this many or fewer, every pair is left out.
const PAIRWISE: usize = 16;
/// So few faults are not worth any long shots.
const SHORT: usize = 4;
/// How many stretches the first round cuts the faults into. One that fails doubles that.
const LEAST_EFFORT: usize = 8;
/// The search gives up after a round of this effort, or of as much as there are faults.
const MOST_EFFORT: usize = 64;
const LONG_SHOTS_PER_EFFORT: usize = 8;

/// The ids of some faults, sorted.
pub(super) type Set = Vec<u64>;

/// Runs the seed.
pub(super) trait Trials {
    type Halt;

    /// The place of the first of `sets` with which it fails as before, and the faults that struck.
    fn first_to_fail(&mut self, sets: &[Set]) -> Result<Option<(usize, Vec<Struck>)>, Self::Halt>;
}

/// Tries ever fewer of `faults`, until it gives up or `trials` halts.
pub(super) fn minimise<T: Trials>(faults: Vec<Struck>, trials: &mut T) -> Result<(), T::Halt> {
    let (original, rng) = (faults.clone(), Rng::from_seed(0, "shrinking", 0));
    let mut search = Search { original, faults, trials, tried: BTreeSet::new(), rng };
    search.try_sets([Set::new()])?;
    let mut effort = LEAST_EFFORT;
    loop {
        let before = search.faults.len();
        search.drop_kinds()?;
        search.drop_stretches(effort)?;
        // While cuts take off only a little, a long shot is the better use of a trial.
        let is_slow = search.faults.len() * 4 > before * 3;
        if is_slow {
            search.try_long_shots(effort.min(MOST_EFFORT) * LONG_SHOTS_PER_EFFORT)?;
        }
        if search.faults.len() < before || search.try_combinations(effort)? {
            continue;
        }
        if effort >= MOST_EFFORT.max(before) {
            return Ok(());
        }
        effort *= 2;
    }
}

struct Search<'a, T> {
    original: Vec<Struck>,
    /// The fewest that are known to fail, in the order in which they struck.
    faults: Vec<Struck>,
    trials: &'a mut T,
    tried: BTreeSet<Set>,
    rng: Rng,
}

impl<T: Trials> Search<'_, T> {
    /// Goes on with the first of `sets` that is smaller and fails too, and returns its place.
    fn try_sets(&mut self, sets: impl IntoIterator<Item = Set>) -> Result<Option<usize>, T::Halt> {
        let mut seen = BTreeSet::new();
        let is_new = |(_, set): &(usize, Set)| {
            set.len() < self.faults.len() && !self.tried.contains(set) && seen.insert(set.clone())
        };
        let (places, mut sets): (Vec<_>, Vec<_>) =
            sets.into_iter().enumerate().filter(is_new).unzip();
        let found = self.trials.first_to_fail(&sets)?;
        let place = found.map(|(index, struck)| {
            sets.truncate(index + 1);
            self.faults = struck;
            places[index]
        });
        self.tried.extend(sets);
        Ok(place)
    }

    /// Leaves out each of `cuts` in turn, for good if the failure stays.
    fn cut(&mut self, mut cuts: &[Set]) -> Result<(), T::Halt> {
        // Each set is nearly as long as the list of faults, so few are made at a time.
        const AT_A_TIME: usize = 32;
        while !cuts.is_empty() {
            let (ids, next) = (Struck::ids(&self.faults), &cuts[..cuts.len().min(AT_A_TIME)]);
            let without = |cut: &Set| -> Set {
                ids.iter().copied().filter(|id| cut.binary_search(id).is_err()).collect()
            };
            let found = self.try_sets(next.iter().map(without))?;
            cuts = &cuts[found.map_or(next.len(), |place| place + 1)..];
        }
        Ok(())
    }

    fn drop_kinds(&mut self) -> Result<(), T::Halt> {
        let kinds: BTreeSet<_> = self.faults.iter().map(Struck::kind).collect();
        let of_kind = |kind| Struck::ids(self.faults.iter().filter(|fault| fault.kind() == kind));
        let cuts: Vec<_> = kinds.into_iter().map(of_kind).collect();
        self.cut(&cuts)
    }

    /// Halves, then quarters, and so on. From the end, where a change disturbs the least.
    fn drop_stretches(&mut self, most: usize) -> Result<(), T::Halt> {
        let mut length = self.faults.len();
        while length > 1 {
            length = length.div_ceil(2);
            // Past the limit only the last is tried, which finds where the failure's cause ends.
            let count = if self.faults.len() / length <= most { usize::MAX } else { 1 };
            let cuts: Vec<_> = self.faults.rchunks(length).take(count).map(Struck::ids).collect();
            self.cut(&cuts)?;
        }
        Ok(())
    }

    /// For faults that can only go together. Returns whether some did.
    fn try_combinations(&mut self, effort: usize) -> Result<bool, T::Halt> {
        let count = self.faults.len();
        let mut masks: Vec<u32> = if count <= EXHAUSTIVE {
            (0..1 << count).collect()
        } else if count <= PAIRWISE && effort > LEAST_EFFORT {
            (0..count).flat_map(|a| (0..a).map(move |b| !(1 << a | 1 << b))).collect()
        } else {
            Vec::new()
        };
        masks.sort_by_key(|mask| mask.count_ones());
        let faults = self.faults.clone();
        let subset = |mask: u32| {
            Struck::ids((0..count).filter(|index| mask >> index & 1 == 1).map(|i| &faults[i]))
        };
        Ok(self.try_sets(masks.into_iter().map(subset))?.is_some())
    }

    /// Stops at the first that hits.
    fn try_long_shots(&mut self, count: usize) -> Result<(), T::Halt> {
        if self.faults.len() <= SHORT {
            return Ok(());
        }
        let shot = |_| long_shot(&self.faults, &self.original, &mut self.rng);
        let sets: Vec<_> = (0..count).map(shot).collect();
        self.try_sets(sets).map(drop)
    }
}

/// Half to three quarters of `faults`, or of those of some kinds, and perhaps one of `original`
/// that was dropped before. Faults work together when they are close, so most shots keep a stretch.
fn long_shot(faults: &[Struck], original: &[Struck], rng: &mut Rng) -> Set {
    let share_of_kinds = [1.0, 0.6][rng.pick(2)];
    let mut kinds: BTreeSet<_> = faults.iter().map(Struck::kind).collect();
    kinds.retain(|_| rng.chance(share_of_kinds));
    let chosen = faults.iter().filter(|fault| kinds.contains(fault.kind()));
    let (standing, mut passing): (Vec<_>, Vec<_>) = chosen.partition(|fault| fault.is_standing());

    let size = faults.len() / 2 + rng.pick(faults.len() / 4 + 1);
    let excess = passing.len().saturating_sub(size.saturating_sub(standing.len()));
    match rng.pick(3) {
        0 => drop(passing.drain(..excess)),
        1 => passing = passing[rng.pick(excess + 1)..][..passing.len() - excess].to_vec(),
        // The later a fault, the likelier it stays.
        _ => {
            let mut early = |count| rng.pick(count).min(rng.pick(count));
            (0..excess).for_each(|_| _ = passing.remove(early(passing.len())));
        }
    }
    let stranger = rng.chance(0.5).then(|| &original[rng.pick(original.len())]);
    let mut set = Struck::ids(standing.into_iter().chain(passing).chain(stranger));
    set.dedup();
    set
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use super::*;

    struct Subject<F> {
        fails: F,
        best: Set,
        trials: usize,
    }

    fn fault(id: u64) -> Struck {
        Struck { id, time: String::new(), what: format!("kind{} x", id % 3) }
    }

    impl<F: Fn(&[u64]) -> bool> Trials for Subject<F> {
        type Halt = Infallible;

        fn first_to_fail(
            &mut self,
            sets: &[Set],
        ) -> Result<Option<(usize, Vec<Struck>)>, Infallible> {
            let found = sets.iter().inspect(|_| self.trials += 1).position(|set| (self.fails)(set));
            Ok(found.map(|index| {
                self.best = sets[index].clone();
                (index, self.best.iter().copied().map(fault).collect())
            }))
        }
    }

    /// The last set that failed, and how many were tried.
    fn shrunk(count: u64, fails: impl Fn(&[u64]) -> bool) -> (Set, usize) {
        let mut subject = Subject { fails, best: (0..count).collect(), trials: 0 };
        let Ok(()) = minimise((0..count).map(fault).collect(), &mut subject);
        (subject.best, subject.trials)
    }

    #[test]
    fn a_few_culprits_are_found_among_many_in_few_trials() {
        let culprits = [3, 500, 997];
        let (best, trials) = shrunk(1000, |ids| culprits.iter().all(|id| ids.contains(id)));
        assert_eq!(best, culprits);
        assert!(trials < 100, "{trials}");
    }

    #[test]
    fn many_culprits_are_found_too() {
        let culprits: Set = (0..300).step_by(7).collect();
        assert_eq!(shrunk(300, |ids| culprits.iter().all(|id| ids.contains(id))).0, culprits);
    }

    #[test]
    fn a_failure_that_needs_no_fault_takes_one_trial() {
        assert_eq!(shrunk(40, |_| true), (vec![], 1));
    }

    #[test]
    fn faults_that_can_only_go_together_go() {
        let mirrored = |ids: &[u64]| ids.iter().all(|id| ids.contains(&(11 - id)));
        assert_eq!(shrunk(12, |ids| ids.contains(&2) && mirrored(ids)).0, [2, 9]);
    }

    #[test]
    fn among_few_faults_the_smallest_set_is_found() {
        assert_eq!(shrunk(8, |ids| ids == [1, 6] || ids == [0, 2, 3, 7]).0, [1, 6]);
    }

    #[test]
    fn a_failure_that_hangs_on_timing_is_set_on_a_smaller_stage() {
        let culprits = [97, 99, 100];
        for world in 0..8 {
            // Any change before the last culprit deals the timing anew, and one deal in 30 fails.
            let fails = |ids: &[u64]| {
                let stage = || ids.iter().filter(|&&id| id <= 100);
                let deal =
                    stage().fold(0_u64, |hash, id| hash.wrapping_mul(1009).wrapping_add(*id));
                culprits.iter().all(|id| ids.contains(id))
                    && (stage().count() == 101 || Rng::from_seed(world, "", deal).below(30) == 0)
            };
            let (best, _) = shrunk(150, fails);
            assert!(best.len() <= 5, "{best:?}");
        }
    }
}
