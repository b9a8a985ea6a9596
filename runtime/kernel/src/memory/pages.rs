//! Which of the heap's pages are free, so that one size can reuse what another has left.

/// The heap's own unit, which is usually several of Linux's pages.
pub(super) const PAGE: usize = 1 << 14;
/// Sweeps begin when this much has been taken.
const FIRST_SWEEP: usize = 4 << 20;

/// Never handed out whole. Above `WHOLE`, a sweep has counted that many free blocks in the page.
const OTHER: u16 = 0;
const WHOLE: u16 = 1;
const FREE: u16 = u16::MAX;

pub(super) struct Pages {
    /// The state of each, by its distance from `base`. Zeroed at first.
    table: *mut u16,
    base: usize,
    /// Where to look next for a single page and for more, and where the free ones end.
    cursors: [usize; 2],
    end: usize,
    in_use: usize,
    next_sweep: usize,
}

impl Pages {
    /// # Safety
    /// `table` has a zero for every page from `base` on that is ever named, and is this value's alone.
    pub(super) const unsafe fn new(table: *mut u16, base: usize) -> Pages {
        Pages { table, base, cursors: [usize::MAX; 2], end: 0, in_use: 0, next_sweep: FIRST_SWEEP }
    }

    fn state(&mut self, address: usize) -> &mut u16 {
        // SAFETY: as promised to `new`.
        unsafe { &mut *self.table.add((address - self.base) / PAGE) }
    }

    fn set(&mut self, start: usize, length: usize, state: u16) {
        (start..start + length).step_by(PAGE).for_each(|page| *self.state(page) = state);
    }

    /// Sweeping takes time in proportion to the heap, so it waits until that has grown by a share.
    pub(super) fn is_sweep_due(&self) -> bool {
        self.in_use >= self.next_sweep
    }

    pub(super) fn note_swept(&mut self) {
        self.next_sweep = self.in_use + FIRST_SWEEP.max(self.in_use / 4);
    }

    /// Finds `length` free bytes at a multiple of `align`. They are zero.
    pub(super) fn find(&mut self, length: usize, align: usize) -> Option<usize> {
        let which = usize::from(length > PAGE);
        let (mut start, mut page) = (self.cursors[which], self.cursors[which]);
        while page < self.end {
            if *self.state(page) != FREE {
                start = page + PAGE;
            }
            (start, page) = (start.next_multiple_of(align), page + PAGE);
            if page >= start + length {
                self.cursors[which] = page;
                return Some(start);
            }
        }
        self.cursors[which] = usize::MAX;
        None
    }

    /// These pages now hold blocks of one size.
    pub(super) fn take(&mut self, start: usize, length: usize) {
        self.set(start, length, WHOLE);
        self.in_use += length;
    }

    /// Counts a free block that is smaller than a page.
    pub(super) fn count(&mut self, block: usize) {
        let state = self.state(block);
        *state += u16::from(*state != OTHER);
    }

    /// After all have been counted: whether the block's page holds nothing but free blocks.
    pub(super) fn is_unused(&mut self, block: usize, size: usize) -> bool {
        let state = self.state(block);
        let is_unused = usize::from(*state) > PAGE / size;
        if !is_unused {
            *state = WHOLE.min(*state);
        }
        is_unused
    }

    /// Frees pages, and has Linux take them back.
    ///
    /// # Safety
    /// Nothing in them is in use.
    pub(super) unsafe fn free(&mut self, start: usize, length: usize) {
        self.set(start, length, FREE);
        self.in_use -= length;
        self.cursors = self.cursors.map(|cursor| cursor.min(start));
        self.end = self.end.max(start + length);
        // SAFETY: as the caller promises.
        unsafe { super::mapping::clear(self.table.with_addr(start).cast(), length) };
    }
}
