//! Bringing a real folder onto a disk, as synced. It takes no virtual time and meets no fault.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use super::export::{FILES, REMOVED};
use super::inode::{Body, Ino};
use super::tree::Tree;
use super::{Disk, FolderError, State, real_path};
use crate::errno::Errno;
use crate::fs::Files;
use crate::fs::backing::io_call;
use crate::fs::metadata::{Attributes, FileId, Name, Timestamp};
use crate::fs::node::Leaf;
use crate::fs::real::Examined;
use crate::fs::spelling::{join, split};
use crate::fs::watches::Subject;
use crate::with_files;

impl Disk {
    /// Copies in what the real `folder` holds. Directories merge with those already there, and
    /// files replace theirs.
    pub fn fill_from(&self, folder: &Path) -> Result<(), FolderError> {
        let (folder, state) = (real_path(folder), &mut *self.control());
        let mut import = Import::new(self, state);
        import.directory(&folder, Ino::ROOT, Import::fill)
    }

    /// Takes over what [`Self::capture`] wrote to `folder`, which must then stay as it is: a file is
    /// not copied until the host changes it.
    pub fn start_from(&self, folder: &Path) -> Result<(), FolderError> {
        let (folder, state) = (real_path(folder), &mut *self.control());
        let (tree, now) = (&mut state.tree, Timestamp::now());
        let list = join(&folder, REMOVED);
        let actual = tree.real.locate(&list);
        let removed = io_call(|| fs::read(actual)).map_err(FolderError::at(&list))?;
        for (directory, name) in removed.split(|&byte| byte == 0).map(split) {
            if let Ok(directory) = tree.descend(directory)
                && !name.is_empty()
                && let Ok(Some(_)) = tree.child(directory, name)
            {
                tree.relink(&[(directory, &name.into(), None)], now);
                tree.sync_names(Some(directory), tree.mark());
            }
        }
        let mut import = Import::new(self, state);
        import.directory(&join(&folder, FILES), Ino::ROOT, Import::graft)
    }
}

struct Import<'a> {
    state: &'a mut State,
    file_system: u64,
    now: Timestamp,
    /// So that hard links stay links.
    seen: BTreeMap<FileId, Ino>,
}

/// Brings one real file in, and gives the directory in which to go on, if any.
type Method<'a> = fn(&mut Import<'a>, &[u8], &Examined, Ino, Name) -> io::Result<Option<Ino>>;

impl<'a> Import<'a> {
    fn new(disk: &Disk, state: &'a mut State) -> Self {
        Self { state, file_system: disk.file_system, now: Timestamp::now(), seen: BTreeMap::new() }
    }

    /// Copies one file in, and tells those who watch as if a program had put it there.
    fn fill(
        &mut self,
        path: &[u8],
        real: &Examined,
        directory: Ino,
        name: Name,
    ) -> io::Result<Option<Ino>> {
        let before = self.tree().child(directory, &name)?;
        let inner = self.copy(path, real, directory, name.clone())?;
        let after = self.tree().child(directory, &name)?.filter(|&after| Some(after) != before);
        let id = |ino: Ino| FileId::new(self.file_system, ino.0);
        let subject = |ino| Subject { id: id(ino), is_directory: real.is_directory() };
        let (Some(made), spot) = (after.map(subject), (id(directory), &*name)) else {
            return Ok(inner);
        };
        with_files(|Files { watches, .. }| {
            before.inspect(|&gone| watches.removed(subject(gone), Some(spot), true));
            watches.created(made, spot, false);
            if real.metadata.file_type == libc::S_IFREG {
                watches.happened(libc::IN_MODIFY, made, Some(spot));
                watches.happened(libc::IN_CLOSE_WRITE, made, Some(spot));
            }
        });
        Ok(inner)
    }

    fn directory(&mut self, folder: &[u8], ino: Ino, how: Method<'a>) -> Result<(), FolderError> {
        for name in self.tree().real.list(folder).map_err(FolderError::at(folder))? {
            let path = join(folder, &name);
            let found = self.tree().real.examine(&path).map_err(FolderError::at(&path))?;
            if let Some(inner) =
                how(self, &path, &found, ino, name).map_err(FolderError::at(&path))?
            {
                self.directory(&path, inner, how)?;
            }
        }
        let tree = self.tree();
        tree.sync_names(Some(ino), tree.mark());
        Ok(())
    }

    fn copy(
        &mut self,
        path: &[u8],
        real: &Examined,
        directory: Ino,
        name: Name,
    ) -> io::Result<Option<Ino>> {
        let (tree, now) = (&mut self.state.tree, self.now);
        let slot = (directory, &Leaf { name, has_slash: false });
        match tree.child(directory, &slot.1.name)? {
            Some(ino) if real.is_directory() && tree.is_directory(ino) => return Ok(Some(ino)),
            Some(_) => tree.unlink(slot, now)?,
            None => {}
        }
        if let Some(&ino) = self.seen.get(&real.id) {
            return Ok(tree.link(ino, slot, now).map(|()| None)?);
        }
        // Most permission bits differ from one checkout to the next.
        let runs = real.metadata.attributes.permissions & 0o100 != 0;
        let actual = tree.real.locate(path);
        let (body, permissions) = match real.metadata.file_type {
            libc::S_IFDIR => (Body::directory(), 0o755),
            libc::S_IFREG => (Body::file(), if runs { 0o755 } else { 0o644 }),
            libc::S_IFLNK => (Body::Symlink(tree.real.link_target(&actual)?.into()), 0o777),
            _ => return Err(io::Error::other("not a file, a directory or a symbolic link")),
        };
        let ino = tree.create(slot, body, Attributes::fresh(permissions, now))?;
        if real.metadata.file_type == libc::S_IFREG {
            self.seen.insert(real.id, ino);
            let copied = tree.edit(ino, |contents| {
                contents.set_base(actual, real.metadata.size);
                contents.copy_base()
            })?;
            let fits = self.state.tree.used_pages() <= self.state.space().total_pages;
            if let Err(errno) = copied.and(fits.then_some(()).ok_or(Errno(libc::ENOSPC))) {
                let tree = self.tree();
                tree.unlink(slot, now)?;
                tree.sync_names(Some(directory), tree.mark());
                return Err(errno.into());
            }
        }
        Ok(real.is_directory().then_some(ino))
    }

    fn graft(
        &mut self,
        path: &[u8],
        real: &Examined,
        directory: Ino,
        name: Name,
    ) -> io::Result<Option<Ino>> {
        let tree = &mut self.state.tree;
        let known = tree.child(directory, &name)?;
        if let Some(ino) = known.filter(|&ino| real.is_directory() && tree.is_directory(ino)) {
            tree.claim(ino)?;
            let permissions = real.metadata.attributes.permissions;
            tree.adjust(ino, |inode| inode.attributes.permissions = permissions);
            return Ok(Some(ino));
        }
        let seen = self.seen.get(&real.id).copied();
        let ino = seen.map_or_else(|| tree.new_mirror(path, real, true), Ok)?;
        self.seen.insert(real.id, ino);
        tree.relink(&[(directory, &name, Some(ino))], self.now);
        Ok(None)
    }

    fn tree(&mut self) -> &mut Tree {
        &mut self.state.tree
    }
}
