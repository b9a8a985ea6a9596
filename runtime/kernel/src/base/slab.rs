//! Storage whose keys go stale when their value is removed.

use std::marker::PhantomData;
use std::num::NonZeroU32;
use std::ops::{Index, IndexMut};

/// Names one value of a [`Slab`], and never a later value in the same slot.
pub type Key<T> = RawKey<fn() -> T>;

/// A [`Key`]. Its marker is a function, so that what is derived here asks nothing of the values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RawKey<M> {
    index: u32,
    generation: NonZeroU32,
    of: PhantomData<M>,
}

/// A packed key has this many bits of index, and as many of generation.
const HALF_BITS: u32 = 24;
const HALF_MASK: u32 = (1 << HALF_BITS) - 1;
pub(crate) const PACKED_BITS: u32 = 2 * HALF_BITS;

impl<T> Key<T> {
    /// Not after any other key.
    pub const MIN: Self = Key { index: 0, generation: NonZeroU32::MIN, of: PhantomData };
    /// After any other key, and never live.
    pub const MAX: Self = Key { index: u32::MAX, generation: NonZeroU32::MAX, of: PhantomData };

    /// The key in [`PACKED_BITS`] bits, for [`Slab::unpack`].
    #[inline(always)]
    pub(crate) fn pack(self) -> u64 {
        u64::from(self.generation.get() & HALF_MASK) << HALF_BITS | u64::from(self.index)
    }
}

struct Slot<T> {
    /// Never 0.
    generation: u32,
    /// While it is vacant: the slot to fill after it.
    next_vacant: u32,
    value: Option<T>,
}

impl<T> Slot<T> {
    #[inline(always)]
    fn key<K>(&self, index: u32) -> Key<K> {
        let generation = NonZeroU32::new(self.generation).unwrap_or(NonZeroU32::MIN);
        Key { index, generation, of: PhantomData }
    }
}

/// Values by [`Key`]. Indexing with a stale key panics.
pub struct Slab<T, K = T> {
    keys: PhantomData<Key<K>>,
    slots: Vec<Slot<T>>,
    /// The slot to fill next, which may be one past the last.
    vacant: u32,
    len: u32,
}

impl<T, K> Default for Slab<T, K> {
    fn default() -> Self {
        Slab { keys: PhantomData, slots: Vec::new(), vacant: 0, len: 0 }
    }
}

impl<T, K> Slab<T, K> {
    /// Stores `value`.
    #[inline(always)]
    pub fn insert(&mut self, value: T) -> Key<K> {
        self.insert_with(|_| value)
    }

    /// Stores a value that has to know its key.
    #[inline(always)]
    pub fn insert_with(&mut self, make: impl FnOnce(Key<K>) -> T) -> Key<K> {
        let index = self.vacant;
        let slot = match self.slots.get_mut(index as usize) {
            Some(slot) => slot,
            None => self.add_slot(),
        };
        let (key, next) = (slot.key(index), slot.next_vacant);
        // There is nothing to drop, which the compiler cannot know.
        std::mem::forget(slot.value.replace(make(key)));
        (self.vacant, self.len) = (next, self.len + 1);
        key
    }

    #[inline(never)]
    fn add_slot(&mut self) -> &mut Slot<T> {
        assert!(
            self.len <= HALF_MASK,
            "a simulation holds at most {HALF_MASK} tasks, timers or sockets"
        );
        let next_vacant = self.len + 1;
        self.slots.push_mut(Slot { generation: 1, next_vacant, value: None })
    }

    /// Takes the value out, unless the key is stale.
    #[inline(always)]
    pub fn remove(&mut self, key: Key<K>) -> Option<T> {
        self.get(key)?;
        let slot = &mut self.slots[key.index as usize];
        slot.generation = slot.generation.checked_add(1).unwrap_or(1);
        slot.next_vacant = std::mem::replace(&mut self.vacant, key.index);
        self.len -= 1;
        slot.value.take()
    }

    /// The value, unless the key is stale.
    #[inline(always)]
    pub fn get(&self, key: Key<K>) -> Option<&T> {
        // Without optimisation `get`, `?` and `as_ref` would be calls, and most of a look-up.
        let (slots, index) = (self.slots.as_slice(), key.index as usize);
        if index >= slots.len() {
            return None;
        }
        let Slot { generation, value: Some(value), .. } = &slots[index] else { return None };
        if *generation == key.generation.get() { Some(value) } else { None }
    }

    /// The same, to change.
    #[inline(always)]
    pub fn get_mut(&mut self, key: Key<K>) -> Option<&mut T> {
        let (slots, index) = (self.slots.as_mut_slice(), key.index as usize);
        if index >= slots.len() {
            return None;
        }
        let Slot { generation, value: Some(value), .. } = &mut slots[index] else { return None };
        if *generation == key.generation.get() { Some(value) } else { None }
    }

    /// The live key that `packed` was made from. One in 16 million stale keys is mistaken
    /// for a live one, so use this only where that is harmless.
    #[inline(always)]
    pub(crate) fn unpack(&self, packed: u64) -> Option<Key<K>> {
        let index = packed as u32 & HALF_MASK;
        let slot = self.slots.get(index as usize)?;
        let key = slot.key(index);
        (key.pack() == packed && slot.value.is_some()).then_some(key)
    }

    /// Starts fetching the slot of a packed key into the processor's cache.
    #[inline(always)]
    pub(crate) fn prefetch(&self, packed: u64) {
        if let Some(slot) = self.slots.get((packed as u32 & HALF_MASK) as usize) {
            crate::prefetch::fetch(slot, size_of::<Slot<T>>());
        }
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.len as usize
    }
}

impl<T, K> Index<Key<K>> for Slab<T, K> {
    type Output = T;

    #[inline(always)]
    fn index(&self, key: Key<K>) -> &T {
        let Some(value) = self.get(key) else { panic!("stale key") };
        value
    }
}

impl<T, K> IndexMut<Key<K>> for Slab<T, K> {
    #[inline(always)]
    fn index_mut(&mut self, key: Key<K>) -> &mut T {
        let Some(value) = self.get_mut(key) else { panic!("stale key") };
        value
    }
}

#[cfg(test)]
#[test]
#[should_panic = "stale key"]
fn a_stale_key_does_not_reach_the_next_value_in_its_slot() {
    let mut slab = Slab::<u8>::default();
    let stale = slab.insert(1);
    slab.remove(stale);
    slab.insert(2);
    slab[stale] = 3;
}
