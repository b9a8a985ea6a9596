//! The rules for making, removing and moving names. Errors come in the order Linux checks them.

use libc::{EEXIST, EISDIR, ENOENT, ENOTDIR, ENOTEMPTY};

use super::inode::{Body, Ino};
use super::tree::Tree;
use crate::errno::{Errno, Result};
use crate::fs::metadata::{Attributes, MAX_NAME_BYTES, Name, Timestamp};
use crate::fs::node::{Leaf, Rename};
use crate::fs::{refuse_if, spelling};

/// A name in a directory, which may or may not be taken.
pub(super) type Slot<'a> = (Ino, &'a Leaf);

impl Tree {
    pub fn child(&mut self, directory: Ino, name: &[u8]) -> Result<Option<Ino>> {
        let own = self.directory(directory)?.entries.get(name).copied();
        refuse_if(self.inode(directory)?.links() == 0, ENOENT)?;
        refuse_if(name.len() > MAX_NAME_BYTES, libc::ENAMETOOLONG)?;
        if own.is_some() { Ok(own) } else { self.real_child(directory, name) }
    }

    /// What `path` leads to from the root, with no link followed.
    pub fn descend(&mut self, path: &[u8]) -> Result<Ino> {
        let mut names = spelling::names(path).filter(|name| *name != b".");
        names.try_fold(Ino::ROOT, |ino, name| self.child(ino, name)?.ok_or(Errno(ENOENT)))
    }

    fn find(&mut self, (directory, leaf): Slot<'_>) -> Result<Ino> {
        let ino = self.child(directory, &leaf.name)?.ok_or(Errno(ENOENT))?;
        refuse_if(leaf.has_slash && !self.is_directory(ino), ENOTDIR).map(|()| ino)
    }

    pub fn create(&mut self, slot: Slot<'_>, body: Body, attributes: Attributes) -> Result<Ino> {
        let (directory, name) = self.vacancy(slot, matches!(body, Body::Directory(_)))?;
        let ino = self.add(body, attributes);
        self.relink(&[(directory, name, Some(ino))], attributes.created);
        Ok(ino)
    }

    pub fn link(&mut self, ino: Ino, slot: Slot<'_>, now: Timestamp) -> Result<()> {
        let (directory, name) = self.vacancy(slot, false)?;
        refuse_if(self.is_directory(ino), libc::EPERM)?;
        self.relink(&[(directory, name, Some(ino))], now);
        Ok(())
    }

    pub fn unlink(&mut self, slot: Slot<'_>, now: Timestamp) -> Result<()> {
        let ino = self.find(slot)?;
        refuse_if(self.is_directory(ino), EISDIR)?;
        self.relink(&[(slot.0, &slot.1.name, None)], now);
        Ok(())
    }

    pub fn remove_directory(&mut self, slot: Slot<'_>, now: Timestamp) -> Result<()> {
        let ino = self.find(slot)?;
        self.require_empty(ino)?;
        self.relink(&[(slot.0, &slot.1.name, None)], now);
        Ok(())
    }

    pub fn rename(
        &mut self,
        from: Slot<'_>,
        to: Slot<'_>,
        how: Rename,
        now: Timestamp,
    ) -> Result<()> {
        let (source, &Leaf { name: ref old, has_slash: old_slash }) = from;
        let (target, &Leaf { name: ref new, has_slash: new_slash }) = to;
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

    pub fn is_directory(&self, ino: Ino) -> bool {
        self.directory(ino).is_ok()
    }

    fn may_replace(&mut self, moved: Ino, displaced: Ino) -> Result<()> {
        if self.is_directory(moved) {
            self.require_empty(displaced)
        } else {
            refuse_if(self.is_directory(displaced), EISDIR)
        }
    }

    fn require_empty(&mut self, directory: Ino) -> Result<()> {
        let has_own = !self.directory(directory)?.entries.is_empty();
        refuse_if(has_own || !self.entries(directory)?.is_empty(), ENOTEMPTY)
    }

    fn vacancy<'a>(&mut self, slot: Slot<'a>, for_directory: bool) -> Result<(Ino, &'a Name)> {
        let (directory, Leaf { name, has_slash }) = slot;
        refuse_if(self.child(directory, name)?.is_some(), EEXIST)?;
        refuse_if(*has_slash && !for_directory, ENOENT)?;
        Ok((directory, name))
    }
}
