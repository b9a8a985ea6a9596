//! The rules for making, removing and moving names. Errors come in the order Linux checks them.

use libc::{EBUSY, EEXIST, EISDIR, ENOENT, ENOTDIR, ENOTEMPTY};

use super::inode::{Attributes, Body, Ino, Name, Timestamp};
use super::tree::Tree;
use crate::fd::{Errno, Result};

/// The longest name, in bytes.
pub const MAX_NAME_BYTES: usize = 255;

/// Where a path ended.
pub(super) enum Slot {
    /// At a name, which may or may not be taken. A trailing `slash` asks for a directory.
    Named { directory: Ino, name: Name, slash: bool },
    /// At `.`.
    Dot(Ino),
    /// At `..`.
    DotDot(Ino),
    /// At the mount point, or at a descriptor.
    Itself(Ino),
}

/// What a rename does about a destination that exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rename {
    /// Replaces it.
    Replace,
    /// Fails.
    NoReplace,
    /// Swaps the two.
    Exchange,
}

impl Tree {
    pub fn child(&self, directory: Ino, name: &[u8]) -> Result<Option<Ino>> {
        let entries = &self.directory(directory)?.entries;
        refuse_if(self.inode(directory)?.names == 0, ENOENT)?;
        refuse_if(name.len() > MAX_NAME_BYTES, libc::ENAMETOOLONG)?;
        Ok(entries.get(name).copied())
    }

    pub fn find(&self, slot: &Slot) -> Result<Ino> {
        match *slot {
            Slot::Named { directory, ref name, slash } => {
                let ino = self.child(directory, name)?.ok_or(Errno(ENOENT))?;
                refuse_if(slash && !self.is_directory(ino), ENOTDIR)?;
                Ok(ino)
            }
            Slot::Dot(ino) | Slot::DotDot(ino) | Slot::Itself(ino) => self.inode(ino).map(|_| ino),
        }
    }

    pub fn create(&mut self, slot: &Slot, body: Body, attributes: Attributes) -> Result<Ino> {
        let (directory, name) = self.vacancy(slot, matches!(body, Body::Directory(_)))?;
        let ino = self.add(body, attributes);
        self.relink(&[(directory, name, Some(ino))], attributes.created);
        Ok(ino)
    }

    pub fn link(&mut self, ino: Ino, slot: &Slot, now: Timestamp) -> Result<()> {
        let (directory, name) = self.vacancy(slot, false)?;
        refuse_if(self.is_directory(ino), libc::EPERM)?;
        self.relink(&[(directory, name, Some(ino))], now);
        Ok(())
    }

    pub fn unlink(&mut self, slot: &Slot, now: Timestamp) -> Result<()> {
        let Slot::Named { directory, name, .. } = slot else { return Err(Errno(EISDIR)) };
        refuse_if(self.is_directory(self.find(slot)?), EISDIR)?;
        self.relink(&[(*directory, name, None)], now);
        Ok(())
    }

    pub fn remove_directory(&mut self, slot: &Slot, now: Timestamp) -> Result<()> {
        let (directory, name) = match slot {
            Slot::Named { directory, name, .. } => (*directory, name),
            Slot::Dot(_) => return Err(Errno::INVAL),
            Slot::DotDot(_) => return Err(Errno(ENOTEMPTY)),
            Slot::Itself(_) => return Err(Errno(EBUSY)),
        };
        refuse_if(!self.directory(self.find(slot)?)?.entries.is_empty(), ENOTEMPTY)?;
        self.relink(&[(directory, name, None)], now);
        Ok(())
    }

    pub fn rename(&mut self, from: &Slot, to: &Slot, how: Rename, now: Timestamp) -> Result<()> {
        let &Slot::Named { directory: source, name: ref old, slash: old_slash } = from else {
            return Err(Errno(EBUSY));
        };
        let &Slot::Named { directory: target, name: ref new, slash: new_slash } = to else {
            return Err(Errno(if how == Rename::NoReplace { EEXIST } else { EBUSY }));
        };
        let moved = self.child(source, old)?.ok_or(Errno(ENOENT))?;
        let displaced = self.child(target, new)?;
        let exchange = how == Rename::Exchange;
        refuse_if(how == Rename::NoReplace && displaced.is_some(), EEXIST)?;
        let arrives = if exchange { displaced.ok_or(Errno(ENOENT))? } else { moved };
        refuse_if(self.ancestry(target).any(|ino| ino == moved), libc::EINVAL)?;
        let holds_source = self.ancestry(source).any(|ino| Some(ino) == displaced);
        refuse_if(holds_source, if exchange { libc::EINVAL } else { ENOTEMPTY })?;
        refuse_if(new_slash && !self.is_directory(arrives), ENOTDIR)?;
        refuse_if(old_slash && !self.is_directory(moved), ENOTDIR)?;
        if let Some(displaced) = displaced {
            if displaced == moved {
                return Ok(());
            }
            if !exchange {
                self.may_replace(moved, displaced)?;
            }
        }
        let left_behind = displaced.filter(|_| exchange);
        self.relink(&[(source, old, left_behind), (target, new, Some(moved))], now);
        Ok(())
    }

    /// The path of `directory` from the root of the disk: empty, or with a leading slash.
    pub fn path_of(&self, directory: Ino) -> Result<Vec<u8>> {
        let mut path = Vec::new();
        for ino in self.ancestry(directory).filter(|&ino| ino != Ino::ROOT) {
            let siblings = &self.directory(self.directory(ino)?.parent)?.entries;
            let (name, _) =
                siblings.iter().find(|(_, other)| **other == ino).ok_or(Errno(ENOENT))?;
            path = [b"/", &**name, &path].concat();
        }
        Ok(path)
    }

    pub fn is_directory(&self, ino: Ino) -> bool {
        self.directory(ino).is_ok()
    }

    fn may_replace(&self, moved: Ino, displaced: Ino) -> Result<()> {
        if self.is_directory(moved) {
            refuse_if(!self.directory(displaced)?.entries.is_empty(), ENOTEMPTY)
        } else {
            refuse_if(self.is_directory(displaced), EISDIR)
        }
    }

    fn vacancy<'a>(&self, slot: &'a Slot, for_directory: bool) -> Result<(Ino, &'a Name)> {
        let Slot::Named { directory, name, slash } = slot else { return Err(Errno(EEXIST)) };
        refuse_if(self.child(*directory, name)?.is_some(), EEXIST)?;
        refuse_if(*slash && !for_directory, ENOENT)?;
        Ok((*directory, name))
    }
}

pub(super) fn refuse_if(condition: bool, code: libc::c_int) -> Result<()> {
    if condition { Err(Errno(code)) } else { Ok(()) }
}
