//! What each kind of file system provides, and the calls that work on a file however it was reached.

use std::any::Any;
use std::ffi::CString;
use std::io::IoSlice;
use std::ops::{Deref, Range};
use std::os::fd::RawFd;
use std::path::PathBuf;
use std::rc::Rc;

use libc::{EACCES, c_int, gid_t, mode_t, uid_t};

use super::backing::{Backing, c_path};
use super::metadata::{Attributes, FileId, Metadata, Name, NewTime, Space, Timestamp};
use super::watches::Subject;
use super::{refuse_if, spelling};
use crate::errno::{Errno, Result};
use crate::memory::Sink;
use crate::with_files;

pub(super) const MAX_FILE_BYTES: u64 = i64::MAX as u64;

/// A file, directory or anything else that can have a name.
#[derive(Clone)]
pub struct Node(Rc<dyn Vnode>);

/// The last name of a path. A slash after it asks for a directory.
pub struct Leaf {
    pub name: Name,
    pub has_slash: bool,
}

/// What is to be made.
#[derive(Clone, Copy)]
pub enum New<'a> {
    /// It is opened too, with these flags.
    File {
        flags: c_int,
    },
    Directory,
    Symlink(&'a [u8]),
    /// A socket or a FIFO, by its `S_IF*` bits.
    Special(mode_t),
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

/// What `fallocate` is asked to do.
#[derive(Clone, Copy, Debug)]
pub struct Allocation {
    /// Whether the range is to read as zeros, and be freed unless `reserve` is set.
    pub clear: bool,
    /// Whether room is set aside for it.
    pub reserve: bool,
    /// Whether the file grows to hold it.
    pub extend: bool,
}

/// A change to a file, other than a write.
pub enum Change {
    /// `chmod`.
    Permissions(mode_t),
    /// `chown`.
    Owner(Option<uid_t>, Option<gid_t>),
    /// `utimensat`: the times of access and of modification.
    Times([NewTime; 2]),
    /// `truncate`.
    Size(u64),
    /// `fallocate`.
    Allocation(Range<u64>, Allocation),
}

impl Change {
    pub(super) fn record(&self, attributes: &mut Attributes, now: Timestamp) {
        attributes.changed = now;
        match *self {
            Self::Permissions(mode) => attributes.permissions = mode & 0o7777,
            Self::Owner(user, group) => {
                (attributes.user, attributes.group) =
                    (user.or(attributes.user), group.or(attributes.group));
            }
            Self::Times(times) => attributes.set_times(times, now),
            Self::Size(_) | Self::Allocation(..) => attributes.touch(now),
        }
    }
}

/// One file of some file system. The defaults are those of a file that cannot be changed.
///
/// Only `sync`, `sync_file_system` and `wait` block. The others queue what takes time, for `wait`.
pub trait Vnode: Any {
    fn id(&self) -> FileId;

    /// The real file that shows through it.
    fn original(&self) -> Option<FileId> {
        None
    }

    fn file_type(&self) -> mode_t;

    /// Canonical, by its latest name.
    fn path(&self) -> Vec<u8>;

    /// Its directory and name, for those who watch the directory.
    fn place(&self) -> Option<(FileId, Name)> {
        None
    }

    fn metadata(&self) -> Result<Metadata>;

    /// Unlike `metadata`, this gives a real file no number.
    fn attributes(&self) -> Result<Attributes> {
        Ok(self.metadata()?.attributes)
    }

    fn space(&self) -> Result<Space> {
        Ok(Space::default())
    }

    fn link_target(&self) -> Result<Vec<u8>> {
        Err(Errno::INVAL)
    }

    /// Where a link in `/proc` leads, whatever its target says.
    fn jump(&self) -> Option<Node> {
        None
    }

    fn child(&self, _name: &[u8]) -> Result<Option<Node>> {
        Ok(None)
    }

    /// What a directory holds, in the order in which it is listed.
    fn names(&self) -> Result<Vec<Name>> {
        Ok(Vec::new())
    }

    /// Makes something in this directory, or with no `leaf` a file that has no name.
    fn create(&self, _leaf: Option<&Leaf>, _new: New<'_>, _permissions: mode_t) -> Result<Node> {
        Err(Errno(EACCES))
    }

    fn link(&self, _leaf: &Leaf, _source: &Node) -> Result<()> {
        Err(Errno(EACCES))
    }

    fn remove(&self, _leaf: &Leaf, _is_directory: bool) -> Result<()> {
        Err(Errno(EACCES))
    }

    fn rename(&self, _from: &Leaf, _target: &Node, _to: &Leaf, _how: Rename) -> Result<()> {
        Err(Errno(EACCES))
    }

    fn change(&self, _change: &Change) -> Result<()> {
        Err(Errno(libc::EPERM))
    }

    /// Gives the node on which to do I/O, and which must be released. It does not truncate.
    fn open(&self, flags: c_int) -> Result<Node>;

    /// Opens it, if that gives something other than a [`File`](super::File).
    fn open_elsewhere(&self, _flags: c_int) -> Option<Result<RawFd>> {
        None
    }

    /// Keeps an open node for one more release. Dropping would not do, since a thread that dies
    /// blocked drops nothing.
    fn retain(&self) {}

    fn release(&self) {}

    fn read(&self, _into: &mut Sink<'_, '_>, _at: u64) -> Result<usize> {
        Err(Errno::INVAL)
    }

    /// Writes `at` an offset, or else at the end, and says which bytes those were.
    fn write(&self, _buffers: &[IoSlice<'_>], _at: Option<u64>) -> Result<Range<u64>> {
        Err(Errno::INVAL)
    }

    /// `SEEK_DATA` and `SEEK_HOLE`.
    fn find(&self, _offset: u64, _whence: c_int) -> Result<u64> {
        Err(Errno::INVAL)
    }

    fn sync(&self, _bytes: Range<u64>) -> Result<()> {
        refuse_if(self.file_type() != libc::S_IFDIR, libc::EINVAL)
    }

    /// A sync that takes effect at once, and queues its time for `wait`.
    fn submit_sync(&self, bytes: Range<u64>) -> Result<()> {
        self.sync(bytes)
    }

    /// How many syncs have given up some of its data.
    fn failed_syncs(&self) -> u64 {
        0
    }

    fn sync_file_system(&self) -> Result<()> {
        Ok(())
    }

    /// Blocks until the requests so far are through.
    fn wait(&self) {}

    /// Where the real kernel finds it, unless the host has a version of its own.
    fn actual(&self) -> Option<PathBuf> {
        None
    }

    /// Says that linked code has taken a lock on it with `fcntl`.
    fn note_lock(&self) {}

    /// The descriptor through which other real processes see its locks.
    fn real_fd(&self) -> Option<RawFd> {
        None
    }

    /// A real file with the same bytes, to be mapped.
    fn backing(&self) -> Result<Rc<Backing>> {
        Err(Errno(libc::ENODEV))
    }

    /// Says that the backing may be written through a mapping from now on.
    fn allow_mapped_writes(&self) {}
}

impl Deref for Node {
    type Target = dyn Vnode;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl Node {
    pub(super) fn new(node: impl Vnode) -> Self {
        Self(Rc::new(node))
    }

    /// Whether it is a directory.
    pub fn is_directory(&self) -> bool {
        self.file_type() == libc::S_IFDIR
    }

    /// Refuses what the owner's bits do not allow of `R_OK`, `W_OK` and `X_OK`.
    pub fn check_access(&self, wanted: c_int) -> Result<()> {
        let lacking = wanted as mode_t & 0o7 & !(self.attributes()?.permissions >> 6);
        refuse_if(lacking != 0 && crate::user() != 0, EACCES)
    }

    /// A program cannot give a file away. Linked code can, since its user differs by machine.
    fn check_owner(&self, user: Option<uid_t>, group: Option<gid_t>) -> Result<()> {
        let before = self.attributes()?;
        let keeps = |new: Option<u32>, old| new == old || new.is_none_or(|id| id == crate::user());
        let is_allowed = keeps(user, before.user) && keeps(group, before.group);
        refuse_if(!is_allowed && !crate::is_linked(), libc::EPERM)
    }

    /// Refuses to grow to `size` if that is past the caller's `RLIMIT_FSIZE`.
    fn check_growth(&self, size: u64) -> Result<()> {
        if size > crate::largest_file() && size > self.metadata()?.size {
            return Err(crate::file_too_large());
        }
        Ok(())
    }

    /// `realpath`.
    pub fn real_path(&self) -> Result<Vec<u8>> {
        refuse_if(self.metadata()?.links == 0, libc::ENOENT)?;
        Ok(spelling::with_root(&self.path()).to_vec())
    }

    /// The path by which to ask the real kernel about it, if it is a real file and no host's.
    pub fn detour(&self) -> Option<CString> {
        self.actual().filter(|_| self.original().is_none()).map(|path| c_path(&path))
    }

    /// Makes `change`, and waits for the disk.
    pub fn apply(&self, change: &Change) -> Result<()> {
        let result = self.submit(change);
        self.wait();
        result
    }

    pub(super) fn submit(&self, change: &Change) -> Result<()> {
        let event = match change {
            Change::Permissions(_) => {
                refuse_if(self.file_type() == libc::S_IFLNK, libc::EOPNOTSUPP)?;
                libc::IN_ATTRIB
            }
            Change::Times([NewTime::Keep, NewTime::Keep]) => return Ok(()),
            Change::Times([NewTime::Keep, _]) => libc::IN_MODIFY,
            Change::Times([_, NewTime::Keep]) => libc::IN_ACCESS,
            Change::Times(_) => libc::IN_ATTRIB,
            &Change::Owner(user, group) => {
                self.check_owner(user, group).map(|()| libc::IN_ATTRIB)?
            }
            Change::Size(_) | Change::Allocation(..) => {
                refuse_if(self.is_directory(), libc::EISDIR)?;
                refuse_if(self.file_type() != libc::S_IFREG, libc::EINVAL)?;
                match change {
                    Change::Size(size) => self.check_growth(*size)?,
                    Change::Allocation(bytes, how) if how.extend => self.check_growth(bytes.end)?,
                    _ => {}
                }
                libc::IN_MODIFY
            }
        };
        self.change(change)?;
        with_files(|files| files.mappings.follow(self));
        self.announce(event);
        Ok(())
    }

    /// Tells those who watch it, or its directory.
    pub(super) fn announce(&self, event: u32) {
        with_files(|files| {
            if !files.watches.is_empty() {
                let place = self.place();
                let spot = place.as_ref().map(|(directory, name)| (*directory, &**name));
                files.watches.happened(event, self.subject(), spot);
            }
        });
    }

    pub(super) fn subject(&self) -> Subject {
        Subject { id: self.id(), is_directory: self.is_directory() }
    }
}
