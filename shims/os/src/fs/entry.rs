//! The calls that work on a name.

use libc::{EACCES, EBUSY, EEXIST, EISDIR, ENOENT, ENOTDIR, W_OK, mode_t};

use super::metadata::FileId;
use super::node::{Leaf, New, Node, Rename};
use super::refuse_if;
use super::watches::Watches;
use crate::errno::{Errno, Result};
use crate::{with_files, with_fs_context};

/// The place that a path leads to. There need not be anything there.
///
/// It is good until the caller next blocks.
pub struct Entry {
    pub(super) ending: Ending,
    pub(super) found: Result<Node>,
}

/// How a path ended.
pub(super) enum Ending {
    /// With a name, which may or may not be taken.
    Named {
        directory: Node,
        leaf: Leaf,
        leads_to_a_mount: bool,
    },
    Dot,
    DotDot,
    /// At a mount point, or at a descriptor.
    Itself,
    /// At a name that the simulation answers for.
    MadeUp,
}

impl Entry {
    /// What is there.
    pub fn node(&self) -> Result<Node> {
        let node = self.found.clone()?;
        refuse_if(self.has_slash() && !node.is_directory(), ENOTDIR).map(|()| node)
    }

    /// `mkdir`.
    pub fn create_directory(&self, mode: mode_t) -> Result<()> {
        self.create_and_wait(New::Directory, masked(mode & 0o1777))
    }

    /// `mknod`. Devices cannot be made.
    pub fn create_node(&self, mode: mode_t) -> Result<()> {
        let new = match mode & libc::S_IFMT {
            0 | libc::S_IFREG => New::File { flags: libc::O_CREAT | libc::O_EXCL },
            file_type @ (libc::S_IFIFO | libc::S_IFSOCK) => New::Special(file_type),
            libc::S_IFCHR | libc::S_IFBLK | libc::S_IFDIR => return Err(Errno(libc::EPERM)),
            _ => return Err(Errno::INVAL),
        };
        self.create_and_wait(new, masked(mode))
    }

    /// `symlink`.
    pub fn create_symlink(&self, target: &[u8]) -> Result<()> {
        refuse_if(target.is_empty(), ENOENT)?;
        refuse_if(target.len() >= libc::PATH_MAX as usize, libc::ENAMETOOLONG)?;
        self.create_and_wait(New::Symlink(target), 0o777)
    }

    /// `link`: gives `source` this name as well.
    pub fn link(&self, source: &Node) -> Result<()> {
        refuse_if(self.found.is_ok(), EEXIST)?;
        let (directory, leaf) = self.slot(EACCES)?;
        directory.check_access(W_OK)?;
        let linked = directory.link(leaf, source);
        if linked.is_ok() {
            tell(|watches| watches.created(source.subject(), (directory.id(), &leaf.name), true));
        }
        directory.wait();
        linked
    }

    /// `unlink`, or `rmdir` if it `is_directory`.
    pub fn remove(&self, is_directory: bool) -> Result<()> {
        let (directory, leaf) = self.slot(match self.ending {
            _ if !is_directory && self.found.as_ref().is_ok_and(Node::is_directory) => EISDIR,
            Ending::Dot => libc::EINVAL,
            Ending::DotDot => libc::ENOTEMPTY,
            _ => EBUSY,
        })?;
        if self.found.is_ok() {
            directory.check_access(W_OK)?;
        }
        let is_last = self.is_last_name();
        let removed = directory.remove(leaf, is_directory);
        if let (Ok(()), Ok(node)) = (removed, &self.found) {
            let spot = Some((directory.id(), &*leaf.name));
            tell(|watches| watches.removed(node.subject(), spot, is_last));
        }
        directory.wait();
        removed
    }

    /// `renameat2`.
    pub fn rename(&self, to: &Self, how: Rename) -> Result<()> {
        let (source, old) = self.slot(EBUSY)?;
        let (target, new) = to.slot(if how == Rename::NoReplace { EEXIST } else { EBUSY })?;
        let is_busy = |it: &Self| matches!(it.ending, Ending::Named { leads_to_a_mount: true, .. });
        refuse_if(is_busy(self) || is_busy(to), EBUSY)?;
        let displaced = to.found.as_ref().ok();
        let moved = self.found.as_ref().ok().filter(|moved| match displaced {
            Some(other) => other.id() != moved.id() && how != Rename::NoReplace,
            None => how != Rename::Exchange,
        });
        if let Some(moved) = moved {
            // A directory that gets another parent has its `..` rewritten.
            let both = [Some(moved), displaced.filter(|_| how == Rename::Exchange)].into_iter();
            let adopted =
                both.flatten().filter(|it| it.is_directory() && source.id() != target.id());
            [source, target].into_iter().chain(adopted).try_for_each(|it| it.check_access(W_OK))?;
        }
        let is_last = to.is_last_name();
        let renamed = source.rename(old, target, new, how);
        if let (Ok(()), Some(moved)) = (renamed, moved) {
            let (here, there) = ((source.id(), &*old.name), (target.id(), &*new.name));
            tell(|watches| {
                watches.moved(moved.subject(), here, there);
                match displaced.map(Node::subject) {
                    Some(other) if how == Rename::Exchange => watches.moved(other, there, here),
                    Some(other) => watches.removed(other, None, is_last),
                    None => {}
                }
            });
        }
        source.wait();
        renamed
    }

    /// Makes the name of a Unix socket, without waiting for the disk.
    pub(super) fn create_socket(&self) -> Result<FileId> {
        match self.create(New::Special(libc::S_IFSOCK), masked(0o777)) {
            Err(Errno(EEXIST)) => Err(Errno(libc::EADDRINUSE)),
            made => made.map(|node| node.id()),
        }
    }

    pub(super) fn has_slash(&self) -> bool {
        matches!(&self.ending, Ending::Named { leaf, .. } if leaf.has_slash)
    }

    pub(super) fn create(&self, new: New<'_>, permissions: mode_t) -> Result<Node> {
        refuse_if(self.found.is_ok(), EEXIST)?;
        let (directory, leaf) = self.slot(EEXIST)?;
        directory.check_access(W_OK)?;
        let made = directory.create(Some(leaf), new, permissions)?;
        tell(|watches| watches.created(made.subject(), (directory.id(), &leaf.name), false));
        Ok(made)
    }

    pub(super) fn wait(&self) {
        if let Ending::Named { directory, .. } = &self.ending {
            directory.wait();
        }
    }

    fn create_and_wait(&self, new: New<'_>, permissions: mode_t) -> Result<()> {
        let made = self.create(new, permissions);
        if let (Ok(node), New::File { .. }) = (&made, new) {
            node.release();
        }
        self.wait();
        made.map(drop)
    }

    /// The directory and the name. A path that ended `otherwise` gets that error.
    fn slot(&self, otherwise: libc::c_int) -> Result<(&Node, &Leaf)> {
        match &self.ending {
            Ending::Named { directory, leaf, .. } => Ok((directory, leaf)),
            Ending::MadeUp => Err(Errno(EACCES)),
            _ => Err(Errno(otherwise)),
        }
    }

    /// Whether a watched file would be gone without this name.
    fn is_last_name(&self) -> bool {
        let is_last =
            |node: &Node| node.is_directory() || node.metadata().is_ok_and(|it| it.links < 2);
        with_files(|files| !files.watches.is_empty()) && self.found.as_ref().is_ok_and(is_last)
    }
}

fn tell(event: impl FnOnce(&Watches)) {
    with_files(|files| event(&files.watches));
}

pub(super) fn masked(mode: mode_t) -> mode_t {
    mode & 0o7777 & !with_fs_context(|context| context.umask)
}
