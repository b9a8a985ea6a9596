//! Atomic operations, and what a thread's say about it.

/// After so many loads in a row, switching at another is not worth the time that drawing it takes.
const DULL_LOADS: u64 = 10_000;
/// A step is taken to be spinning after so many loads in a row, or so many operations of any kind.
const SPINNING_LOADS: u64 = 1_000_000;
const ENDLESS: u64 = 5_000_000;
/// What a thread may do without a stop, where it should not be stopped. A load after a load counts
/// for more, so that a spin soon uses it up.
const PATIENCE: u64 = 5_000_000;
const SPIN_WEIGHT: u64 = 50;
/// Operations that only look like taking a lock are forgotten in the end.
const MOST_LOCKS: usize = 8;

/// As `atomics.s` in `cargo-sim` numbers them.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
#[expect(dead_code, reason = "the assembly makes them")]
pub(crate) enum Kind {
    Load,
    Store,
    Swap,
    CompareExchange,
    Add,
    Subtract,
    Bitwise,
}

/// As C numbers them.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
#[expect(dead_code, reason = "the compiler makes them")]
pub(crate) enum Ordering {
    Relaxed,
    Consume,
    Acquire,
    Release,
    AcqRel,
    SeqCst,
}

/// An operation that is about to be done.
#[derive(Clone, Copy)]
pub(crate) struct Atomic {
    pub(crate) address: usize,
    pub(crate) operand: u64,
    pub(crate) ordering: Ordering,
    pub(crate) kind: Kind,
    pub(crate) bits: u32,
}

impl Atomic {
    #[inline(always)]
    pub(crate) fn writes(&self) -> bool {
        self.kind != Kind::Load
    }

    /// That is how an `Arc` is dropped.
    #[inline]
    fn drops_a_reference(&self) -> bool {
        (self.kind, self.ordering, self.bits, self.operand)
            == (Kind::Subtract, Ordering::Release, 64, 1)
    }

    /// The lock that this takes, if it looks like that.
    #[inline]
    fn lock(&self) -> Option<Lock> {
        let replaces = matches!(self.kind, Kind::Swap | Kind::CompareExchange);
        let is_likely =
            self.ordering == Ordering::Acquire || (replaces && self.ordering == Ordering::SeqCst);
        // tokio's locks are taken like this, as are the steps of many a machine of states.
        let is_possible = self.kind == Kind::CompareExchange && self.ordering == Ordering::AcqRel;
        (is_likely || is_possible).then_some(Lock { address: self.address, is_likely })
    }
}

struct Lock {
    address: usize,
    is_likely: bool,
}

/// Whether a thread may be stopped at its atomics.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Haste {
    #[default]
    None,
    /// It is to get to its next stop of its own. It has done so much meanwhile.
    Hurried(u64),
    /// It was hurried in this step, to no avail.
    Spent,
}

#[derive(Default)]
pub(crate) struct Atomics {
    /// In its present step.
    pub(crate) count: u64,
    pub(crate) haste: Haste,
    /// The system calls that it has made since its process died.
    pub(crate) calls_while_dead: u32,
    loads_in_a_row: u64,
    /// The addresses of its latest loads.
    loaded: [usize; 4],
    /// The locks that it seems to hold, or to be waiting for. What std does out of line is not seen.
    locks: Vec<Lock>,
}

impl Atomics {
    #[inline(always)]
    pub(crate) fn end_step(&mut self) {
        (self.count, self.loads_in_a_row, self.haste) = (0, 0, Haste::None);
    }

    #[inline(always)]
    pub(crate) fn is_spinning(&self) -> bool {
        self.loads_in_a_row >= SPINNING_LOADS || self.seems_endless()
    }

    #[inline(always)]
    pub(crate) fn seems_endless(&self) -> bool {
        self.count >= ENDLESS
    }

    /// Whether a switch before `atomic` could show anything.
    #[inline]
    pub(crate) fn is_telling(&self, atomic: &Atomic) -> bool {
        let is_of_an_arc = atomic.drops_a_reference() && !self.loaded.contains(&atomic.address);
        !is_of_an_arc && (atomic.writes() || self.loads_in_a_row < DULL_LOADS)
    }

    /// The addresses of the locks that it is likely to hold.
    pub(crate) fn locks(&self) -> impl Iterator<Item = usize> {
        self.locks.iter().filter(|lock| lock.is_likely).map(|lock| lock.address)
    }

    pub(crate) fn may_hold_a_lock(&self) -> bool {
        !self.locks.is_empty()
    }

    #[inline(always)]
    pub(crate) fn lock_count(&self) -> usize {
        self.locks.len()
    }

    /// A poll has ended, so any lock that it took and still holds is its task's.
    #[inline(always)]
    pub(crate) fn forget_locks_after(&mut self, count: usize) {
        self.locks.truncate(count);
    }

    /// Counts `atomic` against a hurried thread. Returns whether it is out of patience, which it is
    /// not for a while longer if it holds a lock.
    pub(crate) fn runs_out(&mut self, atomic: &Atomic) -> bool {
        let Haste::Hurried(done) = &mut self.haste else { return true };
        *done += if self.loads_in_a_row > 0 && !atomic.writes() { SPIN_WEIGHT } else { 1 };
        *done > PATIENCE * if self.locks.is_empty() { 1 } else { 2 }
    }

    #[inline]
    pub(crate) fn note(&mut self, atomic: &Atomic) {
        self.loads_in_a_row = if atomic.writes() { 0 } else { self.loads_in_a_row + 1 };
        if !atomic.writes() {
            self.loaded[self.count as usize % self.loaded.len()] = atomic.address;
        } else if atomic.ordering != Ordering::Relaxed {
            self.locks.retain(|lock| lock.address != atomic.address);
            if let Some(lock) = atomic.lock() {
                if self.locks.len() == MOST_LOCKS {
                    self.locks
                        .remove(self.locks.iter().position(|lock| !lock.is_likely).unwrap_or(0));
                }
                self.locks.push(lock);
            }
        }
    }
}
