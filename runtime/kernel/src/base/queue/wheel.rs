//! Entries that are not due soon, unsorted, in buckets whose span grows with their distance.

use super::Entry;
use crate::Time;

/// A time is read as digits of this many bits.
const DIGIT: u32 = 6;
const LEVELS: usize = u64::BITS.div_ceil(DIGIT) as usize;
/// Each large bucket in turn may hold nearly everything, so they cannot all keep their room.
const KEPT_ROOM: usize = 512;

struct Bucket<T> {
    /// In the order in which they came.
    entries: Vec<Entry<T>>,
    earliest: Time,
}

/// An entry's level is the highest digit in which its time differs from `base`, and its bucket is
/// its value of that digit. So the buckets are in the order of time.
pub(super) struct Wheel<T> {
    /// No entry, present or future, is earlier.
    base: Time,
    buckets: Vec<Bucket<T>>,
    /// A bit for each bucket that is in use, and for each level that has one.
    used_buckets: [u64; LEVELS],
    used_levels: u32,
}

impl<T> Default for Wheel<T> {
    fn default() -> Self {
        Wheel { base: Time::ZERO, buckets: Vec::new(), used_buckets: [0; LEVELS], used_levels: 0 }
    }
}

impl<T> Wheel<T> {
    pub(super) fn base(&self) -> Time {
        self.base
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.used_levels == 0
    }

    /// Must come before the first [`insert`](Self::insert).
    pub(super) fn open(&mut self) {
        let empty = || Bucket { entries: Vec::new(), earliest: Time::MAX };
        self.buckets.resize_with(LEVELS << DIGIT, empty);
    }

    #[inline(always)]
    pub(super) fn insert(&mut self, entry: Entry<T>) {
        debug_assert!(entry.at >= self.base);
        let at = entry.at.as_nanos();
        let level = ((at ^ self.base.as_nanos()) | 1).ilog2() / DIGIT;
        let digit = (at >> (level * DIGIT)) % (1 << DIGIT);
        self.used_levels |= 1 << level;
        self.used_buckets[level as usize] |= 1 << digit;
        let bucket = &mut self.buckets[(level << DIGIT) as usize + digit as usize];
        bucket.earliest = bucket.earliest.min(entry.at);
        bucket.entries.push(entry);
    }

    /// How many entries the first bucket has, and when the earliest is due. There must be one.
    #[inline]
    pub(super) fn peek(&self) -> (usize, Time) {
        let bucket = &self.buckets[self.first()];
        (bucket.entries.len(), bucket.earliest)
    }

    /// Empties the first bucket, by lending its entries to `f`.
    #[inline]
    pub(super) fn take(&mut self, f: impl FnOnce(&mut Self, &mut [Entry<T>])) {
        let first = self.first();
        let used = &mut self.used_buckets[first >> DIGIT];
        *used &= *used - 1;
        if *used == 0 {
            self.used_levels &= self.used_levels - 1;
        }
        self.buckets[first].earliest = Time::MAX;
        let mut entries = std::mem::take(&mut self.buckets[first].entries);
        f(self, &mut entries);
        if entries.capacity() <= KEPT_ROOM {
            entries.clear();
            self.buckets[first].entries = entries;
        }
    }

    /// The clock has reached the first bucket. Hands its earliest entries to `due`, and spreads the
    /// rest over buckets of lower levels.
    pub(super) fn split_first(&mut self, mut due: impl FnMut(Entry<T>)) {
        let (_, base) = self.peek();
        self.take(|wheel, entries| {
            wheel.base = base;
            for &mut entry in entries {
                if entry.at == base { due(entry) } else { wheel.insert(entry) }
            }
        });
    }

    #[inline]
    fn first(&self) -> usize {
        let level = self.used_levels.trailing_zeros() as usize;
        (level << DIGIT) + self.used_buckets[level].trailing_zeros() as usize
    }
}
