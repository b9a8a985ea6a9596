//! Points from which a run draws otherwise than its seed says.
//!
//! Up to a branch, a run is the same as without it. So a search can go on from any moment of an
//! earlier run, by running that again with one more branch.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::time::Time;

/// A point in a run. Its time keeps it in place when an earlier change shifts the ticks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    /// The world's clock.
    pub time: Time,
    /// How many steps have stopped, and how many landmarks have been reached.
    pub ticks: u64,
}

/// From the first tick that is `at` or later, all that is drawn is different.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Branch {
    /// Where it begins.
    pub at: Moment,
    /// Each value gives other draws.
    pub variant: u64,
    /// The faults are drawn as before.
    pub keeps_faults: bool,
}

/// What the branches so far do to some streams.
#[derive(Clone, Debug, Default)]
pub(crate) struct Variation(Arc<AtomicU64>);

impl Variation {
    /// Zero until the first branch.
    #[inline(always)]
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    #[inline(always)]
    pub(crate) fn vary(&self, bits: u64) -> u64 {
        match self.get() {
            0 => bits,
            variant => scramble(bits ^ variant),
        }
    }

    fn add(&self, variant: u64) {
        self.0.store(scramble(self.get() ^ scramble(variant)) | 1, Relaxed);
    }
}

#[derive(Clone, Default)]
pub(crate) struct Variations {
    pub(crate) faults: Variation,
    pub(crate) others: Variation,
}

impl Variations {
    pub(crate) fn take(&self, branch: Branch) {
        self.others.add(branch.variant);
        if !branch.keeps_faults {
            self.faults.add(branch.variant);
        }
    }
}

/// One to one, and each bit of the result depends on all.
#[cold]
fn scramble(bits: u64) -> u64 {
    let round = |bits: u64| (bits ^ bits >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
    let bits = round(round(bits));
    bits ^ bits >> 32
}
