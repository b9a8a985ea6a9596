//! Which pages of a file take up room on the disk.

use std::collections::BTreeMap;
use std::ops::Range;

/// A set of page numbers kept as runs, so that reserving a terabyte costs one entry.
#[derive(Default)]
pub(super) struct Extents {
    /// The end of each run under its start. Runs neither overlap nor touch.
    runs: BTreeMap<u64, u64>,
    count: u64,
}

impl Extents {
    pub fn count(&self) -> u64 {
        self.count
    }

    /// How many of `pages` are not in the set.
    pub fn missing(&self, pages: Range<u64>) -> u64 {
        let overlap = |run: Range<u64>| run.end.min(pages.end) - run.start.max(pages.start);
        pages.end - pages.start - self.overlapping(pages.clone()).map(overlap).sum::<u64>()
    }

    pub fn insert(&mut self, mut pages: Range<u64>) {
        if self.missing(pages.clone()) == 0 {
            return;
        }
        for run in self.take(pages.start.saturating_sub(1)..pages.end + 1) {
            pages = pages.start.min(run.start)..pages.end.max(run.end);
        }
        self.put(pages);
    }

    pub fn remove(&mut self, pages: Range<u64>) {
        for run in self.take(pages.clone()) {
            self.put(run.start..pages.start);
            self.put(pages.end..run.end);
        }
    }

    /// The run that holds `page`, or else the next one.
    pub fn run_from(&self, page: u64) -> Option<Range<u64>> {
        let next = || self.runs.range(page..).next().map(|(&start, &end)| start..end);
        self.overlapping(page..page + 1).next().or_else(next)
    }

    fn overlapping(&self, pages: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let runs = self.runs.range(..pages.end).rev().map(|(&start, &end)| start..end);
        runs.take_while(move |run| !pages.is_empty() && run.end > pages.start)
    }

    fn take(&mut self, pages: Range<u64>) -> Vec<Range<u64>> {
        let taken: Vec<_> = self.overlapping(pages).collect();
        for run in &taken {
            self.runs.remove(&run.start);
            self.count -= run.end - run.start;
        }
        taken
    }

    fn put(&mut self, run: Range<u64>) {
        if !run.is_empty() {
            self.runs.insert(run.start, run.end);
            self.count += run.end - run.start;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use sim_kernel::Rng;

    use super::*;

    #[test]
    fn agrees_with_a_set_of_pages() {
        let mut rng = Rng::from_seed(1, "extents", 0);
        let (mut extents, mut set) = (Extents::default(), BTreeSet::new());
        for _ in 0..2000 {
            let start = rng.below(60);
            let pages = start..start + rng.below(9);
            let missing = pages.clone().filter(|page| !set.contains(page)).count();
            assert_eq!(extents.missing(pages.clone()), missing as u64);
            if rng.chance(0.5) {
                set.extend(pages.clone());
                extents.insert(pages);
            } else {
                set.retain(|page| !pages.contains(page));
                extents.remove(pages);
            }
            assert_eq!(extents.count(), set.len() as u64);
            assert!(extents.runs.values().all(|end| !set.contains(end)));
        }
    }
}
