//! A queue ordered by virtual time, then by insertion, with cheap cancellation.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use crate::Time;
use crate::slab::{Key, Slab};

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

/// Cancelled entries stay in the heap until they surface or outnumber the live ones. The top
/// entry is always live.
pub(crate) struct Queue<T> {
    heap: BinaryHeap<Entry<T>>,
    items: Slab<T>,
    sequence: u64,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Queue { heap: BinaryHeap::new(), items: Slab::default(), sequence: 0 }
    }
}

impl<T> Queue<T> {
    #[inline]
    pub(crate) fn push(&mut self, at: Time, item: T) -> Key<T> {
        let key = self.items.insert(item);
        self.sequence += 1;
        self.heap.push(Entry { at, sequence: self.sequence, key });
        key
    }

    /// When the earliest item is due, or [`Time::MAX`].
    #[inline]
    pub(crate) fn next_due(&self) -> Time {
        self.heap.peek().map_or(Time::MAX, |entry| entry.at)
    }

    #[inline]
    pub(crate) fn pop_due(&mut self, now: Time) -> Option<T> {
        if self.next_due() > now {
            return None;
        }
        let key = self.heap.pop()?.key;
        let item = self.items.remove(key);
        self.drop_cancelled();
        item
    }

    pub(crate) fn get_mut(&mut self, key: Key<T>) -> Option<&mut T> {
        self.items.get_mut(key)
    }

    pub(crate) fn cancel(&mut self, key: Key<T>) -> Option<T> {
        let item = self.items.remove(key)?;
        if self.heap.len() > 2 * self.items.len() + 32 {
            self.heap.retain(|entry| self.items.get(entry.key).is_some());
        }
        self.drop_cancelled();
        Some(item)
    }

    #[inline]
    fn drop_cancelled(&mut self) {
        while self.heap.len() > self.items.len()
            && self.heap.peek().is_some_and(|entry| self.items.get(entry.key).is_none())
        {
            self.heap.pop();
        }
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
    fn cancelled_entries_do_not_pile_up() {
        let mut queue = Queue::default();
        queue.push(Time::ZERO, ());
        for at in 1..10_000 {
            let key = queue.push(Time::from_nanos(at), ());
            assert_eq!(queue.cancel(key), Some(()));
            assert_eq!(queue.cancel(key), None);
        }
        assert!(queue.heap.len() < 40);
        assert_eq!(queue.pop_due(Time::ZERO), Some(()));
        assert_eq!(queue.next_due(), Time::MAX);
    }
}
