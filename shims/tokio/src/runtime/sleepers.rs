//! Those who wait for a timer of a multi-thread runtime from outside it. Its shutdown drops its own
//! tasks, but has to wake these.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::Waker;

use crate::lock;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SleeperKey(NonZeroU64);

#[derive(Default)]
pub(crate) struct Sleepers {
    wakers: Mutex<BTreeMap<SleeperKey, Waker>>,
    keys_taken: AtomicU64,
}

// Dropping a waker may drop another sleeper, so none is dropped under the lock.
impl Sleepers {
    /// Adds one, or gives the one named by `key` a new waker.
    pub(crate) fn set(&self, key: Option<SleeperKey>, waker: &Waker) -> SleeperKey {
        let new = || NonZeroU64::MIN.saturating_add(self.keys_taken.fetch_add(1, Relaxed));
        let key = key.unwrap_or_else(|| SleeperKey(new()));
        let _replaced = lock(&self.wakers).insert(key, sim_kernel::keep_waker(waker));
        key
    }

    pub(crate) fn remove(&self, key: SleeperKey) {
        let _removed = lock(&self.wakers).remove(&key);
    }

    pub(super) fn wake_all(&self) {
        let all = std::mem::take(&mut *lock(&self.wakers));
        all.into_values().for_each(Waker::wake);
    }
}
