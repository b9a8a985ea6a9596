//! Which sets of faults to try.
//!
//! Leaving out a fault shifts all that follows it, so a fault that seemed needed may not be once
//! another is gone. The search therefore starts over after every round that made progress.

use std::collections::BTreeSet;

use super::Struck;

/// With this many faults or fewer every subset is tried, so the result is the smallest there is.
const EXHAUSTIVE: usize = 8;
/// With this many or fewer, every pair is left out.
const PAIRWISE: usize = 24;

/// Calls `trial` with ever fewer of `faults`, until none can go or it returns an error. It returns
/// the faults that struck if the failure was the same.
pub(super) fn minimise<E>(
    faults: Vec<Struck>,
    trial: impl FnMut(&[Struck]) -> Result<Option<Vec<Struck>>, E>,
) -> Result<(), E> {
    let mut search = Search { faults, trial, tried: BTreeSet::new() };
    search.keep(|_, _| false)?;
    loop {
        let before = search.faults.len();
        search.drop_kinds()?;
        search.drop_stretches()?;
        if search.faults.len() == before && !search.try_combinations()? {
            return Ok(());
        }
    }
}

struct Search<T> {
    faults: Vec<Struck>,
    trial: T,
    tried: BTreeSet<Vec<u64>>,
}

impl<E, T: FnMut(&[Struck]) -> Result<Option<Vec<Struck>>, E>> Search<T> {
    /// Goes on with only the faults that are `wanted`, if that fails too. Returns whether it did.
    fn keep(&mut self, wanted: impl Fn(usize, &Struck) -> bool) -> Result<bool, E> {
        let kept = self.faults.iter().enumerate().filter(|&(index, fault)| wanted(index, fault));
        let kept: Vec<_> = kept.map(|(_, fault)| fault.clone()).collect();
        if kept.len() == self.faults.len() || !self.tried.insert(Struck::ids(&kept)) {
            return Ok(false);
        }
        let struck = (self.trial)(&kept)?.filter(|struck| struck.len() < self.faults.len());
        Ok(struck.map(|struck| self.faults = struck).is_some())
    }

    fn drop_kinds(&mut self) -> Result<(), E> {
        let kinds: BTreeSet<_> = self.faults.iter().map(|fault| fault.kind().to_owned()).collect();
        kinds.iter().try_for_each(|kind| self.keep(|_, fault| fault.kind() != kind).map(drop))
    }

    /// Halves, then quarters, and so on. From the end, where a change disturbs the least.
    fn drop_stretches(&mut self) -> Result<(), E> {
        let mut length = self.faults.len();
        while length > 1 {
            length = length.div_ceil(2);
            let mut end = self.faults.len();
            while end > 0 {
                let start = end.saturating_sub(length);
                self.keep(|index, _| !(start..end).contains(&index))?;
                end = start.min(self.faults.len());
            }
        }
        Ok(())
    }

    /// For faults that can only go together. Stops at the first success.
    fn try_combinations(&mut self) -> Result<bool, E> {
        let count = self.faults.len();
        let mut masks: Vec<u32> = if count <= EXHAUSTIVE {
            (0..1 << count).collect()
        } else if count <= PAIRWISE {
            (0..count).flat_map(|a| (0..a).map(move |b| !(1 << a | 1 << b))).collect()
        } else {
            Vec::new()
        };
        masks.sort_by_key(|mask| mask.count_ones());
        for mask in masks {
            if self.keep(|index, _| mask >> index & 1 == 1)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The last set that failed, and how many were tried.
    fn shrunk(count: u64, fails: impl Fn(&[u64]) -> bool) -> (Vec<u64>, usize) {
        let fault = |id| Struck { id, time: String::new(), what: format!("kind{} x", id % 3) };
        let (mut best, mut trials) = ((0..count).collect(), 0);
        let result = minimise::<()>((0..count).map(fault).collect(), |faults| {
            trials += 1;
            let ids = Struck::ids(faults);
            Ok(fails(&ids).then(|| best = ids).map(|()| faults.to_vec()))
        });
        result.unwrap();
        (best, trials)
    }

    #[test]
    fn a_few_culprits_are_found_among_many_in_few_trials() {
        let culprits = [3, 500, 997];
        let (best, trials) = shrunk(1000, |ids| culprits.iter().all(|id| ids.contains(id)));
        assert_eq!(best, culprits);
        assert!(trials < 100, "{trials}");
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
}
