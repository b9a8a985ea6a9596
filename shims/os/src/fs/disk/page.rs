//! The unit in which file data is kept.

use std::ops::Range;

pub(super) use crate::fs::metadata::{PAGE_BYTES, SECTOR_BYTES};

static ZEROS: [u8; PAGE_BYTES as usize] = [0; PAGE_BYTES as usize];

/// A page whose trailing zeros take no memory, so that small and zeroed files are cheap.
#[derive(Clone, Default)]
pub(super) struct Page(Vec<u8>);

impl Page {
    pub fn read(&self, at: usize, buffer: &mut [u8]) {
        let held = self.0.get(at..).unwrap_or_default();
        let (front, back) = buffer.split_at_mut(held.len().min(buffer.len()));
        front.copy_from_slice(&held[..front.len()]);
        back.copy_from_slice(&ZEROS[..back.len()]);
    }

    pub fn write(&mut self, at: usize, bytes: &[u8]) {
        let end = at + bytes.len();
        if end >= self.0.len() && *bytes == ZEROS[..bytes.len()] {
            return self.truncate(at);
        }
        if end > self.0.len() {
            self.0.reserve_exact(end.next_power_of_two() - self.0.len());
            self.0.extend_from_slice(&ZEROS[self.0.len()..end]);
        }
        self.0[at..end].copy_from_slice(bytes);
    }

    pub fn zero(&mut self, range: Range<usize>) {
        self.write(range.start, &ZEROS[range]);
    }

    /// Zeroes everything from `at` on.
    pub fn truncate(&mut self, at: usize) {
        if at == 0 { self.0 = Vec::new() } else { self.0.truncate(at) }
    }

    pub fn sector(&self, at: usize) -> [u8; SECTOR_BYTES] {
        let mut sector = [0; SECTOR_BYTES];
        self.read(at, &mut sector);
        sector
    }

    pub fn flip(&mut self, at: usize, bit: u8) {
        let mut byte = [0];
        self.read(at, &mut byte);
        self.write(at, &[byte[0] ^ 1 << bit]);
    }

    /// Whether the page begins with `bytes`.
    pub fn holds(&self, bytes: &[u8]) -> bool {
        let (front, back) = bytes.split_at(self.0.len().min(bytes.len()));
        *front == self.0[..front.len()] && *back == ZEROS[..back.len()]
    }

    /// The bytes before the trailing zeros.
    pub fn held(&self) -> &[u8] {
        &self.0
    }
}

/// The numbers of the pages that `bytes` touches.
pub(super) fn covering(bytes: &Range<u64>) -> Range<u64> {
    if bytes.is_empty() { 0..0 } else { bytes.start / PAGE_BYTES..bytes.end.div_ceil(PAGE_BYTES) }
}

/// The part of `bytes` that lies in page `number`, counted from the start of that page.
pub(super) fn within(number: u64, bytes: &Range<u64>) -> Range<usize> {
    let offset = |at: u64| at.saturating_sub(number * PAGE_BYTES).min(PAGE_BYTES) as usize;
    offset(bytes.start)..offset(bytes.end)
}
