//! One disk: its files, behind its queue and its faults.

use std::cell::{RefCell, RefMut};
use std::future::pending;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use libc::{EIO, mode_t};
use sim_kernel::{End, Rng, Time, clock, cpu, host, process, thread};

use super::contents::Contents;
use super::device::{Queue, Settings};
use super::inode::{Attributes, Ino, Timestamp};
use super::locks::Locks;
use super::names::refuse_if;
use super::page::PAGE_BYTES;
use super::tree::Tree;
use crate::activity::{self, Act};
use crate::fd::Result;

/// A simulated disk, mounted on one host.
pub struct Disk {
    /// Absolute, and free of symbolic links.
    mount_point: PathBuf,
    /// Decides the order of listings.
    salt: u64,
    state: RefCell<State>,
    pub(super) locks: Locks,
}

pub(super) struct State {
    pub tree: Tree,
    pub settings: Settings,
    pub queue: Queue,
    /// Decides what a power cut keeps.
    pub losses: Rng,
    pub faults: Rng,
    /// Where to write the files should the run fail.
    pub post_mortem: Option<PathBuf>,
    /// See [`new_device_number`].
    pub device: u64,
    in_use: bool,
}

/// What `statvfs` reports, in pages.
#[derive(Clone, Copy, Debug)]
pub struct Space {
    /// The capacity.
    pub total_pages: u64,
    /// What is left of it.
    pub free_pages: u64,
}

impl Disk {
    pub(super) fn new(mount_point: PathBuf, number: u64, now: Timestamp) -> Self {
        let mut losses = Rng::stream("disk", number);
        let salt = losses.next_u64();
        let state = State {
            tree: Tree::new(fresh_attributes(0o755, now)),
            settings: Settings::default(),
            queue: Queue::default(),
            losses,
            faults: Rng::stream("disk faults", number),
            post_mortem: None,
            device: new_device_number(),
            in_use: false,
        };
        Self { mount_point, salt, state: RefCell::new(state), locks: Locks::default() }
    }

    /// Where it is mounted.
    pub fn mount_point(&self) -> &Path {
        &self.mount_point
    }

    /// Changes its speed, size or faults, for the requests to come.
    pub fn configure(&self, change: impl FnOnce(&mut Settings)) {
        change(&mut self.control().settings);
    }

    /// Starts no new request for `duration`.
    pub fn stall(&self, duration: Duration) {
        self.control().queue.stall_until(clock::now() + duration);
    }

    /// The room that files take up.
    pub fn used_bytes(&self) -> u64 {
        self.control().tree.used_pages() * PAGE_BYTES
    }

    /// The state, for a test to look at or meddle with.
    ///
    /// Until a program has used the disk there is nothing to catch up with, and not waiting lets
    /// a test prepare the disk of a host that it has just booted.
    pub(super) fn control(&self) -> RefMut<'_, State> {
        if self.state().in_use {
            cpu::catch_up();
        }
        self.state()
    }

    pub(super) fn state(&self) -> RefMut<'_, State> {
        self.state.borrow_mut()
    }

    /// Begins a call that names the disk by a path.
    pub(super) fn enter(&self) -> Result<()> {
        cpu::catch_up();
        self.state().in_use = true;
        refuse_if(process::is_dead(), EIO)
    }

    /// A request that changes no file data. It takes its time even if it fails.
    pub(super) fn change<T>(
        &self,
        request: impl FnOnce(&mut State, Timestamp) -> Result<T>,
    ) -> Result<T> {
        let mut state = self.state();
        let result = state.fail_write().and_then(|()| request(&mut state, wall_clock()));
        state.transfer(0);
        drop(state);
        self.wait_for_transfers();
        result
    }

    pub(super) fn wait_for_transfers(&self) {
        let end = self.state().queue.transfers_end();
        wait_until("the disk", end);
    }

    /// Makes one file or directory safe from a power cut, or else all of them.
    pub(super) fn sync(&self, only: Option<Ino>) -> Result<()> {
        let mut state = self.state();
        let State { tree, queue, settings, faults, .. } = &mut *state;
        let inos = only.map_or_else(|| tree.inos(), |ino| vec![ino]);
        let begin = |ino| Some((ino, tree.edit(ino, Contents::begin_sync).ok()?));
        let flushes: Vec<_> = inos.into_iter().filter_map(begin).collect();
        let names = only.is_none_or(|ino| tree.is_directory(ino)).then(|| tree.mark());
        let fails = strikes(settings.sync_errors, faults);
        let end = queue.sync(settings, clock::now());
        drop(state);

        wait_until("the disk to sync", end);

        if !fails {
            activity::report(host::current(), Act::Synced);
        }
        let tree = &mut self.state().tree;
        let conclude = if fails { Contents::fail_sync } else { Contents::finish_sync };
        for (ino, flush) in flushes {
            // The file may have been deleted meanwhile.
            let _ = tree.edit(ino, |contents| conclude(contents, flush));
        }
        if let Some(mark) = names.filter(|_| !fails) {
            tree.sync_names(only, mark);
        }
        refuse_if(fails, EIO)
    }

    /// Where `name` comes in a listing. As on ext4, a salted hash decides.
    pub(super) fn rank(&self, name: &[u8]) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.salt, name).hash(&mut hasher);
        hasher.finish()
    }

    pub(super) fn process_ended(&self, how: End) {
        let state = &mut *self.state();
        state.device = new_device_number();
        state.queue.clear();
        if matches!(how, End::PowerCut) {
            state.tree.power_cut(&mut state.losses);
        }
    }
}

impl State {
    pub fn space(&self) -> Space {
        let total_pages = self.settings.capacity_bytes / PAGE_BYTES;
        Space { total_pages, free_pages: total_pages.saturating_sub(self.tree.used_pages()) }
    }

    /// Queues a request that moves `bytes`.
    pub fn transfer(&mut self, bytes: usize) {
        self.queue.transfer(bytes, &self.settings, clock::now());
    }

    pub fn fail_write(&mut self) -> Result<()> {
        refuse_if(strikes(self.settings.write_errors, &mut self.faults), EIO)
    }

    pub fn fail_read(&mut self) -> Result<()> {
        refuse_if(strikes(self.settings.read_errors, &mut self.faults), EIO)
    }

    /// Perhaps flips a bit among the `length` bytes that are about to be read at `offset`.
    pub fn rot(&mut self, ino: Ino, offset: u64, length: u64) -> Result<()> {
        let length = length.min(self.tree.contents(ino)?.size().saturating_sub(offset));
        if length > 0 && strikes(self.settings.bit_rot, &mut self.faults) {
            let (at, bit) = (offset + self.faults.below(length), self.faults.below(8) as u8);
            self.tree.edit(ino, |contents| contents.flip(at, bit))?;
        }
        Ok(())
    }
}

/// A device number that the real process has not seen before.
///
/// Statics outlive a simulated crash, and a run, and libraries such as SQLite keep there the locks
/// they hold, by device and inode. With a new number for each simulated process, none is locked
/// out by another. A seed that has a real process to itself always gets the same numbers.
fn new_device_number() -> u64 {
    const FIRST_UNUSED_MAJOR: u32 = 1 << 12;
    static NEXT_MINOR: AtomicU32 = AtomicU32::new(0);
    libc::makedev(FIRST_UNUSED_MAJOR, NEXT_MINOR.fetch_add(1, Relaxed))
}

/// A fault that is switched off draws nothing, so it does not shift the others.
fn strikes(probability: f64, rng: &mut Rng) -> bool {
    probability > 0.0 && rng.chance(probability)
}

fn wait_until(what: &'static str, end: Time) {
    if end > clock::now() {
        thread::block_on(what, Some(end), pending::<()>());
    }
}

pub(super) fn wall_clock() -> Timestamp {
    let since_1970 = crate::clock::wall();
    Timestamp { seconds: since_1970.as_secs() as i64, nanos: since_1970.subsec_nanos() }
}

pub(super) fn fresh_attributes(permissions: mode_t, now: Timestamp) -> Attributes {
    // SAFETY: neither call has preconditions.
    let (user, group) = unsafe { (libc::geteuid(), libc::getegid()) };
    Attributes {
        permissions,
        user,
        group,
        accessed: now,
        modified: now,
        changed: now,
        created: now,
    }
}
