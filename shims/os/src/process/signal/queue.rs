//! The signals that are pending for a process, or for one thread.

use std::cell::RefCell;

use super::abi::{FIRST_REAL_TIME, Info, Set};

#[derive(Default)]
pub(super) struct Queue(RefCell<Vec<Info>>);

impl Queue {
    /// A standard signal that is pending already is lost. A timer's counts as an overrun.
    pub fn push(&self, info: Info) {
        let mut queue = self.0.borrow_mut();
        let is_same_timer = |old: &Info| {
            (old.code, info.code) == (libc::SI_TIMER, libc::SI_TIMER) && old.pid == info.pid
        };
        if let Some(old) = queue.iter_mut().find(|old| is_same_timer(old)) {
            old.uid = old.uid.saturating_add(1);
        } else if info.signal >= FIRST_REAL_TIME
            || queue.iter().all(|old| old.signal != info.signal)
        {
            queue.push(info);
        }
    }

    /// The oldest of the lowest signal in `allowed`.
    pub fn take(&self, allowed: Set) -> Option<Info> {
        let mut queue = self.0.borrow_mut();
        if queue.is_empty() {
            return None;
        }
        let candidates = queue.iter().enumerate().filter(|(_, info)| allowed.contains(info.signal));
        let (at, _) =
            candidates.min_by_key(|(_, info)| (info.signal != libc::SIGKILL, info.signal))?;
        Some(queue.remove(at))
    }

    pub fn discard(&self, signals: Set) {
        self.0.borrow_mut().retain(|info| !signals.contains(info.signal));
    }

    #[inline(always)]
    pub fn set(&self) -> Set {
        self.0.borrow().iter().fold(Set::EMPTY, |set, info| set | Set::of(info.signal))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn standard_signals_merge_and_real_time_ones_queue_in_order() {
        let queue = Queue::default();
        for (signal, value) in [(40, 1), (libc::SIGTERM, 2), (40, 3), (libc::SIGTERM, 4), (1, 5)] {
            queue.push(Info::new(signal, libc::SI_QUEUE).with_value(value));
        }
        let taken = std::iter::from_fn(|| queue.take(!Set::of(1))).map(|info| info.value);
        assert_eq!(taken.collect::<Vec<_>>(), [2, 1, 3]);
        assert_eq!(queue.set(), Set::of(1));
    }
}
