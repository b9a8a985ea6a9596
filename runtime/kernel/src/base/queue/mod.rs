//! A queue ordered by virtual time, then by insertion, with cheap cancellation.
//!
//! Only the few entries that are due soonest are kept in order. The rest wait in a [`Wheel`], and
//! are sorted as their time comes near.

mod wheel;

use std::collections::VecDeque;

use self::wheel::Wheel;
use crate::Time;
use crate::base::slab::{Key, Slab};

/// With more entries in order than this, they move to the wheel.
const MOST_SORTED: usize = 48;
/// A bucket no larger than this is sorted whole.
const BATCH: usize = 16;

type Entry<T> = Timed<Key<T>>;

#[derive(Clone, Copy)]
struct Timed<K> {
    at: Time,
    key: K,
}

/// Cancelled entries stay until they surface or outnumber the live ones. Nothing may be pushed for
/// a time before one that was given to [`pop_due`](Self::pop_due).
pub(crate) struct Queue<T> {
    next_due: Time,
    /// The entries up to `horizon`. The first is live.
    sorted: VecDeque<Entry<T>>,
    horizon: Time,
    later: Wheel<T>,
    items: Slab<T>,
    cancelled: usize,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Queue {
            next_due: Time::MAX,
            sorted: VecDeque::new(),
            horizon: Time::MAX,
            later: Wheel::default(),
            items: Slab::default(),
            cancelled: 0,
        }
    }
}

impl<T> Queue<T> {
    #[inline(always)]
    pub(crate) fn push(&mut self, at: Time, item: T) -> Key<T> {
        let key = self.items.insert(item);
        self.place(Entry { at, key });
        key
    }

    /// When the earliest item is due, or [`Time::MAX`] if there is none. While there are any, it
    /// may be the earlier time of one that was cancelled.
    #[inline(always)]
    pub(crate) fn next_due(&self) -> Time {
        self.next_due
    }

    #[inline(always)]
    pub(crate) fn pop_due(&mut self, now: Time) -> Option<T> {
        if self.next_due > now {
            return None;
        }
        let entry = match self.sorted.pop_front() {
            Some(entry) => entry,
            None => self.pop_from_wheel(now)?,
        };
        let item = self.items.remove(entry.key);
        self.find_first();
        item
    }

    pub(crate) fn len(&self) -> usize {
        self.items.len()
    }

    /// Whether there are more items than are kept in order.
    #[inline(always)]
    pub(crate) fn is_large(&self) -> bool {
        !self.later.is_empty()
    }

    /// The item that has `ahead` others before it, if that is known yet.
    #[inline(always)]
    pub(crate) fn peek(&self, ahead: usize) -> Option<&T> {
        self.items.get(self.sorted.get(ahead)?.key)
    }

    #[inline(always)]
    pub(crate) fn get_mut(&mut self, key: Key<T>) -> Option<&mut T> {
        self.items.get_mut(key)
    }

    #[inline]
    pub(crate) fn cancel(&mut self, key: Key<T>) -> Option<T> {
        let item = self.items.remove(key)?;
        self.cancelled += 1;
        if self.cancelled > self.items.len() + self.items.len().min(32) * 4 {
            self.sweep();
        }
        self.sort_more();
        Some(item)
    }

    fn place(&mut self, entry: Entry<T>) {
        self.next_due = self.next_due.min(entry.at);
        if entry.at > self.horizon {
            return self.later.insert(entry);
        }
        match self.sorted.back() {
            Some(last) if entry.at < last.at => self.insert_in_order(entry),
            _ => self.sorted.push_back(entry),
        }
        if self.sorted.len() > MOST_SORTED && self.horizon > self.later.base() {
            self.spill();
        }
    }

    #[inline]
    fn insert_in_order(&mut self, entry: Entry<T>) {
        match self.sorted.iter().position(|other| other.at > entry.at) {
            Some(index @ 1..) => self.sorted.insert(index, entry),
            _ => self.sorted.push_front(entry),
        }
    }

    #[inline(always)]
    fn find_first(&mut self) {
        match self.sorted.front() {
            Some(first) if self.cancelled == 0 => self.next_due = first.at,
            None if self.horizon == Time::MAX => self.next_due = Time::MAX,
            _ => self.sort_more(),
        }
    }

    /// A large bucket stays whole until it is due, since its entries may yet be cancelled and
    /// earlier ones may come.
    fn sort_more(&mut self) {
        self.next_due = loop {
            match self.sorted.front() {
                Some(first) if self.items.get(first.key).is_some() => break first.at,
                Some(_) => (_, self.cancelled) = (self.sorted.pop_front(), self.cancelled - 1),
                None if self.later.is_empty() => {
                    self.horizon = Time::MAX;
                    break Time::MAX;
                }
                None => match self.later.peek() {
                    (..=BATCH, _) => self.sort_bucket(),
                    (_, earliest) => break earliest,
                },
            }
        };
    }

    #[inline]
    fn sort_bucket(&mut self) {
        self.later.take(|_, entries| {
            entries.iter().for_each(|entry| self.items.prefetch(entry.key.pack()));
            entries.sort_by_key(|entry| entry.at);
            self.sorted.extend(&*entries);
            self.horizon = entries[entries.len() - 1].at;
        });
    }

    #[inline(never)]
    fn pop_from_wheel(&mut self, now: Time) -> Option<Entry<T>> {
        while self.sorted.is_empty() && !self.later.is_empty() && self.next_due <= now {
            self.later.split_first(|entry| {
                self.items.prefetch(entry.key.pack());
                self.sorted.push_back(entry);
            });
            self.horizon = self.later.base();
            self.sort_more();
        }
        self.sorted.pop_front_if(|first| first.at <= now)
    }

    #[cold]
    fn spill(&mut self) {
        self.later.open();
        self.horizon = self.later.base();
        let staying = self.sorted.partition_point(|entry| entry.at <= self.horizon);
        self.sorted.drain(staying..).for_each(|entry| self.later.insert(entry));
    }

    /// Drops the cancelled entries.
    #[cold]
    fn sweep(&mut self) {
        let is_live = |entry: &Entry<T>| self.items.get(entry.key).is_some();
        self.sorted.retain(is_live);
        let mut live = Vec::new();
        while !self.later.is_empty() {
            self.later.take(|_, entries| live.extend(entries.iter().copied().filter(is_live)));
        }
        live.into_iter().for_each(|entry| self.later.insert(entry));
        self.cancelled = 0;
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
                    // As the kernel does, it goes to each time that the queue names.
                    let popped = std::iter::repeat_with(|| {
                        now = queue.next_due();
                        queue.pop_due(now)
                    });
                    assert_eq!((popped.flatten().next(), now), (Some(number), at));
                }
                match model.keys().next() {
                    Some(&(first, _)) => assert!((now..=first).contains(&queue.next_due())),
                    None => assert_eq!(queue.next_due(), Time::MAX),
                }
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
        assert!(queue.sorted.len() < 40 && queue.later.is_empty());
        assert_eq!(queue.pop_due(Time::ZERO), Some(()));
        assert_eq!(queue.next_due(), Time::MAX);
    }
}
