//! One disk: its files, behind its queue and its faults.

mod contents;
mod device;
mod export;
mod extents;
mod import;
mod inode;
mod journal;
mod losses;
mod luck;
mod mirror;
mod names;
mod node;
mod page;
mod tree;

use std::cell::{RefCell, RefMut};
use std::collections::BTreeSet;
use std::future::pending;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;
use std::{fmt, io};

use libc::EIO;
use sim_kernel::trace::{self, Mark};
use sim_kernel::{End, HostId, Rng, Time, clock, cpu, thread};

use self::contents::Contents;
use self::device::Queue;
pub use self::device::Settings;
use self::inode::Ino;
use self::losses::Cut;
pub(super) use self::losses::Cuts;
use self::tree::Tree;
use super::metadata::{Attributes, PAGE_BYTES, Space, Timestamp, new_device_number};
use super::{refuse_if, spelling};
use crate::activity::{self, Act};
use crate::errno::Result;
use crate::with_files;

/// A simulated disk, mounted on one host.
pub struct Disk {
    host: HostId,
    kind: Kind,
    /// For its [`FileId`](super::FileId)s.
    file_system: u64,
    /// Decides the order of listings.
    salt: u64,
    state: RefCell<State>,
}

/// What a disk is to its host.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// The empty one that was mounted after so many others.
    Mounted(u32),
    /// Its root, which holds its changes to the real tree.
    Layer,
    /// `/dev/shm`, which takes no time.
    Memory,
}

struct State {
    tree: Tree,
    settings: Settings,
    queue: Queue,
    /// Decides what a power cut keeps.
    losses: Rng,
    faults: Rng,
    /// Where to write the files should the run fail.
    post_mortem: Option<Vec<u8>>,
    device: u64,
    /// Whether linked code has taken a lock with `fcntl` since the device got its number.
    has_had_lock: bool,
    /// The files that a mapping can write to, and perhaps some that it could.
    stored_to: BTreeSet<Ino>,
    in_use: bool,
    is_active: bool,
}

/// A file that could not be copied or damaged.
#[derive(Debug, thiserror::Error)]
#[error("{path:?}: {source}")]
pub struct FolderError {
    path: PathBuf,
    source: io::Error,
}

impl FolderError {
    fn at<E: Into<io::Error>>(path: &[u8]) -> impl Fn(E) -> Self {
        |source| Self { path: spelling::as_path(path).to_owned(), source: source.into() }
    }
}

impl From<FolderError> for io::Error {
    fn from(error: FolderError) -> Self {
        Self::new(error.source.kind(), error)
    }
}

impl Disk {
    pub(super) fn new(host: HostId, kind: Kind, mount_point: Vec<u8>) -> Rc<Self> {
        let (index, settings, permissions) = match kind {
            Kind::Mounted(index) => (index, Settings::default(), 0o755),
            Kind::Layer => (u32::MAX, Settings::default(), 0o755),
            Kind::Memory => (u32::MAX - 1, Settings::instant(), 0o1777),
        };
        let number = (host.index() as u64) << 32 | u64::from(index);
        let (real, file_system) =
            with_files(|all| (all.real.clone(), all.mounts.new_file_system()));
        let mut tree =
            Tree::new(mount_point, real, Attributes::fresh(permissions, Timestamp::now()));
        if kind == Kind::Layer {
            tree.mirror_the_root();
        }
        let mut losses = Rng::stream("disk", number);
        let salt = losses.next_u64();
        let state = State {
            tree,
            settings,
            queue: Queue::default(),
            losses,
            faults: Rng::stream("disk faults", number),
            post_mortem: None,
            device: new_device_number(),
            has_had_lock: false,
            stored_to: BTreeSet::new(),
            in_use: false,
            is_active: kind != Kind::Layer,
        };
        Rc::new(Self { host, kind, file_system, salt, state: RefCell::new(state) })
    }

    /// Where it is mounted.
    pub fn mount_point(&self) -> PathBuf {
        spelling::as_path(&self.state().tree.mount_point).to_owned()
    }

    /// Changes its speed, size or faults, for the requests to come.
    pub fn configure(&self, change: impl FnOnce(&mut Settings)) {
        let state = &mut *self.control();
        state.absorb_all();
        change(&mut state.settings);
    }

    /// Starts no new request for `duration`.
    pub fn stall(&self, duration: Duration) {
        self.control().queue.stall_until(clock::now() + duration);
    }

    /// The room that files take up.
    pub fn used_bytes(&self) -> u64 {
        let state = &mut *self.control();
        state.absorb_all();
        state.tree.used_pages() * PAGE_BYTES
    }

    /// Flips the lowest bit of the byte at `offset` in the file at `path`, which is relative to
    /// the mount point or begins with it.
    pub fn corrupt(&self, path: &Path, offset: u64) -> std::result::Result<(), FolderError> {
        let below = path.strip_prefix(self.mount_point()).unwrap_or(path);
        let tree = &mut self.control().tree;
        let mut flip = || -> io::Result<()> {
            let ino = tree.descend(below.as_os_str().as_encoded_bytes())?;
            let size = tree.contents(ino)?.size();
            if offset >= size {
                let complaint = format!("offset {offset} is past its {size} bytes");
                return Err(io::Error::new(io::ErrorKind::InvalidInput, complaint));
            }
            tree.claim(ino)?;
            Ok(tree.edit(ino, |contents| contents.flip(offset, 0))?)
        };
        flip().map_err(|source| FolderError { path: path.to_owned(), source })
    }

    /// Whether faults are worth aiming at it. A layer is once it has been written to or named.
    pub(super) fn is_active(&self) -> bool {
        self.state().is_active
    }

    pub(super) fn activate(&self) {
        self.state().is_active = true;
    }

    /// Gives a layer the directories that lead to a mount point.
    pub(super) fn make_way_to(&self, mount_point: &[u8]) {
        // A mount can hide a file too.
        let _ = self.state().tree.imply_directories(mount_point);
    }

    /// Whether the host has made something at the canonical `path`.
    pub(super) fn has_own(&self, path: &[u8]) -> bool {
        let tree = &self.state().tree;
        let below = path.strip_prefix(&*tree.mount_point).filter(|rest| rest.starts_with(b"/"));
        let step = |ino, name| tree.directory(ino).ok()?.entries.get(name).copied();
        let found = below.and_then(|below| spelling::names(below).try_fold(Ino::ROOT, step));
        found.is_some_and(|ino| ino < Ino::FIRST_MIRROR)
    }

    /// Makes everything on it safe from a power cut.
    pub(super) fn sync_all(&self) -> Result<()> {
        self.sync(None, 0..u64::MAX, true)
    }

    pub(super) fn host_went_down(&self, how: End) {
        let state = &mut *self.state();
        if std::mem::take(&mut state.has_had_lock) {
            state.device = new_device_number();
        }
        state.queue.clear();
        if matches!(how, End::PowerCut) {
            let mut cut = Cut::new(self.host);
            state.tree.power_cut(&mut state.losses, &mut cut);
            with_files(|files| files.cuts.borrow_mut().record(cut));
        }
    }

    /// The state, for a test to look at or meddle with.
    ///
    /// Until a program has used the disk there is nothing to catch up with, and not waiting lets
    /// a test prepare the disk of a host that it has just booted.
    fn control(&self) -> RefMut<'_, State> {
        if self.state().in_use {
            cpu::catch_up();
        }
        self.state()
    }

    fn state(&self) -> RefMut<'_, State> {
        self.state.borrow_mut()
    }

    /// A request that changes no file data. It takes its time even if it fails.
    fn change<T>(&self, request: impl FnOnce(&mut State, Timestamp) -> Result<T>) -> Result<T> {
        let state = &mut *self.state();
        state.transfer(0);
        state.fail_write()?;
        request(state, Timestamp::now()).inspect(|_| state.is_active = true)
    }

    /// Syncs those `bytes` of one file or directory, or else of all of them. Unless the caller
    /// `waits`, that takes effect at once, and holds up the requests after it.
    fn sync(&self, only: Option<Ino>, bytes: Range<u64>, waits: bool) -> Result<()> {
        let mut state = self.state();
        let flushes = state.absorbing(|tree, losses| {
            let inos = only.map_or_else(|| tree.at_risk(), |ino| vec![ino]);
            let mut begin = |contents: &mut Contents| contents.begin_sync(bytes.clone(), losses);
            let begin = |ino| Some((ino, tree.edit(ino, &mut begin).ok()?));
            Vec::from_iter(inos.into_iter().filter_map(begin))
        });
        let State { tree, queue, settings, faults, .. } = &mut *state;
        let names = only.is_none_or(|ino| tree.is_directory(ino)).then(|| tree.mark());
        let fails = strikes(settings.sync_errors, faults);
        let end = queue.sync(settings, clock::now());
        if !waits {
            queue.hold_transfers_until(end);
        }
        drop(state);
        wait_until("the disk to sync", if waits { end } else { Time::ZERO });

        if !fails && self.kind != Kind::Memory {
            activity::report(self.host, Act::Synced);
        }
        let tree = &mut self.state().tree;
        self.note(format_args!(
            "{} {}{}",
            if fails { "failed to sync" } else { "synced" },
            if only.is_some() { "" } else { "all of " },
            tree.show(only.unwrap_or(Ino::ROOT), None)
        ));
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

    /// Puts `text` on the timeline.
    fn note(&self, text: fmt::Arguments<'_>) {
        trace::mark(&Mark::Note { host: self.host, text });
    }
}

impl State {
    fn space(&self) -> Space {
        let total_pages = self.settings.capacity_bytes / PAGE_BYTES;
        let free_pages = total_pages.saturating_sub(self.tree.used_pages());
        Space { total_pages, free_pages: if self.settings.is_full { 0 } else { free_pages } }
    }

    /// Runs `look`, which may find stores to mappings. Those have no way to return `ENOSPC`.
    fn absorbing<R>(&mut self, look: impl FnOnce(&mut Tree, &mut Rng) -> R) -> R {
        let most = self.tree.used_pages() + self.space().free_pages;
        let found = look(&mut self.tree, &mut self.losses);
        if self.tree.used_pages() > most {
            sim_kernel::fail(format!(
                "stores to a mapped file needed more room than the disk at {:?} had, so Linux \
                 would have sent `SIGBUS`; `fallocate` reserves the room",
                spelling::as_path(&self.tree.mount_point)
            ));
        }
        found
    }

    /// The free pages, for a call that wants so many. Earlier stores to mappings come first.
    fn room_for(&mut self, wanted: u64) -> u64 {
        self.stored_to.retain(|&ino| self.tree.contents(ino).is_ok_and(Contents::takes_stores));
        if !self.stored_to.is_empty() {
            let files = self.stored_to.iter().flat_map(|&ino| self.tree.contents(ino));
            if wanted + files.map(Contents::mapped_holes).sum::<u64>() > self.space().free_pages {
                self.absorb_all();
            }
        }
        self.space().free_pages
    }

    fn absorb_all(&mut self) {
        self.absorbing(|tree, losses| {
            for ino in tree.at_risk() {
                let _ = tree.edit(ino, |contents| contents.absorb(0..u64::MAX, losses));
            }
        });
    }

    /// Queues a request that moves `bytes`.
    fn transfer(&mut self, bytes: usize) {
        self.queue.transfer(bytes, &self.settings, clock::now());
    }

    fn fail_write(&mut self) -> Result<()> {
        refuse_if(strikes(self.settings.write_errors, &mut self.faults), EIO)
    }

    fn fail_read(&mut self) -> Result<()> {
        refuse_if(strikes(self.settings.read_errors, &mut self.faults), EIO)
    }

    /// Perhaps flips a bit among the `length` bytes that are about to be read at `offset`.
    fn rot(&mut self, ino: Ino, offset: u64, length: u64) -> Result<()> {
        let length = length.min(self.tree.contents(ino)?.size().saturating_sub(offset));
        if length > 0 && strikes(self.settings.bit_rot, &mut self.faults) {
            let (at, bit) = (offset + self.faults.below(length), self.faults.below(8) as u8);
            self.tree.claim(ino)?;
            self.tree.edit(ino, |contents| contents.flip(at, bit))?;
        }
        Ok(())
    }
}

/// Canonical. A relative one may lead through the caller's own disks, so none can be borrowed.
fn real_path(folder: &Path) -> Vec<u8> {
    with_files(|files| files.real.canonical(folder))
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
