//! A real file beneath a simulated one, which gives the pages that have not been written.

use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;

use super::Contents;
use crate::errno::Result;
use crate::fs::backing::Backing;
use crate::fs::disk::extents::Extents;
use crate::fs::disk::page::{PAGE_BYTES, Page, covering};

/// A real file up to this size is copied whole when a host first changes it.
const COPIED_BYTES: u64 = 1 << 20;

pub(super) struct Base {
    path: PathBuf,
    /// How much of it counts.
    pub length: u64,
    file: Option<Rc<Backing>>,
    /// Whether it stays open, since its name may go.
    is_held: bool,
}

impl Contents {
    /// Makes these contents, which have not been written, those of the real file at `path`.
    pub fn set_base(&mut self, path: PathBuf, length: u64) {
        let file = self.base.take().and_then(|base| base.file);
        self.base = Some(Box::new(Base { path, length, file, is_held: false }));
        (self.size, self.synced_size, self.allocated) = (length, length, Extents::default());
        self.reserve(&(0..length));
    }

    pub fn open_base(&self) -> Option<&Rc<Backing>> {
        self.base.as_ref()?.file.as_ref()
    }

    /// Must come before any use of the bytes.
    pub fn open(&mut self) -> Result<()> {
        if let Some(base) = self.base.as_mut().filter(|base| base.file.is_none()) {
            base.file = Some(Rc::new(Backing::open(&base.path, libc::O_RDONLY, 0)?));
        }
        Ok(())
    }

    pub fn close_base(&mut self) {
        self.base.iter_mut().filter(|base| !base.is_held).for_each(|base| base.file = None);
    }

    /// Stops following the real file, as far as that is cheap.
    pub fn part_from_base(&mut self) -> Result<()> {
        self.open()?;
        self.base.iter_mut().for_each(|base| base.is_held = true);
        if self.size <= COPIED_BYTES {
            self.load_all();
            self.base = None;
        }
        Ok(())
    }

    /// Copies the real file in. Pages of zeros become holes, whether or not they are there.
    pub fn copy_base(&mut self) -> Result<()> {
        self.open()?;
        self.load_all();
        (self.base, self.allocated) = (None, Extents::default());
        self.pages.keys().for_each(|&number| self.allocated.insert(number..number + 1));
        Ok(())
    }

    /// Fills `buffer` with what lies beneath the pages.
    pub(super) fn read_base(&self, offset: u64, buffer: &mut [u8]) {
        let length = self.base.as_ref().map_or(0, |base| base.length).saturating_sub(offset);
        let (front, back) = buffer.split_at_mut(length.min(buffer.len() as u64) as usize);
        if !front.is_empty() {
            self.open_base().expect("the contents are open").read(offset, front);
        }
        // Unlike `fill`, this is quick in a debug build too.
        back.chunks_mut(PAGE_BYTES as usize).for_each(|chunk| Page::default().read(0, chunk));
    }

    /// Calls `visit` with the offset and the bytes of all that is not known to be zeros.
    pub fn each_piece(&self, mut visit: impl FnMut(u64, &[u8])) {
        if let Some(window) = &self.window {
            return window
                .file
                .each_page(0..self.size, |page, bytes| visit(page * PAGE_BYTES, bytes));
        }
        if let Some(Base { file: Some(file), length, .. }) = self.base.as_deref() {
            file.each_page(0..*length, |number, bytes| {
                if !self.pages.contains_key(&number) {
                    visit(number * PAGE_BYTES, bytes);
                }
            });
        }
        self.pages.iter().for_each(|(number, page)| visit(number * PAGE_BYTES, page.held()));
    }

    fn load_all(&mut self) {
        self.load(0..u64::MAX);
    }

    /// Copies in the pages that `bytes` touches, but for those of zeros.
    pub(super) fn load(&mut self, bytes: Range<u64>) {
        let Some(base) = &self.base else { return };
        let pages = covering(&(bytes.start / PAGE_BYTES * PAGE_BYTES..bytes.end.min(base.length)));
        if pages.clone().all(|number| self.pages.contains_key(&number)) {
            return;
        }
        let file = base.file.as_ref().expect("the contents are open");
        let bytes = pages.start * PAGE_BYTES..base.length.min(pages.end * PAGE_BYTES);
        file.each_page(bytes, |number, bytes| {
            if !self.pages.contains_key(&number) && !Page::default().holds(bytes) {
                self.pages.entry(number).or_default().write(0, bytes);
            }
        });
    }
}
