//! The calls that work on a name.

use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::rc::Rc;

use libc::{EISDIR, ENOENT, ENOTDIR, EXDEV, c_int, mode_t};

use super::disk::{Disk, fresh_attributes, wall_clock};
use super::file::File;
use super::inode::{Body, Ino};
use super::mounts;
use super::names::{Rename, Slot, refuse_if};
use super::node::Node;
use crate::fd::{Errno, Result};

/// The place on a disk that a path leads to. There need not be anything there.
///
/// It is good until the caller next blocks.
pub struct Entry {
    disk: Rc<Disk>,
    slot: Slot,
}

impl Entry {
    pub(super) fn new(disk: Rc<Disk>, slot: Slot) -> Self {
        Self { disk, slot }
    }

    /// What is there.
    pub fn node(&self) -> Result<Node> {
        let ino = self.disk.state().tree.find(&self.slot)?;
        Ok(Node { disk: self.disk.clone(), ino })
    }

    /// `open`.
    pub fn open(&self, flags: c_int, mode: mode_t) -> Result<RawFd> {
        let has = |flag| flags & flag == flag;
        refuse_if(has(libc::O_CREAT | libc::O_DIRECTORY), libc::EINVAL)?;
        if has(libc::O_TMPFILE) {
            return self.open_nameless(flags, mode);
        }
        let wants_directory = matches!(self.slot, Slot::Named { slash: true, .. });
        refuse_if(has(libc::O_CREAT) && wants_directory, EISDIR)?;
        let node = match self.node() {
            Err(Errno(ENOENT)) if has(libc::O_CREAT) => {
                let permissions = masked(mode);
                return self.disk.change(|state, now| {
                    let attributes = fresh_attributes(permissions, now);
                    let ino = state.tree.create(&self.slot, Body::file(), attributes)?;
                    File::open(&self.disk, state, ino, flags)
                });
            }
            found => found?,
        };
        refuse_if(has(libc::O_CREAT | libc::O_EXCL), libc::EEXIST)?;
        node.open(flags)
    }

    /// `mkdir`.
    pub fn create_directory(&self, mode: mode_t) -> Result<()> {
        self.create(Body::directory(), masked(mode & 0o1777))
    }

    /// `mknod`, of a regular file.
    pub fn create_file(&self, mode: mode_t) -> Result<()> {
        self.create(Body::file(), masked(mode))
    }

    /// `symlink`.
    pub fn create_symlink(&self, target: &[u8]) -> Result<()> {
        refuse_if(target.is_empty(), ENOENT)?;
        refuse_if(target.len() >= libc::PATH_MAX as usize, libc::ENAMETOOLONG)?;
        self.create(Body::Symlink(target.into()), 0o777)
    }

    /// `link`: gives what is here the name `to` as well.
    pub fn link(&self, to: &Self) -> Result<()> {
        let node = self.node()?;
        refuse_if(!Rc::ptr_eq(&self.disk, &to.disk), EXDEV)?;
        self.disk.change(|state, now| {
            // Only a file that never had a name can get one with none left.
            let inode = state.tree.inode(node.ino)?;
            refuse_if(inode.names == 0 && !inode.awaits_name, ENOENT)?;
            state.tree.link(node.ino, &to.slot, now)?;
            state.tree.amend(node.ino, |inode| inode.awaits_name = false)
        })
    }

    /// `unlink`.
    pub fn unlink(&self) -> Result<()> {
        self.disk.change(|state, now| state.tree.unlink(&self.slot, now))
    }

    /// `rmdir`.
    pub fn remove_directory(&self) -> Result<()> {
        self.disk.change(|state, now| state.tree.remove_directory(&self.slot, now))
    }

    /// `renameat2`.
    pub fn rename(&self, to: &Self, how: Rename) -> Result<()> {
        refuse_if(!Rc::ptr_eq(&self.disk, &to.disk), EXDEV)?;
        self.disk.change(|state, now| state.tree.rename(&self.slot, &to.slot, how, now))
    }

    /// `realpath`.
    pub fn real_path(&self) -> Result<Vec<u8>> {
        let tree = &self.disk.state().tree;
        let ino = tree.find(&self.slot)?;
        let below = match &self.slot {
            Slot::Named { directory, name, .. } => [&*tree.path_of(*directory)?, name].join(&b'/'),
            _ => tree.path_of(ino)?,
        };
        Ok([self.disk.mount_point().as_os_str().as_bytes(), &below].concat())
    }

    fn create(&self, body: Body, permissions: mode_t) -> Result<()> {
        let created = self.disk.change(|state, now| {
            state.tree.create(&self.slot, body, fresh_attributes(permissions, now))
        });
        created.map(|_: Ino| ())
    }

    fn open_nameless(&self, flags: c_int, mode: mode_t) -> Result<RawFd> {
        refuse_if(flags & libc::O_ACCMODE == libc::O_RDONLY, libc::EINVAL)?;
        refuse_if(self.node()?.metadata()?.file_type != libc::S_IFDIR, ENOTDIR)?;
        let attributes = fresh_attributes(masked(mode), wall_clock());
        self.disk.change(|state, _| {
            let ino = state.tree.add(Body::file(), attributes);
            state.tree.amend(ino, |inode| inode.awaits_name = flags & libc::O_EXCL == 0)?;
            File::open(&self.disk, state, ino, flags)
        })
    }
}

fn masked(mode: mode_t) -> mode_t {
    mode & 0o7777 & !mounts::context().umask
}
