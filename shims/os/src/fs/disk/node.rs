//! A disk's inodes, as the rest of the file system sees them.

use std::any::Any;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::IoSlice;
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;

use libc::{EFBIG, ENOENT, ENOSPC, ENXIO, c_int, mode_t};
use sim_kernel::Time;

use super::contents::Contents;
use super::inode::{Body, Ino, Inode};
use super::page::covering;
use super::tree::Tree;
use super::{Disk, State, wait_until};
use crate::errno::{Errno, Result};
use crate::fs::backing::Backing;
use crate::fs::metadata::*;
use crate::fs::node::{Allocation, Change, Leaf, MAX_FILE_BYTES, New, Node, Rename, Vnode};
use crate::fs::{refuse_if, spelling};
use crate::memory::Sink;

#[derive(Clone)]
struct DiskNode {
    disk: Rc<Disk>,
    ino: Ino,
    file_type: mode_t,
    /// The name by which it was found, which of several need not be the latest.
    found_as: Option<(Ino, Name)>,
}

impl Disk {
    /// Where a program's path comes onto the disk.
    pub(in crate::fs) fn root(self: &Rc<Self>) -> Node {
        self.state().in_use = true;
        Node::new(DiskNode {
            disk: self.clone(),
            ino: Ino::ROOT,
            file_type: libc::S_IFDIR,
            found_as: None,
        })
    }
}

impl DiskNode {
    fn node_in(&self, state: &State, ino: Ino, name: Option<Name>) -> Result<Node> {
        let file_type = state.tree.inode(ino)?.file_type();
        let found_as = name.map(|name| (self.ino, name));
        Ok(Node::new(Self { disk: self.disk.clone(), ino, file_type, found_as }))
    }

    /// Its directory and name.
    fn slot(&self, tree: &mut Tree) -> Option<(Ino, Name)> {
        let may_have_several = tree.inode(self.ino).is_ok_and(|it| !it.is_directory());
        let found =
            self.found_as.clone().filter(|it| may_have_several && tree.place(self.ino) != Some(it));
        let found =
            found.filter(|(directory, name)| tree.child(*directory, name) == Ok(Some(self.ino)));
        found.or_else(|| tree.place(self.ino).cloned()).or_else(|| self.found_as.clone())
    }

    /// The inode of `other`, which must be on the same disk.
    fn ino_of(&self, other: &Node) -> Result<Ino> {
        let other = (&**other as &dyn Any).downcast_ref::<Self>();
        let other = other.filter(|other| Rc::ptr_eq(&self.disk, &other.disk));
        other.map(|other| other.ino).ok_or(Errno(libc::EXDEV))
    }

    fn id_of(&self, ino: Ino) -> FileId {
        FileId::new(self.disk.file_system, ino.0)
    }

    /// Accounts for a transfer that began at `start`.
    fn conclude(&self, state: &mut State, start: u64, result: Result<usize>) -> Result<usize> {
        state.transfer(result.unwrap_or(0));
        let file = self.ino.min(Ino::FIRST_MIRROR).0;
        result.inspect(|&count| sim_kernel::fold(file.rotate_left(48) ^ (start + count as u64)))
    }

    fn write_to(&self, state: &mut State, buffers: &[IoSlice<'_>], at: u64) -> Result<usize> {
        let wanted: u64 = buffers.iter().map(|buffer| buffer.len() as u64).sum();
        refuse_if(at + wanted > MAX_FILE_BYTES, EFBIG)?;
        state.fail_write()?;
        let free_pages = state.room_for(wanted / PAGE_BYTES + 2);
        let fits = state.tree.contents(self.ino)?.fitting(at..at + wanted, free_pages) as usize;
        refuse_if(fits == 0, ENOSPC)?;
        state.tree.edit(self.ino, |contents| {
            let (mut done, size) = (0, contents.size());
            for buffer in buffers {
                let part = &buffer[..buffer.len().min(fits - done)];
                contents.write(at + done as u64, part, &mut state.losses);
                done += part.len();
            }
            contents.end_write(size);
        })?;
        state.is_active = true;
        state.tree.adjust(self.ino, |inode| inode.attributes.touch(Timestamp::now()));
        let path = state.tree.show(self.ino, None);
        self.disk.note(format_args!("wrote {fits} bytes at {at} of {path}"));
        Ok(fits)
    }

    fn allocate(&self, state: &mut State, bytes: &Range<u64>, how: Allocation) -> Result<()> {
        let missing = state.tree.contents(self.ino)?.allocated().missing(covering(bytes));
        refuse_if(how.reserve && missing > state.room_for(missing), ENOSPC)?;
        state.tree.edit(self.ino, |contents| {
            if how.clear {
                contents.punch(bytes, &mut state.losses);
            }
            if how.reserve {
                contents.reserve(bytes);
            }
            if how.extend && bytes.end > contents.size() {
                contents.resize(bytes.end, &mut state.losses);
            }
        })
    }
}

impl Vnode for DiskNode {
    fn id(&self) -> FileId {
        self.id_of(self.ino)
    }

    fn original(&self) -> Option<FileId> {
        let tree = &mut self.disk.state().tree;
        tree.refresh(self.ino);
        tree.inode(self.ino).ok()?.mirror.as_ref()?.id
    }

    fn file_type(&self) -> mode_t {
        self.file_type
    }

    fn path(&self) -> Vec<u8> {
        let tree = &mut self.disk.state().tree;
        match self.slot(tree) {
            Some((directory, name)) => spelling::join(&tree.path_of(directory), &name),
            None => tree.mount_point.clone(),
        }
    }

    fn place(&self) -> Option<(FileId, Name)> {
        let (directory, name) = self.slot(&mut self.disk.state().tree)?;
        Some((self.id_of(directory), name))
    }

    fn metadata(&self) -> Result<Metadata> {
        let state = &mut *self.disk.state();
        state.tree.refresh(self.ino);
        // The directories above the working one, which differ by machine, must shift no number.
        let number = match self.ino {
            ino if ino < Ino::FIRST_MIRROR => state.tree.inode(ino)?.number,
            _ => Ino::FIRST_MIRROR.0 + state.tree.real.stamps.number(self.id()),
        };
        Ok(state.tree.inode(self.ino)?.metadata(state.device, number))
    }

    fn attributes(&self) -> Result<Attributes> {
        let tree = &mut self.disk.state().tree;
        // Every path asks about its directories, and has just looked them up.
        if self.file_type != libc::S_IFDIR {
            tree.refresh(self.ino);
        }
        Ok(tree.inode(self.ino)?.attributes)
    }

    fn space(&self) -> Result<Space> {
        Ok(self.disk.state().space())
    }

    fn link_target(&self) -> Result<Vec<u8>> {
        match &self.disk.state().tree.inode(self.ino)?.body {
            Body::Symlink(target) => Ok(target.to_vec()),
            _ => Err(Errno::INVAL),
        }
    }

    fn child(&self, name: &[u8]) -> Result<Option<Node>> {
        let state = &mut *self.disk.state();
        state
            .tree
            .child(self.ino, name)?
            .map(|ino| self.node_in(state, ino, Some(name.into())))
            .transpose()
    }

    /// As on ext4, a salted hash decides the order, except where the host has changed nothing.
    fn names(&self) -> Result<Vec<Name>> {
        let tree = &mut self.disk.state().tree;
        let mut names: Vec<_> = tree.entries(self.ino)?.into_keys().collect();
        if !tree.inode(self.ino)?.is_live() {
            names.sort_by_cached_key(|name| {
                let mut hasher = DefaultHasher::new();
                (self.disk.salt, name).hash(&mut hasher);
                hasher.finish().to_le_bytes()
            });
        }
        Ok(names)
    }

    fn create(&self, leaf: Option<&Leaf>, new: New<'_>, permissions: mode_t) -> Result<Node> {
        let body = match new {
            New::File { .. } => Body::file(),
            New::Directory => Body::directory(),
            New::Symlink(target) => Body::Symlink(target.into()),
            New::Special(file_type) => Body::Special { file_type, represents: 0 },
        };
        self.disk.change(|state, now| {
            let (tree, attributes) = (&mut state.tree, Attributes::fresh(permissions, now));
            let ino = match leaf {
                Some(leaf) => tree.create((self.ino, leaf), body, attributes)?,
                None => tree.add(body, attributes),
            };
            if let New::File { flags } = new {
                let awaits_name = leaf.is_none() && flags & libc::O_EXCL == 0;
                tree.adjust(ino, |inode| (inode.users, inode.awaits_name) = (1, awaits_name));
            }
            if let Some(leaf) = leaf {
                self.disk.note(format_args!("made {}", tree.show(self.ino, Some(&leaf.name))));
            }
            self.node_in(state, ino, leaf.map(|leaf| leaf.name.clone()))
        })
    }

    fn link(&self, leaf: &Leaf, source: &Node) -> Result<()> {
        let ino = self.ino_of(source)?;
        self.disk.change(|State { tree, .. }, now| {
            // Only a file that never had a name can get one with none left.
            let inode = tree.inode(ino)?;
            refuse_if(inode.links() == 0 && !inode.awaits_name, ENOENT)?;
            tree.link(ino, (self.ino, leaf), now)?;
            self.disk.note(format_args!("made {}", tree.show(ino, None)));
            tree.amend(ino, |inode| inode.awaits_name = false)
        })
    }

    fn remove(&self, leaf: &Leaf, is_directory: bool) -> Result<()> {
        self.disk.change(|State { tree, .. }, now| {
            let slot = (self.ino, leaf);
            if is_directory { tree.remove_directory(slot, now) } else { tree.unlink(slot, now) }?;
            self.disk.note(format_args!("removed {}", tree.show(self.ino, Some(&leaf.name))));
            Ok(())
        })
    }

    fn rename(&self, from: &Leaf, target: &Node, to: &Leaf, how: Rename) -> Result<()> {
        let slots = [(self.ino, from), (self.ino_of(target)?, to)];
        self.disk.change(|State { tree, .. }, now| {
            tree.rename(slots[0], slots[1], how, now)?;
            let [from, to] = slots.map(|(ino, leaf)| tree.show(ino, Some(&leaf.name)));
            self.disk.note(format_args!("renamed {from} to {to}"));
            Ok(())
        })
    }

    fn change(&self, change: &Change) -> Result<()> {
        self.disk.change(|state, now| {
            state.tree.claim(self.ino)?;
            match *change {
                Change::Size(size) => {
                    state
                        .tree
                        .edit(self.ino, |contents| contents.resize(size, &mut state.losses))?;
                    let path = state.tree.show(self.ino, None);
                    self.disk.note(format_args!("set the length of {path} to {size}"));
                }
                Change::Allocation(ref bytes, how) => self.allocate(state, bytes, how)?,
                _ => {}
            }
            state.tree.amend(self.ino, |inode| change.record(&mut inode.attributes, now))
        })
    }

    fn open(&self, flags: c_int) -> Result<Node> {
        let tree = &mut self.disk.state().tree;
        if self.file_type == libc::S_IFREG && flags & libc::O_PATH == 0 {
            tree.edit(self.ino, Contents::open)??;
            if flags & libc::O_ACCMODE != libc::O_RDONLY {
                tree.claim(self.ino)?;
            }
        }
        tree.amend(self.ino, |inode| inode.users += 1)?;
        Ok(Node::new(self.clone()))
    }

    fn retain(&self) {
        self.disk.state().tree.adjust(self.ino, |inode| inode.users += 1);
    }

    fn release(&self) {
        self.disk.state().absorbing(|tree, losses| tree.release(self.ino, losses));
    }

    fn read(&self, into: &mut Sink<'_, '_>, at: u64) -> Result<usize> {
        let state = &mut *self.disk.state();
        state.tree.refresh(self.ino);
        let mut read = || {
            state.fail_read()?;
            state.rot(self.ino, at, into.room() as u64)?;
            let (contents, mut next) = (state.tree.contents(self.ino)?, at);
            Ok(into.fill_with(|piece| {
                let count = contents.read(next, piece);
                next += count as u64;
                count
            }))
        };
        let result = read();
        if state.tree.inode(self.ino)?.is_live() {
            result
        } else {
            self.conclude(state, at, result)
        }
    }

    fn write(&self, buffers: &[IoSlice<'_>], at: Option<u64>) -> Result<Range<u64>> {
        let state = &mut *self.disk.state();
        let at = at.unwrap_or(state.tree.contents(self.ino)?.size());
        let result = self.write_to(state, buffers, at);
        self.conclude(state, at, result).map(|count| at..at + count as u64)
    }

    fn find(&self, offset: u64, whence: c_int) -> Result<u64> {
        let state = &mut *self.disk.state();
        state.absorbing(|tree, losses| {
            tree.edit(self.ino, |it| it.absorb(offset..u64::MAX, losses))
        })?;
        let contents = state.tree.contents(self.ino)?;
        refuse_if(offset >= contents.size(), ENXIO)?;
        let run = contents.allocated().run_from(offset / PAGE_BYTES);
        let data = run.map(|run| run.start * PAGE_BYTES..run.end * PAGE_BYTES);
        if whence == libc::SEEK_DATA {
            let start = data.map(|data| data.start.max(offset));
            start.filter(|&start| start < contents.size()).ok_or(Errno(ENXIO))
        } else {
            let here = data.filter(|data| data.contains(&offset));
            Ok(here.map_or(offset, |data| data.end.min(contents.size())))
        }
    }

    fn sync(&self, bytes: Range<u64>) -> Result<()> {
        self.disk.sync(Some(self.ino), bytes, true)
    }

    fn submit_sync(&self, bytes: Range<u64>) -> Result<()> {
        self.disk.sync(Some(self.ino), bytes, false)
    }

    fn failed_syncs(&self) -> u64 {
        self.disk.state().tree.contents(self.ino).map_or(0, |contents| contents.failed_syncs())
    }

    fn sync_file_system(&self) -> Result<()> {
        self.disk.sync_all()
    }

    /// A real file that the host has not changed is read as if from the page cache.
    fn wait(&self) {
        let state = self.disk.state();
        let is_cached = |inode: &Inode| inode.is_live() && !inode.is_directory();
        let is_cached = state.tree.inode(self.ino).is_ok_and(is_cached);
        let end = if is_cached { Time::ZERO } else { state.queue.transfers_end() };
        drop(state);
        wait_until("the disk", end);
    }

    fn actual(&self) -> Option<PathBuf> {
        let tree = &self.disk.state().tree;
        let mirror = tree.inode(self.ino).ok()?.mirror.as_ref().filter(|mirror| mirror.is_live)?;
        Some(tree.real.locate(&mirror.path))
    }

    fn note_lock(&self) {
        self.disk.state().has_had_lock = true;
    }

    fn backing(&self) -> Result<Rc<Backing>> {
        let tree = &mut self.disk.state().tree;
        let is_live = tree.inode(self.ino)?.is_live();
        let backing = tree.edit(self.ino, |contents| match contents.open_base() {
            Some(real) if is_live => Ok(real.clone()),
            _ => contents.open_window(),
        });
        backing.map_err(|_| Errno(libc::ENODEV))?
    }

    fn allow_mapped_writes(&self) {
        let state = &mut *self.disk.state();
        state.is_active = true;
        state.stored_to.insert(self.ino);
        state.tree.adjust(self.ino, |inode| {
            inode.contents_mut().into_iter().for_each(Contents::allow_mapped_writes);
        });
    }
}
