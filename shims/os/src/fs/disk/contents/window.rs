//! The pages of a mapped file.
//!
//! While a file is mapped, what programs see of it is in a memfd. Calls write both to that and to
//! the contents, so wherever the two differ a mapping has written. Such pages are *absorbed*,
//! becoming ordinary unsynced writes, when a sync or a power cut needs to know.

use std::ops::Range;
use std::rc::Rc;

use sim_kernel::Rng;

use super::Contents;
use crate::errno::Result;
use crate::fs::backing::Backing;
use crate::fs::disk::page::{PAGE_BYTES, Page};

pub(super) struct Window {
    pub file: Rc<Backing>,
    /// Whether any mapping has been able to write to it.
    is_writable: bool,
}

impl Contents {
    pub fn open_window(&mut self) -> Result<Rc<Backing>> {
        if let Some(window) = &self.window {
            return Ok(window.file.clone());
        }
        let file = Rc::new(Backing::in_memory(self.size)?);
        self.each_piece(|offset, bytes| file.write(offset, bytes));
        self.window = Some(Window { file: file.clone(), is_writable: false });
        Ok(file)
    }

    pub fn allow_mapped_writes(&mut self) {
        self.window.iter_mut().for_each(|window| window.is_writable = true);
    }

    pub fn takes_stores(&self) -> bool {
        self.window.as_ref().is_some_and(|window| window.is_writable)
    }

    /// How many pages stores may have taken, or may yet take.
    pub fn mapped_holes(&self) -> u64 {
        self.allocated.missing(0..self.size.div_ceil(PAGE_BYTES))
    }

    pub fn close_window(&mut self, rng: &mut Rng) {
        self.absorb(0..u64::MAX, rng);
        self.window = None;
    }

    pub fn absorb(&mut self, bytes: Range<u64>, rng: &mut Rng) {
        let Some(window) = self.window.as_ref().filter(|window| window.is_writable) else { return };
        let end = bytes.end.div_ceil(PAGE_BYTES).saturating_mul(PAGE_BYTES).min(self.size);
        let mut beneath = [0; PAGE_BYTES as usize];
        window.file.clone().each_page(bytes.start..end, |number, bytes| {
            let is_known = match self.pages.get(&number) {
                Some(page) => page.holds(bytes),
                None if self.base.is_none() => Page::default().holds(bytes),
                None => {
                    self.read_base(number * PAGE_BYTES, &mut beneath);
                    beneath.starts_with(bytes)
                }
            };
            if !is_known {
                self.dirty(number, rng).write(0, bytes);
                self.allocated.insert(number..number + 1);
            }
        });
    }
}
