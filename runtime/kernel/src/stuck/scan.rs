//! Finding the wakers that lie anywhere in memory. Only for a copy of the process, since some of
//! what looks like one is stale.

use std::fs;
use std::ops::Range;
use std::task::{RawWakerVTable, Waker};

use sim_image::original_address;

use crate::memory::fiber;
use crate::outside;

const WORD: usize = size_of::<usize>();

/// The private, writable pages that are in use.
pub(super) struct Memory(Vec<Range<usize>>);

impl Memory {
    pub(super) fn survey() -> Memory {
        // Freeing it could unmap pages that it lists.
        let maps = outside(|| fs::read_to_string("/proc/self/maps")).unwrap_or_default().leak();
        let mapping = |line: &str| {
            let (start, end) = line.split_once(" rw-p ")?.0.split_once('-')?;
            Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
        };
        Memory(maps.lines().filter_map(mapping).flat_map(resident).collect())
    }

    pub(super) fn has(&self, address: usize) -> bool {
        let at = self.0.partition_point(|pages| pages.end <= address);
        self.0.get(at).is_some_and(|pages| pages.contains(&address))
    }

    /// Gives the vtable `new` to each waker that has `old`, in any image, and whose data `is_real`.
    ///
    /// # Safety
    /// `new` can serve such a waker, and the process may crash.
    pub(super) unsafe fn rewire(
        &self,
        old: &'static RawWakerVTable,
        new: &'static RawWakerVTable,
        mut is_real: impl FnMut(usize) -> bool,
    ) {
        // SAFETY: a waker is two pointers, in an order that std does not promise.
        let [first, _]: [usize; 2] =
            unsafe { std::mem::transmute(Waker::new(std::ptr::null(), old)) };
        let (old, own_stack) = (original_address(&raw const *old as usize), fiber::stack());
        // Images lie at distances that leave these bytes alone.
        let needle = (old as u32).to_ne_bytes();
        for place in self.0.iter().flat_map(|pages| occurrences(pages.clone(), &needle)) {
            let data = if first == 0 { place - WORD } else { place + WORD };
            // SAFETY: both words are aligned and writable, and nothing else runs.
            unsafe {
                if place % WORD == 0
                    && !own_stack.contains(&place)
                    && self.has(data)
                    && original_address(*(place as *const usize)) == old
                    && is_real(*(data as *const usize))
                {
                    *(place as *mut &RawWakerVTable) = new;
                }
            }
        }
    }
}

/// Most of what is mapped has never been touched.
fn resident(mapping: Range<usize>) -> Vec<Range<usize>> {
    const PAGES_AT_ONCE: usize = 1 << 16;
    // SAFETY: the call only returns a number.
    let page = unsafe { libc::getauxval(libc::AT_PAGESZ) } as usize;
    let mut flags = vec![0_u8; PAGES_AT_ONCE.min(mapping.len() / page)];
    let mut found: Vec<Range<usize>> = Vec::new();
    for start in mapping.clone().step_by(PAGES_AT_ONCE * page) {
        let (count, list) = (flags.len().min((mapping.end - start) / page), flags.as_mut_ptr());
        // SAFETY: the list has a byte for each page.
        if outside(|| unsafe { libc::mincore(start as _, count * page, list) }) != 0 {
            continue;
        }
        for flag in occurrences(list as usize..list as usize + count, &[1]) {
            let first = start + (flag - list as usize) * page;
            match found.last_mut().filter(|last| last.end == first) {
                Some(last) => last.end += page,
                None => found.push(first..first + page),
            }
        }
    }
    found
}

/// libc does the search, since this crate may be built without optimisation.
fn occurrences(mut bytes: Range<usize>, needle: &[u8]) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        // SAFETY: the callers' ranges are readable.
        let at = unsafe {
            libc::memmem(bytes.start as _, bytes.len(), needle.as_ptr().cast(), needle.len())
        };
        bytes.start = at as usize + 1;
        (!at.is_null()).then_some(at as usize)
    })
}
