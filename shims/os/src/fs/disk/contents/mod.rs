//! The bytes of a file: those that reads see, and those that a power cut may bring back.
//!
//! Writes are not logged. A page written since the last sync remembers what the disk holds and one
//! of the versions in between, so memory follows the data however often it is overwritten.

mod base;
mod window;

use std::collections::BTreeMap;
use std::ops::Range;

use sim_kernel::Rng;

use self::base::Base;
use self::window::Window;
use super::extents::Extents;
use super::losses::DataLoss;
use super::luck::survivors;
use super::page::{PAGE_BYTES, Page, SECTOR_BYTES, covering, within};

#[derive(Default)]
pub(super) struct Contents {
    /// What reads see. Holds every page of `unsynced`, and only zeros from `size` on.
    pages: BTreeMap<u64, Page>,
    base: Option<Box<Base>>,
    window: Option<Window>,
    size: u64,
    /// What that was before the last write that added to it.
    previous_size: u64,
    allocated: Extents,
    unsynced: BTreeMap<u64, Unsynced>,
    synced_size: u64,
    severed: Option<Severed>,
    /// How many syncs have begun. It dates changes, for a sync covers only those before it.
    epoch: u64,
    synced_epoch: u64,
    shrunk_epoch: Option<u64>,
    /// How many syncs have given up pages.
    failed_syncs: u64,
}

/// The past of a page that was written since the last sync.
struct Unsynced {
    stored: Page,
    /// One of the versions since `stored`, each as likely as any other.
    interim: Option<Page>,
    rewrites: u64,
    /// The first and the last epoch with a write after which a sync began, and the page was written
    /// again. `interim` is then what such a sync saves, if it covers the page and gets to its end.
    overtaken: Option<[u64; 2]>,
    /// When it was last written. `None` after a failed sync, for Linux then marks the page clean
    /// and never tries again.
    epoch: Option<u64>,
}

/// Synced data that a truncation cut off, and that comes back if the truncation is lost.
struct Severed {
    at: u64,
    pages: BTreeMap<u64, Page>,
    base_length: u64,
}

/// A sync in progress.
pub(super) struct Flush {
    epoch: u64,
    size: u64,
    pages: Range<u64>,
}

impl Contents {
    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn allocated(&self) -> &Extents {
        &self.allocated
    }

    pub fn failed_syncs(&self) -> u64 {
        self.failed_syncs
    }

    /// An upper bound on the pages held in memory.
    pub fn resident_pages(&self) -> u64 {
        let severed = self.severed.as_ref().map_or(0, |severed| severed.pages.len());
        (self.pages.len() + self.unsynced.len() + severed) as u64
    }

    /// Whether a power cut could take anything.
    pub fn is_at_risk(&self) -> bool {
        let is_resized = self.severed.is_some() || self.size != self.synced_size;
        is_resized || !self.unsynced.is_empty() || self.window.is_some()
    }

    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> usize {
        let length = self.size.saturating_sub(offset).min(buffer.len() as u64);
        let (bytes, buffer) = (offset..offset + length, &mut buffer[..length as usize]);
        if let Some(window) = &self.window {
            window.file.read(offset, buffer);
            return buffer.len();
        }
        self.read_base(offset, buffer);
        for (&number, page) in self.pages.range(covering(&bytes)) {
            let part = within(number, &bytes);
            let at = (number * PAGE_BYTES + part.start as u64 - offset) as usize;
            page.read(part.start, &mut buffer[at..at + part.len()]);
        }
        buffer.len()
    }

    /// How much of a write of `bytes` fits in `free_pages` more pages.
    pub fn fitting(&self, bytes: Range<u64>, mut free_pages: u64) -> u64 {
        for number in covering(&bytes) {
            match free_pages.checked_sub(self.allocated.missing(number..number + 1)) {
                Some(left) => free_pages = left,
                None => return (number * PAGE_BYTES).saturating_sub(bytes.start),
            }
        }
        bytes.end - bytes.start
    }

    pub fn write(&mut self, offset: u64, mut data: &[u8], rng: &mut Rng) {
        let bytes = offset..offset + data.len() as u64;
        self.window.iter().for_each(|window| window.file.write(offset, data));
        for number in covering(&bytes) {
            let part = within(number, &bytes);
            self.dirty(number, rng).write(part.start, &data[..part.len()]);
            data = &data[part.len()..];
        }
        if !bytes.is_empty() {
            self.reserve(&bytes);
            self.size = self.size.max(bytes.end);
        }
    }

    /// A call that found the file at `size` has done its writes.
    pub fn end_write(&mut self, size: u64) {
        if self.size > size {
            self.previous_size = size;
        }
    }

    pub fn reserve(&mut self, bytes: &Range<u64>) {
        self.allocated.insert(covering(bytes));
    }

    /// Zeroes `bytes` and frees the whole pages among them.
    pub fn punch(&mut self, bytes: &Range<u64>, rng: &mut Rng) {
        self.window.iter().for_each(|window| window.file.punch(bytes));
        self.load(bytes.clone());
        let held: Vec<u64> = self.pages.range(covering(bytes)).map(|(&number, _)| number).collect();
        for number in held {
            self.dirty(number, rng).zero(within(number, bytes));
        }
        self.allocated.remove(bytes.start.div_ceil(PAGE_BYTES)..bytes.end / PAGE_BYTES);
    }

    pub fn resize(&mut self, size: u64, rng: &mut Rng) {
        // Writeback may have stored what is about to be cut off.
        let is_settled = self.synced_epoch == self.epoch && self.severed.is_none();
        if is_settled && self.size > size.max(self.synced_size) && rng.chance(0.5) {
            let flush = self.begin_sync(size..self.size, rng);
            self.finish_sync(flush);
        }
        self.window.iter().for_each(|window| window.file.resize(size));
        if size < self.size {
            self.shrunk_epoch = Some(self.epoch);
            self.sever(size);
        }
        if size <= self.size {
            self.cut(size);
        }
        (self.size, self.previous_size) = (size, 0);
    }

    /// Flips a bit on the medium itself, so that neither a sync nor a power cut mends it.
    pub fn flip(&mut self, offset: u64, bit: u8) {
        let (number, at) = (offset / PAGE_BYTES, (offset % PAGE_BYTES) as usize);
        if let Some(window) = &self.window {
            let mut byte = [0];
            window.file.read(offset, &mut byte);
            window.file.write(offset, &[byte[0] ^ 1 << bit]);
        }
        self.load(offset..offset + 1);
        self.pages.entry(number).or_default().flip(at, bit);
        self.allocated.insert(number..number + 1);
        if let Some(past) = self.unsynced.get_mut(&number) {
            past.versions().for_each(|page| page.flip(at, bit));
        }
    }

    /// Begins to sync the length, and the pages that `bytes` touches.
    pub fn begin_sync(&mut self, bytes: Range<u64>, rng: &mut Rng) -> Flush {
        let pages = covering(&bytes);
        self.absorb(bytes, rng);
        self.flush(pages)
    }

    pub fn finish_sync(&mut self, mut flush: Flush) {
        let is_newest = flush.epoch >= self.synced_epoch;
        // The file as it was when the sync began is gone, but saving a later state is allowed.
        if is_newest && self.shrunk_epoch >= Some(flush.epoch) {
            flush = self.flush(flush.pages);
        }
        let is_covered = |past: &Unsynced| past.epoch.is_some_and(|epoch| epoch < flush.epoch);
        self.unsynced.extract_if(flush.pages.clone(), |_, past| is_covered(past)).for_each(drop);
        for (_, past) in self.unsynced.range_mut(flush.pages) {
            if past.overtaken.take_if(|[first, _]| *first < flush.epoch).is_some() {
                (past.stored, past.rewrites) = (past.interim.take().expect("it was set too"), 0);
            }
        }
        if is_newest {
            self.severed = None;
            self.synced_size = flush.size;
            self.synced_epoch = flush.epoch;
        }
    }

    pub fn fail_sync(&mut self, flush: Flush) {
        let mut has_given_up = false;
        for (_, past) in self.unsynced.range_mut(flush.pages) {
            has_given_up |= past.epoch.take_if(|epoch| *epoch < flush.epoch).is_some();
            let later = past.overtaken.filter(|&[_, last]| last >= flush.epoch);
            past.overtaken = later.map(|[first, last]| [first.max(flush.epoch), last]);
        }
        self.failed_syncs += u64::from(has_given_up);
    }

    /// Keeps what was synced, and of the rest what `rng` spares.
    pub fn power_cut(&mut self, rng: &mut Rng) -> DataLoss {
        self.close_window(rng);
        let mut lost = DataLoss { size_before: self.size, ..DataLoss::default() };
        let severed = self.severed.take();
        let floor = severed.as_ref().map_or(self.synced_size, |severed| severed.at);
        let sectors = self.changed_sectors();
        let (shrank, grew) = (severed.is_some(), self.size > floor);
        let luck = survivors(usize::from(shrank) + sectors.len() + usize::from(grew), rng);
        // If all is lost, so are the versions in between. A lone change has to have its chance of one.
        let has_interims = luck.contains(&true) || luck.len() == 1;
        let mut luck = luck.into_iter();

        let mut restored = severed.filter(|_| luck.next() == Some(false));
        let mut written_up_to = floor;
        for sector in sectors {
            let is_given_up = self.unsynced[&(sector / PAGE_BYTES)].epoch.is_none();
            if luck.next() == Some(true) && !is_given_up {
                written_up_to = written_up_to.max(sector + SECTOR_BYTES as u64);
                restored.iter_mut().for_each(|severed| severed.land(sector, &self.pages));
            } else {
                self.revert(sector, has_interims && rng.chance(0.5));
                lost.sectors += 1;
                lost.had_failed_sync |= is_given_up;
            }
        }
        self.unsynced.clear();
        if let Some(severed) = restored {
            lost.is_truncation_lost = true;
            self.restore(severed);
        } else if luck.next() == Some(false) {
            let length = [floor, written_up_to, self.previous_size][rng.pick(3)];
            self.size = length.clamp(floor, self.size);
        }
        if shrank || grew {
            self.cut(self.size);
        }
        (self.synced_size, self.previous_size) = (self.size, 0);
        DataLoss { size_after: self.size, ..lost }
    }

    fn flush(&mut self, pages: Range<u64>) -> Flush {
        self.epoch += 1;
        Flush { epoch: self.epoch, size: self.size, pages }
    }

    /// Page `number`, about to be written.
    fn dirty(&mut self, number: u64, rng: &mut Rng) -> &mut Page {
        self.load(number * PAGE_BYTES..(number + 1) * PAGE_BYTES);
        let page = self.pages.entry(number).or_default();
        let now = Some(self.epoch);
        let Some(past) = self.unsynced.get_mut(&number) else {
            let stored = page.clone();
            let past = Unsynced { stored, interim: None, rewrites: 0, overtaken: None, epoch: now };
            self.unsynced.insert(number, past);
            return page;
        };
        past.rewrites += 1;
        if let Some(before) = std::mem::replace(&mut past.epoch, now).filter(|&it| it != self.epoch)
        {
            past.overtaken.get_or_insert([before; 2])[1] = before;
            past.interim = Some(page.clone());
        } else if past.overtaken.is_none() && rng.below(past.rewrites) == 0 {
            past.interim = Some(page.clone());
        }
        page
    }

    /// Sets aside what the disk holds from `size` on.
    fn sever(&mut self, size: u64) {
        let floor = self.severed.as_ref().map_or(self.synced_size, |severed| severed.at);
        if size >= floor {
            return;
        }
        self.load(size..size + 1);
        let base_length = self.base.as_ref().map_or(0, |base| base.length);
        let first = Severed { at: size, pages: BTreeMap::new(), base_length };
        let severed = self.severed.get_or_insert(first);
        severed.at = size;
        for (number, page) in self.pages.range(covering(&(size..floor))) {
            let stored = self.unsynced.get(number).map_or(page, |past| &past.stored);
            severed.pages.entry(*number).or_insert_with(|| stored.clone());
        }
    }

    /// Forgets every version of the bytes from `size` on.
    fn cut(&mut self, size: u64) {
        let end = size.div_ceil(PAGE_BYTES);
        self.base.iter_mut().for_each(|base| base.length = base.length.min(size));
        self.pages.split_off(&end);
        self.unsynced.split_off(&end);
        self.allocated.remove(end..u64::MAX);
        let last = size / PAGE_BYTES;
        let past = self.unsynced.get_mut(&last).into_iter().flat_map(Unsynced::versions);
        for page in past.chain(self.pages.get_mut(&last)) {
            page.truncate((size % PAGE_BYTES) as usize);
        }
    }

    /// The offsets of the sectors that have more than one version.
    fn changed_sectors(&mut self) -> Vec<u64> {
        let mut sectors = Vec::new();
        for (number, past) in &mut self.unsynced {
            for at in (0..PAGE_BYTES as usize).step_by(SECTOR_BYTES) {
                let current = self.pages[number].sector(at);
                if past.versions().any(|page| page.sector(at) != current) {
                    sectors.push(number * PAGE_BYTES + at as u64);
                }
            }
        }
        sectors
    }

    fn revert(&mut self, sector: u64, to_interim: bool) {
        let (number, at) = (sector / PAGE_BYTES, (sector % PAGE_BYTES) as usize);
        let past = &self.unsynced[&number];
        let version = past.interim.as_ref().filter(|_| to_interim).unwrap_or(&past.stored);
        self.pages.entry(number).or_default().write(at, &version.sector(at));
        self.allocated.insert(number..number + 1);
    }

    fn restore(&mut self, severed: Severed) {
        self.cut(severed.at / PAGE_BYTES * PAGE_BYTES);
        for (number, page) in severed.pages {
            self.pages.insert(number, page);
            self.allocated.insert(number..number + 1);
        }
        self.base.iter_mut().for_each(|base| base.length = severed.base_length);
        self.reserve(&(0..severed.base_length));
        self.size = self.synced_size;
    }
}

impl Severed {
    /// The page in which the cut falls keeps its place, so a write to it can outlive the cut.
    fn land(&mut self, sector: u64, pages: &BTreeMap<u64, Page>) {
        let (number, at) = (sector / PAGE_BYTES, (sector % PAGE_BYTES) as usize);
        if number == self.at / PAGE_BYTES && !self.at.is_multiple_of(PAGE_BYTES) {
            self.pages.entry(number).or_default().write(at, &pages[&number].sector(at));
        }
    }
}

impl Unsynced {
    fn versions(&mut self) -> impl Iterator<Item = &mut Page> {
        [&mut self.stored].into_iter().chain(&mut self.interim)
    }
}
