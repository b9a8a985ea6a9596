//! The inodes of one disk: how long each is kept, and what a sync or a power cut does to them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::rc::Rc;

use sim_kernel::Rng;

use super::contents::Contents;
use super::inode::{Body, Directory, Ino, Inode, Numbers};
use super::journal::{Change, Journal, Operation};
use super::losses::{Cut, Loss};
use super::luck::survivors;
use super::mirror::Original;
use crate::errno::{Errno, Result};
use crate::fs::metadata::{Attributes, Name, Timestamp};
use crate::fs::real::RealTree;

// Past these limits the oldest operations reach the disk unasked, as when a real journal fills.
// They bound the memory of a program that never syncs a directory.
const MAX_UNSYNCED_OPERATIONS: usize = 1024;
const MAX_GHOST_PAGES: u64 = 1024;
/// So many ghosts are kept whatever their size.
const MIN_GHOSTS: u64 = 4;

pub(super) struct Tree {
    /// Canonical.
    pub mount_point: Vec<u8>,
    pub real: Rc<RealTree>,
    pub mirrors: BTreeMap<Original, Ino>,
    inodes: BTreeMap<Ino, Inode>,
    next_ino: u64,
    next_mirror: u64,
    numbers: Numbers,
    /// The files of which a power cut could take anything, so that it need look at no others.
    at_risk: BTreeSet<Ino>,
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
        match inode.contents().filter(|_| !inode.is_live()) {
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
    pub fn new(mount_point: Vec<u8>, real: Rc<RealTree>, attributes: Attributes) -> Self {
        let root =
            Inode { number: Ino::ROOT.0, names: 1, ..Inode::new(Body::directory(), attributes) };
        Self {
            inodes: BTreeMap::from([(Ino::ROOT, root)]),
            next_ino: Ino::ROOT.0 + 1,
            next_mirror: Ino::FIRST_MIRROR.0,
            numbers: Numbers::default(),
            mount_point,
            real,
            mirrors: BTreeMap::new(),
            at_risk: BTreeSet::new(),
            journal: Journal::default(),
            usage: Usage::default(),
        }
    }

    pub fn used_pages(&self) -> u64 {
        self.usage.pages
    }

    pub fn at_risk(&self) -> Vec<Ino> {
        self.at_risk.iter().copied().collect()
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
        let is_at_risk = |inode: &Inode| inode.contents().is_some_and(Contents::is_at_risk);
        let (usage, was_at_risk) = (Usage::of(inode), is_at_risk(inode));
        let was_reachable = inode.is_reachable();
        let result = change(inode);
        if was_reachable != inode.is_reachable() {
            self.numbers.update(inode);
        }
        self.usage.replace(usage, Usage::of(inode));
        match (was_at_risk, is_at_risk(inode)) {
            (false, true) => _ = self.at_risk.insert(ino),
            (true, false) => _ = self.at_risk.remove(&ino),
            _ => {}
        }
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

    pub fn add_mirror(&mut self, inode: Inode) -> Ino {
        let ino = Ino(self.next_mirror);
        self.next_mirror += 1;
        self.inodes.insert(ino, inode);
        ino
    }

    pub fn release(&mut self, ino: Ino, rng: &mut Rng) {
        self.adjust(ino, |inode| {
            inode.users -= 1;
            if let (0, Some(contents)) = (inode.users, inode.contents_mut()) {
                contents.close_window(rng);
                contents.close_base();
            }
        });
        self.collect(ino);
    }

    /// Points directory entries at other inodes, or at none, as one operation.
    pub fn relink(&mut self, entries: &[(Ino, &Name, Option<Ino>)], now: Timestamp) {
        entries.iter().for_each(|&(directory, name, _)| self.pin_name(directory, name));
        for ino in entries.iter().flat_map(|&(directory, _, after)| [Some(directory), after]) {
            // A real file that cannot be read can still be moved.
            let _ = ino.map(|ino| self.claim(ino));
        }
        let mut changes = Vec::with_capacity(entries.len());
        for &(directory, name, after) in entries {
            self.hide(directory, name);
            let before = self.set_entry(directory, name, after);
            self.adjust(directory, |inode| inode.attributes.touch(now));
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
        let is_new =
            |ino| changes.iter().any(|it| it.before == Some(ino) && self.journal.has_made(it));
        let may_be_safe = |ino| self.is_directory(ino) || !is_new(ino);
        let destinations = changes.iter().filter(|it| is_move && it.after.is_some_and(may_be_safe));
        let anchors = destinations.flat_map(|change| self.ancestry(change.directory)).collect();
        self.journal.push(Operation { changes, removed, anchors });
        self.trim_journal();
    }

    /// `directory` and those above it, up to the root.
    pub fn ancestry(&self, directory: Ino) -> impl Iterator<Item = Ino> {
        std::iter::successors(Some(directory), |&ino| Some(self.place(ino)?.0))
    }

    /// The directory in which `ino` last got a name, and that name.
    pub fn place(&self, ino: Ino) -> Option<&(Ino, Name)> {
        self.inodes.get(&ino)?.place.as_ref()
    }

    /// Canonical, by the latest names.
    pub fn path_of(&self, ino: Ino) -> Vec<u8> {
        let names: Vec<_> = self.ancestry(ino).filter_map(|ino| self.place(ino)).collect();
        let mut path = self.mount_point.clone();
        names.iter().rev().for_each(|(_, name)| path.extend(b"/".iter().chain(&**name)));
        path
    }

    /// Shows the path of `ino`, or of `name` in it, without allocating.
    pub fn show<'a>(&'a self, ino: Ino, name: Option<&'a Name>) -> impl Display + 'a {
        fmt::from_fn(move |f| {
            if ino == Ino::ROOT && name.is_none() && self.mount_point.is_empty() {
                return f.write_str("/");
            }
            self.spell(ino, name, f)
        })
    }

    fn spell(&self, ino: Ino, name: Option<&Name>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = |bytes: &[u8], f: &mut fmt::Formatter<'_>| {
            let mut chunks = bytes.utf8_chunks();
            chunks.try_for_each(|it| {
                write!(f, "{}{}", it.valid().escape_debug(), it.invalid().escape_ascii())
            })
        };
        match self.place(ino) {
            Some((directory, own)) => self.spell(*directory, Some(own), f),
            None => text(&self.mount_point, f),
        }?;
        name.map_or(Ok(()), |name| f.write_str("/").and_then(|()| text(name, f)))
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
    pub fn power_cut(&mut self, rng: &mut Rng, cut: &mut Cut) {
        let mut luck = survivors(self.journal.len(), rng);
        let kept = self.journal.take(|_, _| luck.pop() == Some(true));
        let lost = self.journal.drain();
        lost.iter().for_each(|operation| cut.add(&self.loss_of(operation)));
        let mut orphans = Vec::new();
        for change in lost.iter().flat_map(|operation| &operation.changes).rev() {
            orphans.extend(self.set_entry(change.directory, &change.name, change.before));
        }
        kept.into_iter().chain(lost).for_each(|operation| self.retire(operation));
        orphans.into_iter().for_each(|ino| self.collect(ino));
        for ino in self.at_risk() {
            let lost = self.edit(ino, |contents| contents.power_cut(rng)).unwrap_or_default();
            if !lost.is_none() {
                cut.add(&Loss::Data { path: self.show(ino, None), lost });
            }
        }
    }

    fn loss_of<'a>(&'a self, operation: &'a Operation) -> Loss<impl Display + 'a> {
        let [first, last] = [0, operation.changes.len() - 1].map(|at| &operation.changes[at]);
        let [from, path] = [first, last].map(|it| self.show(it.directory, Some(&it.name)));
        let directory = self.show(last.directory, None);
        match last.after {
            _ if operation.changes.len() > 1 => Loss::Rename { from, to: path, directory },
            Some(_) => Loss::Creation { path, directory },
            None => Loss::Removal { path, directory },
        }
    }

    pub fn adjust(&mut self, ino: Ino, change: impl FnOnce(&mut Inode)) {
        self.amend(ino, change).expect("an inode is kept for as long as anything refers to it");
    }

    /// Returns what the entry held before.
    pub fn set_entry(&mut self, directory: Ino, name: &Name, new: Option<Ino>) -> Option<Ino> {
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
            self.adjust(ino, |inode| {
                inode.names += 1;
                inode.place = Some((directory, name.clone()));
            });
            if self.inodes[&ino].is_directory() {
                self.directory_mut(directory).subdirectories += 1;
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
            if !self.inodes.get(&ino).is_some_and(is_garbage) {
                continue;
            }
            self.at_risk.remove(&ino);
            if let Some(Inode { body: Body::Directory(gone), .. }) = self.inodes.remove(&ino) {
                for child in gone.entries.into_values() {
                    self.adjust(child, |inode| inode.names -= 1);
                    suspects.push(child);
                }
            }
        }
    }
}
