//! The calls that work on an inode, whether it was reached by a path or by a descriptor.

use std::os::fd::RawFd;
use std::rc::Rc;

use libc::{EISDIR, ENOTDIR, c_int, gid_t, mode_t, uid_t};

use super::disk::{Disk, Space, State};
use super::file::File;
use super::inode::{Attributes, Body, Ino, Metadata, Timestamp};
use super::mounts::change_context;
use super::names::refuse_if;
use super::path::Place;
use crate::fd::{Errno, Result};

/// A file, directory or symbolic link on a disk.
#[derive(Clone)]
pub struct Node {
    pub(super) disk: Rc<Disk>,
    pub(super) ino: Ino,
}

/// What `utimensat` does to one of the times.
#[derive(Clone, Copy, Debug)]
pub enum NewTime {
    /// Leaves it.
    Keep,
    /// Sets it to the present.
    Now,
    /// Sets it to this.
    At(Timestamp),
}

impl Node {
    /// `stat`.
    pub fn metadata(&self) -> Result<Metadata> {
        let state = self.disk.state();
        Ok(state.tree.inode(self.ino)?.metadata(state.device, self.ino))
    }

    /// `statvfs`.
    pub fn space(&self) -> Space {
        self.disk.state().space()
    }

    /// `readlink`.
    pub fn link_target(&self) -> Result<Rc<[u8]>> {
        match &self.disk.state().tree.inode(self.ino)?.body {
            Body::Symlink(target) => Ok(target.clone()),
            _ => Err(Errno::INVAL),
        }
    }

    /// `chdir`.
    pub fn make_working_directory(&self) -> Result<()> {
        self.disk.state().tree.directory(self.ino)?;
        let place = Place::Disk(self.disk.clone(), self.ino);
        change_context(|context| context.working_directory = Some(place));
        Ok(())
    }

    /// `chmod`.
    pub fn set_permissions(&self, mode: mode_t) -> Result<()> {
        refuse_if(self.link_target().is_ok(), libc::EOPNOTSUPP)?;
        self.change(|attributes, _| attributes.permissions = mode & 0o7777)
    }

    /// `chown`, where -1 leaves an id as it is.
    pub fn set_owner(&self, user: uid_t, group: gid_t) -> Result<()> {
        self.change(|attributes, _| {
            for (id, new) in [(&mut attributes.user, user), (&mut attributes.group, group)] {
                if new != uid_t::MAX {
                    *id = new;
                }
            }
        })
    }

    /// `utimensat`.
    pub fn set_times(&self, accessed: NewTime, modified: NewTime) -> Result<()> {
        self.change(|attributes, now| {
            let times = [&mut attributes.accessed, &mut attributes.modified];
            for (time, new) in times.into_iter().zip([accessed, modified]) {
                match new {
                    NewTime::Keep => {}
                    NewTime::Now => *time = now,
                    NewTime::At(moment) => *time = moment,
                }
            }
        })
    }

    /// `truncate`.
    pub fn resize(&self, size: u64) -> Result<()> {
        self.disk.change(|state, now| self.resize_now(state, size, now))
    }

    /// `syncfs`.
    pub fn sync_disk(&self) -> Result<()> {
        self.disk.sync(None)
    }

    /// Opens what exists already.
    pub(super) fn open(&self, flags: c_int) -> Result<RawFd> {
        let has = |flag| flags & flag != 0;
        match self.metadata()?.file_type {
            libc::S_IFDIR => {
                refuse_if(has(libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC), EISDIR)
            }
            _ if has(libc::O_DIRECTORY) => Err(Errno(ENOTDIR)),
            libc::S_IFLNK => refuse_if(!has(libc::O_PATH), libc::ELOOP),
            _ => Ok(()),
        }?;
        if !has(libc::O_TRUNC) {
            return File::open(&self.disk, &mut self.disk.state(), self.ino, flags);
        }
        self.disk.change(|state, now| {
            self.resize_now(state, 0, now)?;
            File::open(&self.disk, state, self.ino, flags)
        })
    }

    fn resize_now(&self, state: &mut State, size: u64, now: Timestamp) -> Result<()> {
        state.tree.edit(self.ino, |contents| contents.resize(size))?;
        state.tree.amend(self.ino, |inode| inode.touch(now))
    }

    fn change(&self, change: impl FnOnce(&mut Attributes, Timestamp)) -> Result<()> {
        self.disk.change(|state, now| {
            state.tree.amend(self.ino, |inode| {
                change(&mut inode.attributes, now);
                inode.attributes.changed = now;
            })
        })
    }
}
