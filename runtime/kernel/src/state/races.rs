//! Where a run switches threads in the middle of a poll.
//!
//! As in PCT a run has a few switches, and since its length is not known they grow rarer: there are
//! some at every scale. Operations are sorted into classes, by their type and by what came before,
//! and each class grows rarer by itself. So the one counter of a service is not drowned out by the
//! channels of its libraries.
//!
//! No stream is drawn from. Each decision is a hash of the task, the class, and how many of that
//! class the task has done, so a log line elsewhere leaves it as it was.

use std::collections::BTreeMap;

use super::atomics::{Atomic, Ordering};
use crate::base::{Digest, TaskId, Variation};
use crate::{Rng, outside};

/// Keeps the ids of these faults apart from those of chaos and of `buggify!`.
const FAULT_IDS: u64 = 1 << 62;
/// Past so many, the addresses that have been seen are forgotten.
const MOST_ADDRESSES: usize = 1 << 14;
/// Tasks and classes that meet in this table start each other's counts again.
const ORDINALS: usize = 1 << 9;
/// A thread is away for this, doubled up to eight times: from an interrupt to a time slice.
const SHORTEST_STALL_NANOS: u64 = 16_000;

/// The first is that of waits for a condition.
const CLASSES: usize = 1 << 11;

/// Who used an address last.
struct Seen {
    task: TaskId,
    step: u64,
    is_shared: bool,
    is_written: bool,
}

/// Who is about to do something.
#[derive(Clone, Copy)]
pub(crate) struct Actor {
    pub(crate) task: TaskId,
    /// Differs between the steps of the task.
    pub(crate) step: u64,
    /// The step has done no atomic yet, so a switch would only make it start later.
    pub(crate) is_first: bool,
    pub(crate) holds_a_lock: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Switch {
    pub(crate) id: u64,
    pub(crate) stall_nanos: u64,
}

pub(crate) struct Races {
    salt: u64,
    variation: Variation,
    /// How many switches this seed makes, in no unit.
    boldness: u64,
    addresses: BTreeMap<usize, Seen>,
    total: u64,
    of_class: [u32; CLASSES],
    ordinals: [(u32, u32); ORDINALS],
}

impl Races {
    /// Three seeds in four have any, and not the first.
    pub(crate) fn of_seed(seed: u64, variation: &Variation) -> Option<Box<Races>> {
        let boldness =
            [None, Some(128), Some(12), Some(48)][(seed % 4 + seed / 4 % 4) as usize % 4]?;
        Some(Box::new(Races {
            salt: Rng::from_seed(seed, "races", 0).next_u64(),
            variation: variation.clone(),
            boldness,
            addresses: BTreeMap::new(),
            total: 0,
            of_class: [0; CLASSES],
            ordinals: [(0, 0); ORDINALS],
        }))
    }

    pub(crate) fn before_atomic(&mut self, atomic: &Atomic, actor: Actor) -> Option<Switch> {
        let Actor { task, step, is_first, holds_a_lock } = actor;
        // Where this map allocates depends on the order of addresses.
        let (is_again, is_shared, is_written) = outside(|| {
            if self.addresses.len() == MOST_ADDRESSES {
                self.addresses.clear();
            }
            let new = Seen { task, step: u64::MAX, is_shared: false, is_written: false };
            let seen = self.addresses.entry(atomic.address).or_insert(new);
            let is_again = (seen.task, seen.step) == (task, step);
            seen.is_shared |= seen.task != task;
            seen.is_written |= atomic.writes();
            (seen.task, seen.step) = (task, step);
            (is_again, seen.is_shared, seen.is_written)
        });
        // Most are of a log level, or of the count of panics.
        if !is_written && atomic.ordering == Ordering::Relaxed {
            return None;
        }
        // Coming back to an address is check-then-act, and a second lock may be out of order.
        let weight = if is_again || holds_a_lock { 6 } else { 1 + u64::from(!is_first) };
        let weight = weight * (1 + u64::from(is_shared));
        let history =
            u32::from(is_again) << 2 | u32::from(holds_a_lock) << 1 | u32::from(is_shared);
        let kind = (atomic.kind as u32 + 1) << 5
            | (atomic.ordering as u32) << 2
            | (atomic.bits.ilog2() - 3);
        self.draw(task, (kind << 3 | history) as usize, weight)
    }

    /// The id of the spurious wake-up, if this wait for a condition is to have one.
    pub(crate) fn before_wait(&mut self, task: TaskId) -> Option<u64> {
        self.draw(task, 0, 12).map(|switch| switch.id)
    }

    fn draw(&mut self, task: TaskId, class: usize, weight: u64) -> Option<Switch> {
        let mut hash = Digest(self.salt);
        hash.fold(task.get());
        hash.fold(class as u64);
        let (owner, ordinal) = &mut self.ordinals[(hash.0 >> 32) as usize % ORDINALS];
        (*owner, *ordinal) =
            (hash.0 as u32, if *owner == hash.0 as u32 { *ordinal + 1 } else { 0 });
        hash.fold(u64::from(*ordinal));
        hash.fold(0);
        let bits = self.variation.vary(hash.0);

        self.total += 1;
        self.of_class[class] = self.of_class[class].saturating_add(1);
        // Each doubling of a run would add as many again, and a longer run has more classes too.
        let doublings = u64::from(self.total.ilog2().saturating_sub(4).max(1));
        let rarity = 43 * doublings * (doublings + 5) * (u64::from(self.of_class[class]) + 1);
        // Always switching would only swap the roles.
        let chance = ((self.boldness * weight) << 32).div_ceil(rarity).min(1 << 31);
        (bits >> 32 < chance).then(|| Switch {
            id: bits >> 2 | FAULT_IDS,
            stall_nanos: SHORTEST_STALL_NANOS << (bits % 9),
        })
    }
}
