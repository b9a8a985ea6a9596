//! Guarded stacks.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use sim_image::Single;

use crate::memory::heap;
use crate::memory::mapping::reserve;
use crate::{Rng, outside};

/// A multiple of every page size that Linux uses.
pub(super) const GUARD: usize = 64 << 10;

/// Where the next stack goes when addresses must repeat from run to run.
static NEXT_FIXED: Single<AtomicUsize> = Single::new(AtomicUsize::new(0x2000_0000_0000));

/// Lets the seed choose where stacks go from now on. Hashers are seeded with their addresses.
pub(crate) fn scatter_stacks(seed: u64) {
    if heap::is_mapped() {
        let draw = Rng::from_seed(seed, "stacks", 0).next_u64() as usize;
        NEXT_FIXED.fetch_add(draw % (1 << 24) * GUARD, Relaxed);
    }
}

pub(super) struct Stack {
    start: *mut u8,
    size: usize,
}

// SAFETY: a stack owns its mapping, which any thread may use.
unsafe impl Send for Stack {}

impl Stack {
    pub(super) fn new(size: usize) -> Stack {
        let size = size.next_multiple_of(GUARD);
        let total = GUARD + size;
        let preferred = if heap::is_mapped() { NEXT_FIXED.fetch_add(total, Relaxed) } else { 0 };
        let stack = Stack { start: reserve(preferred, total), size };
        assert!(
            stack.protect_guard(libc::PROT_NONE),
            "too many simulated threads are blocked at once (see `vm.max_map_count`)"
        );
        stack
    }

    /// The usable addresses.
    pub(super) fn range(&self) -> Range<usize> {
        let low = self.start.addr() + GUARD;
        low..low + self.size
    }

    /// Lifts the guard of the leaked stack at `range`. Without one it merges with its neighbours,
    /// and so does not count against the limit on mappings.
    pub(super) fn lift_guard(range: &Range<usize>) {
        let start = std::ptr::without_provenance_mut(range.start - GUARD);
        let stack = std::mem::ManuallyDrop::new(Stack { start, size: range.len() });
        stack.protect_guard(libc::PROT_READ | libc::PROT_WRITE);
    }

    fn protect_guard(&self, access: i32) -> bool {
        // SAFETY: the guard is part of this stack's mapping, and holds no data.
        outside(|| unsafe { libc::mprotect(self.start.cast(), GUARD, access) == 0 })
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and a stack with frames on it is never dropped.
        outside(|| unsafe { libc::munmap(self.start.cast(), GUARD + self.size) });
    }
}

// SAFETY: the range is aligned, writable, at least a page long, and has a guard below it.
unsafe impl corosensei::stack::Stack for Stack {
    fn base(&self) -> corosensei::stack::StackPointer {
        self.range().end.try_into().expect("a mapping is never at address 0")
    }

    fn limit(&self) -> corosensei::stack::StackPointer {
        self.start.addr().try_into().expect("a mapping is never at address 0")
    }
}
