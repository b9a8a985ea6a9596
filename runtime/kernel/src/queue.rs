//! A queue ordered by virtual time, then by insertion, with cheap cancellation.
//!
//! Only the entries that are due soonest are kept in order, in a heap. When that grows large, the
//! rest wait unsorted in buckets that double in span, and are sorted as their time comes near.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use crate::Time;
use crate::slab::{Key, Slab};

/// The heap spills into the buckets when it is this large.
const SPILL: usize = 128;
/// A bucket no larger than this goes into the heap whole.
const BATCH: usize = 24;

struct Entry<T> {
    at: Time,
    sequence: u64,
    key: Key<T>,
}

impl<T> Entry<T> {
    #[inline]
    fn rank(&self) -> u128 {
        u128::from(self.at.as_nanos()) << 64 | u128::from(self.sequence)
    }
}

impl<T> Ord for Entry<T> {
    /// Reversed, so that the heap's top is the earliest.
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        other.rank().cmp(&self.rank())
    }
}

impl<T> PartialOrd for Entry<T> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> PartialEq for Entry<T> {
    fn eq(&self, other: &Self) -> bool {
        self.sequence == other.sequence
    }
}

impl<T> Eq for Entry<T> {}

/// Cancelled entries stay until they surface or outnumber the live ones. The heap's top is always
/// live, and the earliest of all.
pub(crate) struct Queue<T> {
    /// When the top is due.
    next_due: Time,
    /// The entries up to `horizon`.
    near: BinaryHeap<Entry<T>>,
    horizon: u64,
    /// The later ones, by the highest bit in which their time differs from `horizon`.
    far: Vec<Vec<Entry<T>>>,
    far_len: usize,
    spill_at: usize,
    items: Slab<T>,
    sequence: u64,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Queue {
            next_due: Time::MAX,
            near: BinaryHeap::new(),
            horizon: u64::MAX,
            far: Vec::new(),
            far_len: 0,
            spill_at: SPILL,
            items: Slab::default(),
            sequence: 0,
        }
    }
}

impl<T> Queue<T> {
    #[inline]
    pub(crate) fn push(&mut self, at: Time, item: T) -> Key<T> {
        let key = self.items.insert(item);
        self.sequence += 1;
        self.place(Entry { at, sequence: self.sequence, key });
        self.next_due = self.next_due.min(at);
        if self.near.len() > self.spill_at {
            self.rebuild();
        }
        key
    }

    /// When the earliest item is due, or [`Time::MAX`].
    #[inline]
    pub(crate) fn next_due(&self) -> Time {
        self.next_due
    }

    #[inline]
    pub(crate) fn pop_due(&mut self, now: Time) -> Option<T> {
        if self.next_due > now { None } else { self.pop() }
    }

    fn pop(&mut self) -> Option<T> {
        let item = self.items.remove(self.near.pop()?.key);
        self.find_top();
        item
    }

    /// The earliest item, if there are so many that it will not be in the processor's cache.
    #[inline]
    pub(crate) fn peek_if_large(&self) -> Option<&T> {
        self.items.get(self.near.peek().filter(|_| self.far_len > 0)?.key)
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, key: Key<T>) -> Option<&mut T> {
        self.items.get_mut(key)
    }

    #[inline]
    pub(crate) fn cancel(&mut self, key: Key<T>) -> Option<T> {
        let item = self.items.remove(key)?;
        if self.entries() > 2 * self.items.len() + 32 {
            self.rebuild();
        }
        self.find_top();
        Some(item)
    }

    #[inline]
    fn entries(&self) -> usize {
        self.near.len() + self.far_len
    }

    #[inline(always)]
    fn place(&mut self, entry: Entry<T>) {
        let at = entry.at.as_nanos();
        if at <= self.horizon {
            return self.near.push(entry);
        }
        self.far[(at ^ self.horizon).ilog2() as usize].push(entry);
        self.far_len += 1;
    }

    #[inline]
    fn find_top(&mut self) {
        let has_cancelled = self.entries() > self.items.len();
        self.next_due = loop {
            match self.near.peek() {
                Some(top) if has_cancelled && self.items.get(top.key).is_none() => {
                    self.near.pop();
                }
                Some(top) => break top.at,
                None if self.far_len > 0 => self.move_horizon(),
                None => {
                    self.horizon = u64::MAX;
                    break Time::MAX;
                }
            }
        };
    }

    /// Takes in the first bucket, or if that is large, splits it among the smaller ones.
    fn move_horizon(&mut self) {
        let first = self.far.iter().position(|bucket| !bucket.is_empty()).expect("one is not");
        let mut bucket = std::mem::take(&mut self.far[first]);
        let times = bucket.iter().map(|entry| entry.at.as_nanos());
        let horizon = if bucket.len() <= BATCH { times.max() } else { times.min() };
        self.horizon = horizon.expect("it is not empty");
        self.far_len -= bucket.len();
        if bucket.len() <= BATCH {
            bucket.iter().for_each(|entry| self.items.prefetch(entry.key.pack()));
        }
        bucket.drain(..).for_each(|entry| self.place(entry));
        // Each large bucket in turn may hold nearly everything, so they cannot all keep their room.
        if bucket.capacity() <= 64 * BATCH {
            self.far[first] = bucket;
        }
    }

    /// Drops the cancelled entries, and if the rest are many, keeps only the earliest in the heap.
    #[cold]
    fn rebuild(&mut self) {
        let mut entries = std::mem::take(&mut self.near).into_vec();
        self.far.iter_mut().for_each(|bucket| entries.append(bucket));
        entries.retain(|entry| self.items.get(entry.key).is_some());
        self.far_len = 0;
        if entries.len() <= SPILL / 2 {
            (self.horizon, self.spill_at, self.near) = (u64::MAX, SPILL, entries.into());
            return;
        }
        self.far.resize_with(u64::BITS as usize, Vec::new);
        self.horizon = entries.iter().map(|entry| entry.at.as_nanos()).min().unwrap_or(u64::MAX);
        entries.into_iter().for_each(|entry| self.place(entry));
        // The next rebuild comes only after enough pushes to pay for it.
        self.spill_at = SPILL + 2 * self.near.len() + self.far_len / 8;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ties_leave_in_the_order_they_came() {
        let mut queue = Queue::default();
        for (at, item) in [(2, 'c'), (1, 'a'), (2, 'd'), (1, 'b'), (3, 'e')] {
            queue.push(Time::from_nanos(at), item);
        }
        let due: String = std::iter::from_fn(|| queue.pop_due(Time::from_nanos(2))).collect();
        assert_eq!(due, "abcd");
    }

    #[test]
    fn it_agrees_with_a_sorted_map_at_any_size_and_spread() {
        for seed in 0..40 {
            let mut rng = crate::Rng::from_seed(seed, "queue", 0);
            let (mut queue, mut model) = (Queue::default(), std::collections::BTreeMap::new());
            let mut now = Time::ZERO;
            for number in 0..4000 {
                // The queue fills and drains by turns.
                let pushes = if number / 1000 % 2 == 0 { 8 } else { 2 };
                let spread = 1 << rng.below(1 + seed);
                let at = now.plus_nanos(rng.below(spread));
                if rng.below(10) < pushes {
                    model.insert((at, number), queue.push(at, number));
                } else if rng.chance(0.5) {
                    let Some((&(at, number), &key)) = model.range((at, 0)..).next() else {
                        continue;
                    };
                    assert_eq!(queue.cancel(key), Some(number));
                    model.remove(&(at, number));
                } else if let Some(((at, number), _)) = model.pop_first() {
                    assert_eq!(queue.pop_due(at), Some(number));
                    now = at;
                }
                assert_eq!(queue.next_due(), model.keys().next().map_or(Time::MAX, |key| key.0));
            }
        }
    }

    #[test]
    fn cancelled_entries_do_not_pile_up() {
        let mut queue = Queue::default();
        queue.push(Time::ZERO, ());
        for at in 1..10_000 {
            let key = queue.push(Time::from_nanos(at), ());
            assert_eq!(queue.cancel(key), Some(()));
            assert_eq!(queue.cancel(key), None);
        }
        assert!(queue.entries() < 40);
        assert_eq!(queue.pop_due(Time::ZERO), Some(()));
        assert_eq!(queue.next_due(), Time::MAX);
    }
}
