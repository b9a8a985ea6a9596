//! A heap whose addresses follow only from the allocations that the simulation makes.
//!
//! Hashers such as `ahash` mix addresses into their seeds, and programs sort by them. The libc
//! shim sends `malloc` here while [`is_active`]; the harness and observers stay on libc's heap.
//!
//! There is no lock. One run at a time has the heap, and its threads take turns. What anybody else
//! frees goes on a list of its own, which the run collects.

use std::cell::UnsafeCell;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use sim_image::Single;

use super::pages::{PAGE, Pages};
use crate::{Rng, current};

const PREFERRED_BASE: usize = 0x1000_0000_0000;
const SPAN: usize = 1 << 37;
/// The span is handed out in chunks of whole granules, each cut into blocks of one size class.
const GRANULE: usize = 1 << 9;
/// A class's chunks double up to this size. Most of a short run is page faults, so it must not
/// touch a page for each class.
const FULL_CHUNK: usize = PAGE;
/// Freed blocks of this size give their pages back, and so are zero when they are reused.
const RETURNED_FROM: usize = 1 << 22;
const CLASSES: usize = 128;
const MIN_ALIGN: usize = 16;

/// Where the heap is mapped, or `usize::MAX - SPAN` before it is, which no pointer is near.
static BASE: Single<AtomicUsize> = Single::new(AtomicUsize::new(UNMAPPED));
const UNMAPPED: usize = usize::MAX - SPAN;

/// The address of the run that has the heap.
static USER: Single<AtomicUsize> = Single::new(AtomicUsize::new(NOBODY));
const NOBODY: usize = usize::MAX;
/// A list threaded through the blocks that were freed outside that run.
static FREED_OUTSIDE: Single<AtomicPtr<u8>> = Single::new(AtomicPtr::new(null_mut()));

#[derive(Clone, Copy)]
struct Class {
    /// A list threaded through the freed blocks.
    freed: *mut u8,
    /// The uncut rest of this class's newest chunk.
    next: usize,
    end: usize,
    /// The size of its chunks so far, together.
    taken: usize,
}

struct Heap {
    /// The class of each granule in which a block starts; it takes up the start of the span.
    granule_classes: *mut u8,
    top: usize,
    cuts_downwards: bool,
    pages: Pages,
    classes: [Class; CLASSES],
}

struct Shared(UnsafeCell<Heap>);

// SAFETY: only the threads of `USER` change it, and they take turns.
unsafe impl Sync for Shared {}

static HEAP: Single<Shared> = Single::new(Shared(UnsafeCell::new(Heap {
    granule_classes: null_mut(),
    top: 0,
    cuts_downwards: false,
    // SAFETY: no page is named before `activate` has replaced it.
    pages: unsafe { Pages::new(null_mut(), 0) },
    classes: [Class { freed: null_mut(), next: 0, end: 0, taken: 0 }; CLASSES],
})));

/// Sizes go up by 16 to 128, then in four steps to each power of two.
#[inline]
fn class_of(size: usize) -> usize {
    let last = size.saturating_sub(1);
    if last < 128 {
        return last / 16;
    }
    let power = last.ilog2() as usize;
    8 + (power - 7) * 4 + ((last >> (power - 2)) & 3)
}

#[inline(always)]
fn size_of_class(class: usize) -> usize {
    if class < 8 { (class + 1) * 16 } else { (5 + class % 4) << (class / 4 + 3) }
}

/// Maps the heap, and makes thread stacks start at fixed addresses too.
///
/// # Safety
/// No other thread may run meanwhile.
pub unsafe fn activate() {
    if is_mapped() {
        return;
    }
    let base = super::mapping::reserve(PREFERRED_BASE, SPAN + PAGE);
    let base = base.map_addr(|address| address.next_multiple_of(PAGE));
    // SAFETY: nothing uses the heap before `BASE` is set.
    let heap = unsafe { &mut *HEAP.0.get() };
    heap.granule_classes = base;
    // SAFETY: this table comes after the other, and before any block.
    heap.pages = unsafe { Pages::new(base.add(SPAN / GRANULE).cast(), base.addr()) };
    heap.top = base.addr() + SPAN / GRANULE + SPAN / PAGE * size_of::<u16>();
    BASE.store(base.addr(), Relaxed);
}

#[inline(always)]
pub(crate) fn is_mapped() -> bool {
    BASE.load(Relaxed) != UNMAPPED
}

/// Gives the heap to the caller's run until the result is dropped, if it is mapped and free.
/// The seed chooses where blocks go, and whether a later one lies above or below an earlier one.
pub(crate) fn claim(seed: u64) -> Option<impl Sized> {
    let claimed = is_mapped()
        && USER.compare_exchange(NOBODY, current::get().addr(), Acquire, Relaxed).is_ok();
    claimed.then(|| {
        let draw = Rng::from_seed(seed, "heap", 0).next_u64() as usize;
        // SAFETY: the heap is this run's now, and nothing here allocates.
        let heap = unsafe { &mut *HEAP.0.get() };
        heap.top += (draw >> 1) % (1 << 20) * GRANULE;
        heap.cuts_downwards = draw & 1 == 1;
        scopeguard::guard((), |()| USER.store(NOBODY, Release))
    })
}

/// Whether the calling thread should allocate from this heap. Works anywhere.
#[inline(always)]
pub fn is_active() -> bool {
    current::get().addr() == USER.load(Relaxed)
}

/// Whether `pointer` came from this heap. Works anywhere.
#[inline(always)]
pub fn owns(pointer: *const u8) -> bool {
    pointer.addr().wrapping_sub(BASE.load(Relaxed)) < SPAN
}

/// A block of at least `size` bytes, or null if there is no room.
///
/// # Safety
/// The heap must be [active](is_active), and `align` a power of two.
#[inline]
pub unsafe fn allocate(size: usize, align: usize) -> *mut u8 {
    if size > SPAN / 4 || align > SPAN / 4 {
        return null_mut();
    }
    // Blocks whose size is a power of two are aligned to it.
    let size = if align > MIN_ALIGN { size.max(align).next_power_of_two() } else { size };
    let index = class_of(size);
    if !FREED_OUTSIDE.load(Relaxed).is_null() {
        collect();
    }
    // SAFETY: one thread at a time uses the heap, and nothing here re-enters it.
    let heap = unsafe { &mut *HEAP.0.get() };
    let block = heap.classes[index].freed;
    if block.is_null() {
        return heap.cut(index);
    }
    // SAFETY: `release` wrote the link into the block's first word.
    heap.classes[index].freed = unsafe { block.cast::<*mut u8>().replace(null_mut()) };
    block
}

/// Like [`allocate`] with the least alignment, and zeroed. Large blocks stay untouched.
///
/// # Safety
/// The heap must be [active](is_active).
#[inline]
pub unsafe fn allocate_zeroed(size: usize) -> *mut u8 {
    // SAFETY: the heap is active, and the block holds `size` bytes.
    unsafe {
        let block = allocate(size, MIN_ALIGN);
        if !block.is_null() && size < RETURNED_FROM {
            block.write_bytes(0, size);
        }
        block
    }
}

/// Frees a block. Works anywhere.
///
/// # Safety
/// `block` must be a live block of this heap.
#[inline]
pub unsafe fn release(block: *mut u8) {
    // SAFETY: the block is ours again to write to, and only the active heap is changed.
    unsafe {
        if !is_active() {
            FREED_OUTSIDE.update(Release, Relaxed, |next| {
                block.cast::<*mut u8>().write(next);
                block
            });
            return;
        }
        let index = class_of_block(block);
        let size = size_of_class(index);
        if size >= RETURNED_FROM {
            super::mapping::clear(block, size);
        }
        let class = &mut (*HEAP.0.get()).classes[index];
        block.cast::<*mut u8>().write(class.freed);
        class.freed = block;
    }
}

#[cold]
fn collect() {
    let mut block = FREED_OUTSIDE.swap(null_mut(), Acquire);
    while !block.is_null() {
        // SAFETY: `release` listed the block, and wrote the link into its first word.
        unsafe {
            let next = block.cast::<*mut u8>().read();
            release(std::mem::replace(&mut block, next));
        }
    }
}

/// How many bytes the block holds.
///
/// # Safety
/// `block` must be a live block of this heap.
#[inline]
pub unsafe fn usable_size(block: *const u8) -> usize {
    // SAFETY: passed on from the caller.
    size_of_class(unsafe { class_of_block(block) })
}

/// # Safety
/// `block` must be a block of this heap.
#[inline]
unsafe fn class_of_block(block: *const u8) -> usize {
    // SAFETY: the table has an entry for every granule of the span.
    unsafe {
        let table = (*HEAP.0.get()).granule_classes;
        usize::from(table.add((block.addr() - table.addr()) / GRANULE).read())
    }
}

impl Heap {
    /// Frees the pages in which no block is in use.
    #[cold]
    fn sweep(&mut self) {
        // SAFETY: a free block holds the link to the next, and is read before its page is freed.
        unsafe {
            let link = |block: *mut u8| block.cast::<*mut u8>();
            let list = |first: *mut u8| {
                let mut next = first;
                std::iter::from_fn(move || {
                    (!next.is_null()).then(|| {
                        let after = *link(next);
                        std::mem::replace(&mut next, after)
                    })
                })
            };
            for (index, class) in self.classes.iter_mut().enumerate() {
                let (size, first) = (size_of_class(index), std::mem::take(&mut class.freed));
                if size >= PAGE {
                    list(first).for_each(|block| {
                        self.pages.free(block.addr(), size.next_multiple_of(PAGE))
                    });
                    continue;
                }
                list(first).for_each(|block| self.pages.count(block.addr()));
                // The first block of each unused page stands for it, until the list has been read.
                let mut unused = null_mut();
                for block in list(first) {
                    let onto = match self.pages.is_unused(block.addr(), size) {
                        false => &mut class.freed,
                        true if block.addr() % PAGE == 0 => &mut unused,
                        true => continue,
                    };
                    *link(block) = std::mem::replace(onto, block);
                }
                list(unused).for_each(|page| self.pages.free(page.addr(), PAGE));
            }
        }
        self.pages.note_swept();
    }

    /// Cuts a new block of class `index`.
    fn cut(&mut self, index: usize) -> *mut u8 {
        let size = size_of_class(index);
        let base = self.granule_classes.addr();
        let Class { next, end, taken, .. } = self.classes[index];
        if end - next < size {
            let is_whole = size.max(taken) >= FULL_CHUNK;
            let unit = if is_whole { PAGE } else { GRANULE };
            let align = if size.is_power_of_two() { size.max(unit) } else { unit };
            let length = size.max(taken.min(FULL_CHUNK)).next_multiple_of(unit);
            if is_whole && self.pages.is_sweep_due() {
                self.sweep();
            }
            let reused = is_whole.then(|| self.pages.find(length, align)).flatten();
            let start = reused.unwrap_or(self.top.next_multiple_of(align));
            if start + length > base + SPAN {
                return null_mut();
            }
            if is_whole {
                self.pages.take(start, length);
            }
            // SAFETY: the chunk is within the span, and no block starts after `length - size`.
            unsafe {
                let first = self.granule_classes.add((start - base) / GRANULE);
                first.write_bytes(index as u8, (length - size) / GRANULE + 1);
            }
            let class = &mut self.classes[index];
            (class.next, class.end) = (start, start + length - length % size);
            class.taken += length;
            self.top = self.top.max(start + length);
        }
        let class = &mut self.classes[index];
        if self.cuts_downwards {
            class.end -= size;
            return self.granule_classes.with_addr(class.end);
        }
        class.next += size;
        self.granule_classes.with_addr(class.next - size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_size_gets_the_smallest_class_that_holds_it() {
        for size in (1..70_000).chain([SPAN / 4 - 1, SPAN / 4]) {
            let class = class_of(size);
            assert!(class < CLASSES && size_of_class(class) >= size, "{size}");
            assert!(class == 0 || size_of_class(class - 1) < size, "{size}");
            assert_eq!(size_of_class(class) % MIN_ALIGN, 0);
        }
    }
}
