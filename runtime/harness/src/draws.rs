//! All the chance in one run.

use std::fmt;

use sim_kernel::{Branch, Moment, Time};

/// The most branches that a run has.
pub const MAX_BRANCHES: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Draws {
    pub(crate) seed: u64,
    /// Sorted.
    pub(crate) branches: Vec<Branch>,
    /// The only faults that may strike, sorted.
    pub(crate) faults: Option<Vec<Permit>>,
}

impl Draws {
    /// Whether guided search has branched off from the seed's own run.
    pub(crate) fn is_continued(&self) -> bool {
        self.branches.iter().any(|branch| !branch.keeps_faults)
    }

    /// What becomes of the fault with this id, if it may strike.
    pub(crate) fn permit(&self, id: u64) -> Option<Permit> {
        let Some(permits) = &self.faults else { return Some(Permit { id, halvings: 0 }) };
        permits.binary_search_by_key(&id, |permit| permit.id).ok().map(|place| permits[place])
    }

    /// Whether both give the same run up to `until`, if that meets only `faults`.
    pub(crate) fn agrees(
        &self,
        other: &Self,
        faults: impl IntoIterator<Item = u64>,
        until: Moment,
    ) -> bool {
        let is_taken = |branch: &&Branch| branch.at <= until;
        self.seed == other.seed
            && self.branches.iter().filter(is_taken).eq(other.branches.iter().filter(is_taken))
            && faults.into_iter().all(|id| self.permit(id) == other.permit(id))
    }
}

/// A fault that may strike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Permit {
    pub(crate) id: u64,
    /// How many times its length is halved.
    pub(crate) halvings: u8,
}

impl Permit {
    pub(crate) const BYTES: usize = 9;

    /// They sort as permits do.
    pub(crate) fn to_bytes(self) -> [u8; Self::BYTES] {
        let mut bytes = [self.halvings; Self::BYTES];
        bytes[..8].copy_from_slice(&self.id.to_be_bytes());
        bytes
    }

    pub(crate) fn from_bytes(&[id @ .., halvings]: &[u8; Self::BYTES]) -> Self {
        Self { id: u64::from_be_bytes(id), halvings }
    }
}

/// A branch as four numbers, for a board or a file.
pub(crate) fn to_words(Branch { at, variant, keeps_faults }: Branch) -> [u64; 4] {
    [at.time.as_nanos(), at.ticks, variant, keeps_faults.into()]
}

pub(crate) fn from_words([nanos, ticks, variant, keeps_faults]: [u64; 4]) -> Branch {
    let at = Moment { time: Time::from_nanos(nanos), ticks };
    Branch { at, variant, keeps_faults: keeps_faults != 0 }
}

/// The branches of guided search, as `SIM_BRANCHES` has them: for each its nanoseconds, its ticks
/// and its variant with dots between, and commas between branches.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Branches(pub Vec<Branch>);

impl Branches {
    /// `None` unless they are in order.
    pub fn parse(text: &str) -> Option<Self> {
        let branch = |text: &str| {
            let numbers = text.split('.').map(|number| number.trim().parse().ok());
            let [nanos, ticks, variant] = numbers.collect::<Option<Vec<_>>>()?.try_into().ok()?;
            Some(from_words([nanos, ticks, variant, 0]))
        };
        let branches: Vec<_> = text.split_terminator(',').map(branch).collect::<Option<_>>()?;
        (branches.len() <= MAX_BRANCHES && branches.is_sorted()).then_some(Self(branches))
    }
}

impl fmt::Display for Branches {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let text =
            |it: &Branch| format!("{}.{}.{}", it.at.time.as_nanos(), it.at.ticks, it.variant);
        f.write_str(&self.0.iter().map(text).collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::Random;

    #[test]
    fn damaged_branches_are_refused_or_read_back() {
        let (text, mut random) = ("0.1.7,1500.12.18446744073709551615", Random::new(4));
        assert_eq!(Branches::parse(text).unwrap().to_string(), text);
        assert_eq!(Branches::parse("5.0.1,4.0.1"), None);
        for _ in 0..2_000 {
            let damaged = random.damage(text.as_bytes());
            if let Some(branches) = Branches::parse(&String::from_utf8_lossy(&damaged)) {
                assert_eq!(Branches::parse(&branches.to_string()), Some(branches));
            }
        }
    }
}
