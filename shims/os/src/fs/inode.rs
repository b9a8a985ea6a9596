//! Files, directories and symbolic links, apart from their names.

use std::collections::BTreeMap;
use std::rc::Rc;

use libc::{gid_t, mode_t, uid_t};

use super::contents::Contents;
use super::page::PAGE_BYTES;

/// The number of an inode. Numbers are never used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ino(pub u64);

impl Ino {
    pub const ROOT: Self = Self(2);
}

/// One component of a path.
pub(super) type Name = Rc<[u8]>;

/// A moment on a host's wall clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timestamp {
    /// Whole seconds since 1970.
    pub seconds: i64,
    /// Nanoseconds on top.
    pub nanos: u32,
}

/// What an inode records besides its data.
#[derive(Clone, Copy, Debug, Default)]
pub struct Attributes {
    /// The permission bits, which are kept but not enforced.
    pub permissions: mode_t,
    /// The owner.
    pub user: uid_t,
    /// The owning group.
    pub group: gid_t,
    /// Reads do not move it, as under `noatime`.
    pub accessed: Timestamp,
    /// The last change to the data.
    pub modified: Timestamp,
    /// The last change of any kind.
    pub changed: Timestamp,
    /// When the inode was made.
    pub created: Timestamp,
}

/// What `stat` reports.
#[derive(Clone, Copy, Debug, Default)]
pub struct Metadata {
    /// The disk.
    pub device: u64,
    /// The inode's number.
    pub inode: u64,
    /// The `S_IF*` bits.
    pub file_type: mode_t,
    /// The number of hard links.
    pub links: u32,
    /// The length in bytes.
    pub size: u64,
    /// The room taken on the disk, in bytes.
    pub allocated: u64,
    /// Permissions, owner and times.
    pub attributes: Attributes,
}

pub(super) struct Inode {
    pub body: Body,
    pub attributes: Attributes,
    /// How many directory entries name it.
    pub names: u32,
    pub open_files: u32,
    /// Removals that a power cut could undo, for which it must be kept.
    pub unsynced_removals: u32,
    /// Made by `O_TMPFILE`, and allowed to get a name.
    pub awaits_name: bool,
}

pub(super) enum Body {
    File(Box<Contents>),
    Directory(Directory),
    Symlink(Rc<[u8]>),
}

pub(super) struct Directory {
    pub entries: BTreeMap<Name, Ino>,
    pub parent: Ino,
    pub subdirectories: u32,
}

impl Body {
    pub fn file() -> Self {
        Self::File(Box::default())
    }

    pub fn directory() -> Self {
        Self::Directory(Directory {
            entries: BTreeMap::new(),
            parent: Ino::ROOT,
            subdirectories: 0,
        })
    }
}

impl Inode {
    pub fn new(body: Body, attributes: Attributes) -> Self {
        Self { body, attributes, names: 0, open_files: 0, unsynced_removals: 0, awaits_name: false }
    }

    pub fn file_type(&self) -> mode_t {
        match self.body {
            Body::File(_) => libc::S_IFREG,
            Body::Directory(_) => libc::S_IFDIR,
            Body::Symlink(_) => libc::S_IFLNK,
        }
    }

    pub fn is_directory(&self) -> bool {
        matches!(self.body, Body::Directory(_))
    }

    /// Whether a program can still get at it.
    pub fn is_reachable(&self) -> bool {
        self.names > 0 || self.open_files > 0
    }

    pub fn contents(&self) -> Option<&Contents> {
        if let Body::File(contents) = &self.body { Some(contents) } else { None }
    }

    pub fn touch(&mut self, now: Timestamp) {
        self.attributes.modified = now;
        self.attributes.changed = now;
    }

    pub fn metadata(&self, device: u64, ino: Ino) -> Metadata {
        let (links, size, pages) = match &self.body {
            Body::File(contents) => (self.names, contents.size(), contents.allocated().count()),
            Body::Directory(_) if self.names == 0 => (0, 0, 1),
            Body::Directory(directory) => (2 + directory.subdirectories, PAGE_BYTES, 1),
            Body::Symlink(target) => (self.names, target.len() as u64, 0),
        };
        Metadata {
            device,
            inode: ino.0,
            file_type: self.file_type(),
            links,
            size,
            allocated: pages * PAGE_BYTES,
            attributes: self.attributes,
        }
    }
}
