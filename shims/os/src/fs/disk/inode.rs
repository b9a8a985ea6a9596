//! Files, directories and the rest, apart from their names.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use libc::mode_t;

use super::contents::Contents;
use crate::fs::metadata::{Attributes, FileId, Metadata, Name, PAGE_BYTES};

/// Tells an inode from every other that its disk has had. Programs see its [`Inode::number`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ino(pub u64);

impl Ino {
    pub const ROOT: Self = Self(2);
    /// Mirrors are numbered apart, so that the depth of a checkout does not renumber the others.
    pub const FIRST_MIRROR: Self = Self(1 << 31);
}

/// The numbers that programs see. As on ext4, a new file gets the lowest that is free.
#[derive(Default)]
pub(super) struct Numbers {
    freed: BTreeSet<u64>,
    issued: u64,
}

impl Numbers {
    /// To be called when `inode` has come within a program's reach, or has gone out of it. What a
    /// power cut brings back has its old number, unless a file that survived has taken that.
    pub fn update(&mut self, inode: &mut Inode) {
        // A socket or a FIFO may still be open, unknown to its disk.
        let is_kept = matches!(inode.body, Body::Special { .. }) && inode.number != 0;
        if is_kept || inode.mirror.is_some() {
            return;
        }
        if !inode.is_reachable() {
            self.freed.insert(inode.number);
        } else if !self.freed.remove(&inode.number) {
            inode.number = self.freed.pop_first().unwrap_or_else(|| {
                self.issued += 1;
                Ino::ROOT.0 + self.issued
            });
        }
    }
}

pub(super) struct Inode {
    /// `st_ino`, unless it is a mirror. It is 0 until it has been named or opened.
    pub number: u64,
    pub body: Body,
    pub attributes: Attributes,
    /// How many directory entries name it.
    pub names: u32,
    /// The latest of them, which may be gone. The root has none.
    pub place: Option<(Ino, Name)>,
    /// Open files and mappings.
    pub users: u32,
    /// Removals that a power cut could undo, for which it must be kept.
    pub unsynced_removals: u32,
    /// Made by `O_TMPFILE`, and allowed to get a name.
    pub awaits_name: bool,
    pub mirror: Option<Box<Mirror>>,
}

/// What makes an inode stand for a real file. `mirror.rs` has the rules.
pub(super) struct Mirror {
    /// That of the real file, if there has been one.
    pub id: Option<FileId>,
    /// Where the real tree has it.
    pub path: Vec<u8>,
    /// Whether its name no longer depends on the real tree.
    pub is_pinned: bool,
    /// Whether its data and attributes still follow the real file's.
    pub is_live: bool,
    /// Its real names that are not pinned.
    pub other_names: u32,
    /// The real names that a directory has lost.
    pub hidden: BTreeSet<Name>,
}

pub(super) enum Body {
    File(Box<Contents>),
    Directory(Directory),
    Symlink(Rc<[u8]>),
    /// A socket, a FIFO or a device, which holds nothing.
    Special {
        file_type: mode_t,
        represents: u64,
    },
}

#[derive(Default)]
pub(super) struct Directory {
    /// Of a mirror, only those that do not depend on the real tree.
    pub entries: BTreeMap<Name, Ino>,
    pub subdirectories: u32,
}

impl Body {
    pub fn file() -> Self {
        Self::File(Box::default())
    }

    pub fn directory() -> Self {
        Self::Directory(Directory::default())
    }
}

impl Inode {
    pub fn new(body: Body, attributes: Attributes) -> Self {
        Self {
            number: 0,
            body,
            attributes,
            names: 0,
            place: None,
            users: 0,
            unsynced_removals: 0,
            awaits_name: false,
            mirror: None,
        }
    }

    pub fn file_type(&self) -> mode_t {
        match self.body {
            Body::File(_) => libc::S_IFREG,
            Body::Directory(_) => libc::S_IFDIR,
            Body::Symlink(_) => libc::S_IFLNK,
            Body::Special { file_type, .. } => file_type,
        }
    }

    pub fn is_directory(&self) -> bool {
        matches!(self.body, Body::Directory(_))
    }

    /// Whether a program can still get at it.
    pub fn is_reachable(&self) -> bool {
        self.links() > 0 || self.users > 0
    }

    pub fn links(&self) -> u32 {
        self.names + self.mirror.as_ref().map_or(0, |mirror| mirror.other_names)
    }

    /// Whether it is a real file that the host has not changed.
    pub fn is_live(&self) -> bool {
        self.mirror.as_ref().is_some_and(|mirror| mirror.is_live)
    }

    pub fn contents(&self) -> Option<&Contents> {
        if let Body::File(contents) = &self.body { Some(contents) } else { None }
    }

    pub fn contents_mut(&mut self) -> Option<&mut Contents> {
        if let Body::File(contents) = &mut self.body { Some(contents) } else { None }
    }

    pub fn metadata(&self, device: u64, inode: u64) -> Metadata {
        let (links, size, pages) = match &self.body {
            Body::File(contents) => (self.links(), contents.size(), contents.allocated().count()),
            Body::Directory(_) if self.links() == 0 => (0, 0, 1),
            // As on btrfs and overlayfs, this says that its subdirectories are not counted.
            Body::Directory(_) if self.mirror.is_some() => (1, PAGE_BYTES, 1),
            Body::Directory(directory) => (2 + directory.subdirectories, PAGE_BYTES, 1),
            Body::Symlink(target) => (self.links(), target.len() as u64, 0),
            Body::Special { .. } => (self.links(), 0, 0),
        };
        Metadata {
            device,
            inode,
            file_type: self.file_type(),
            represents: if let Body::Special { represents, .. } = self.body {
                represents
            } else {
                0
            },
            links,
            size,
            allocated: pages * PAGE_BYTES,
            attributes: self.attributes,
        }
    }
}
