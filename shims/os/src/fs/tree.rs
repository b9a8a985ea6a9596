//! The inodes of one disk: how long each is kept, and what a sync or a power cut does to them.

use std::collections::BTreeMap;

use sim_kernel::Rng;

use super::contents::Contents;
use super::inode::{Attributes, Body, Directory, Ino, Inode, Name, Timestamp};
use super::journal::{Change, Journal, Operation};
use super::luck::survivors;
use crate::fd::{Errno, Result};

// Past these limits the oldest operations reach the disk unasked, as when a real journal fills.
// They bound the memory of a program that never syncs a directory.
const MAX_UNSYNCED_OPERATIONS: usize = 1024;
const MAX_GHOST_PAGES: u64 = 1024;
/// So many ghosts are kept whatever their size.
const MIN_GHOSTS: u64 = 4;

pub(super) struct Tree {
    inodes: BTreeMap<Ino, Inode>,
    next_ino: u64,
    journal: Journal,
    usage: Usage,
}

/// Totals over inodes. A *ghost* is a deleted file that a power cut could bring back.
#[derive(Default)]
struct Usage {
    pages: u64,
    ghosts: u64,
    ghost_pages: u64,
}

impl Usage {
    fn of(inode: &Inode) -> Self {
        match inode.contents() {
            Some(data) if inode.is_reachable() => {
                Self { pages: data.allocated().count(), ..Self::default() }
            }
            Some(data) if inode.unsynced_removals > 0 => {
                Self { pages: 0, ghosts: 1, ghost_pages: data.resident_pages() }
            }
            _ => Self::default(),
        }
    }

    fn replace(&mut self, old: Self, new: Self) {
        self.pages = self.pages + new.pages - old.pages;
        self.ghosts = self.ghosts + new.ghosts - old.ghosts;
        self.ghost_pages = self.ghost_pages + new.ghost_pages - old.ghost_pages;
    }
}

impl Tree {
    pub fn new(attributes: Attributes) -> Self {
        let root = Inode { names: 1, ..Inode::new(Body::directory(), attributes) };
        Self {
            inodes: BTreeMap::from([(Ino::ROOT, root)]),
            next_ino: Ino::ROOT.0 + 1,
            journal: Journal::default(),
            usage: Usage::default(),
        }
    }

    pub fn used_pages(&self) -> u64 {
        self.usage.pages
    }

    pub fn inos(&self) -> Vec<Ino> {
        self.inodes.keys().copied().collect()
    }

    pub fn inode(&self, ino: Ino) -> Result<&Inode> {
        self.inodes.get(&ino).ok_or(Errno(libc::ENOENT))
    }

    pub fn directory(&self, ino: Ino) -> Result<&Directory> {
        match &self.inode(ino)?.body {
            Body::Directory(directory) => Ok(directory),
            _ => Err(Errno(libc::ENOTDIR)),
        }
    }

    pub fn contents(&self, ino: Ino) -> Result<&Contents> {
        self.inode(ino)?.contents().ok_or(Errno(libc::EISDIR))
    }

    /// The only way to change an inode, so that the totals stay true.
    pub fn amend<R>(&mut self, ino: Ino, change: impl FnOnce(&mut Inode) -> R) -> Result<R> {
        let inode = self.inodes.get_mut(&ino).ok_or(Errno(libc::ENOENT))?;
        let before = Usage::of(inode);
        let result = change(inode);
        self.usage.replace(before, Usage::of(inode));
        Ok(result)
    }

    pub fn edit<R>(&mut self, ino: Ino, change: impl FnOnce(&mut Contents) -> R) -> Result<R> {
        self.amend(ino, |inode| match &mut inode.body {
            Body::File(contents) => Ok(change(contents)),
            _ => Err(Errno(libc::EISDIR)),
        })?
    }

    /// Adds an inode, which the caller must then name or open.
    pub fn add(&mut self, body: Body, attributes: Attributes) -> Ino {
        let ino = Ino(self.next_ino);
        self.next_ino += 1;
        self.inodes.insert(ino, Inode::new(body, attributes));
        ino
    }

    pub fn close(&mut self, ino: Ino) {
        self.adjust(ino, |inode| inode.open_files -= 1);
        self.collect(ino);
    }

    /// Points directory entries at other inodes, or at none, as one operation.
    pub fn relink(&mut self, entries: &[(Ino, &Name, Option<Ino>)], now: Timestamp) {
        let mut changes = Vec::with_capacity(entries.len());
        for &(directory, name, after) in entries {
            let before = self.set_entry(directory, name, after);
            self.adjust(directory, |inode| inode.touch(now));
            for ino in before.into_iter().chain(after) {
                self.adjust(ino, |inode| inode.attributes.changed = now);
            }
            changes.push(Change { directory, name: name.clone(), before, after });
        }
        let is_placed = |ino| changes.iter().any(|change| change.after == Some(ino));
        let removed = changes.iter().filter_map(|change| change.before).find(|&i| !is_placed(i));
        if let Some(ino) = removed {
            self.adjust(ino, |inode| inode.unsynced_removals += 1);
        }
        let is_move = changes.iter().any(|change| change.directory != changes[0].directory);
        let destinations = changes.iter().filter(|change| is_move && change.after.is_some());
        let anchors = destinations.flat_map(|change| self.ancestry(change.directory)).collect();
        self.journal.push(Operation { changes, removed, anchors });
        self.trim_journal();
    }

    /// `directory` and those above it, up to the root.
    pub fn ancestry(&self, directory: Ino) -> impl Iterator<Item = Ino> {
        std::iter::successors(Some(directory), |&ino| {
            self.directory(ino).ok().filter(|_| ino != Ino::ROOT).map(|found| found.parent)
        })
    }

    /// Marks the present moment for [`Self::sync_names`].
    pub fn mark(&self) -> u64 {
        self.journal.next_serial()
    }

    /// Makes safe what was done before `mark` in `directory`, or in every directory.
    pub fn sync_names(&mut self, directory: Option<Ino>, mark: u64) {
        let covered = |serial, operation: &Operation| {
            serial < mark && directory.is_none_or(|directory| operation.touches(directory))
        };
        for operation in self.journal.take(covered) {
            self.retire(operation);
        }
    }

    /// Keeps what was synced, and of the rest what `rng` spares.
    pub fn power_cut(&mut self, rng: &mut Rng) {
        let mut luck = survivors(self.journal.len(), rng);
        let mut settled = self.journal.take(|_, _| luck.pop() == Some(true));
        while let Some(lost) = self.journal.pop_newest() {
            for change in lost.changes.iter().rev() {
                self.set_entry(change.directory, &change.name, change.before);
            }
            settled.push(lost);
        }
        for operation in settled {
            self.retire(operation);
        }
        for ino in self.inos() {
            self.collect(ino);
            let _ = self.edit(ino, |contents| contents.power_cut(rng));
        }
    }

    fn adjust(&mut self, ino: Ino, change: impl FnOnce(&mut Inode)) {
        self.amend(ino, change).expect("an inode is kept for as long as anything refers to it");
    }

    /// Returns what the entry held before.
    fn set_entry(&mut self, directory: Ino, name: &Name, new: Option<Ino>) -> Option<Ino> {
        let entries = &mut self.directory_mut(directory).entries;
        let old = match new {
            Some(ino) => entries.insert(name.clone(), ino),
            None => entries.remove(name),
        };
        if let Some(ino) = old {
            self.adjust(ino, |inode| inode.names -= 1);
            if self.inodes[&ino].is_directory() {
                self.directory_mut(directory).subdirectories -= 1;
            }
        }
        if let Some(ino) = new {
            self.adjust(ino, |inode| inode.names += 1);
            if self.inodes[&ino].is_directory() {
                self.directory_mut(directory).subdirectories += 1;
                self.directory_mut(ino).parent = directory;
            }
        }
        old
    }

    fn directory_mut(&mut self, ino: Ino) -> &mut Directory {
        match self.inodes.get_mut(&ino) {
            Some(Inode { body: Body::Directory(directory), .. }) => directory,
            _ => unreachable!("a directory is kept while the journal mentions it"),
        }
    }

    fn trim_journal(&mut self) {
        while (self.journal.len() > MAX_UNSYNCED_OPERATIONS
            || self.usage.ghosts > MIN_GHOSTS && self.usage.ghost_pages > MAX_GHOST_PAGES)
            && let Some(oldest) = self.journal.pop_oldest()
        {
            self.retire(oldest);
        }
    }

    /// Lets go of an operation that can no longer be undone.
    fn retire(&mut self, operation: Operation) {
        if let Some(ino) = operation.removed {
            self.adjust(ino, |inode| inode.unsynced_removals -= 1);
            self.collect(ino);
        }
    }

    /// Frees `ino` if nothing refers to it, and with it whatever only it referred to.
    fn collect(&mut self, ino: Ino) {
        let is_garbage = |inode: &Inode| !inode.is_reachable() && inode.unsynced_removals == 0;
        let mut suspects = vec![ino];
        while let Some(ino) = suspects.pop() {
            if self.inodes.get(&ino).is_some_and(is_garbage)
                && let Some(Inode { body: Body::Directory(gone), .. }) = self.inodes.remove(&ino)
            {
                for child in gone.entries.into_values() {
                    self.adjust(child, |inode| inode.names -= 1);
                    suspects.push(child);
                }
            }
        }
    }
}
