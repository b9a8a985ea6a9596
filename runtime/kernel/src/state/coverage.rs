//! Which blocks of the workspace's own code a run has reached. See `counters.s` in `cargo-sim`.

use std::cell::Cell;
use std::slice;

use sim_image::Calls;

use crate::memory::mapping;

/// Clear of the heap and the stacks.
const PREFERRED_ADDRESS: usize = 0x1800_0000_0000;

/// Instrumented code writes to both lists whenever the kernel is not looking.
pub(crate) struct Coverage {
    /// The address of the end of `reached`, then a bit for each four bytes of the executable.
    watcher: &'static [Cell<u64>],
    /// Each block's offset in the executable, divided by four. There is room for all.
    reached: &'static [Cell<u32>],
    reported: usize,
}

impl Coverage {
    /// `None` if there is nothing to cover.
    pub(crate) fn new() -> Option<Coverage> {
        let blocks = sim_image::is_instrumented().then(|| Calls::get().own())?;
        let words = 2 + *blocks.last()? as usize / 4 / 64;
        // Not from the allocator, whose addresses must be the same in a replay that watches nothing.
        let start =
            mapping::reserve(PREFERRED_ADDRESS, 8 * words + 4 * blocks.len()).cast::<Cell<u64>>();
        // SAFETY: the mapping is new, has room for both, and is never unmapped.
        let (watcher, reached) = unsafe {
            (
                slice::from_raw_parts(start, words),
                slice::from_raw_parts(start.add(words).cast::<Cell<u32>>(), blocks.len()),
            )
        };
        watcher[0].set(reached.as_ptr().expose_provenance() as u64);
        Some(Coverage { watcher, reached, reported: 0 })
    }

    /// For [`WATCHER`](crate::words::WATCHER).
    pub(crate) fn address(&self) -> u64 {
        self.watcher.as_ptr().expose_provenance() as u64
    }

    /// The numbers of the blocks that have been reached since the last call.
    pub(crate) fn take_new(&mut self) -> impl Iterator<Item = usize> {
        let count =
            (self.watcher[0].get() as usize - self.reached.as_ptr().addr()) / size_of::<u32>();
        let new = &self.reached[std::mem::replace(&mut self.reported, count)..count];
        new.iter().map(|offset| Calls::get().own().partition_point(|&own| own / 4 < offset.get()))
    }
}
