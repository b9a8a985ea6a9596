//! How a host's layer shows the real tree beneath it.
//!
//! A name that a directory does not hold itself is looked up in the real one, each time, so that
//! the host sees what the test does there. What is found gets an inode, a *mirror*, on which the
//! rules of any disk then work. Before the host changes a mirror or its name, that name and those
//! above it are *pinned*: entered in their directories, as if synced long ago.

use std::collections::{BTreeMap, BTreeSet};

use libc::{EACCES, ENOENT, ENOTDIR};

use super::contents::Contents;
use super::inode::{Body, Ino, Inode, Mirror};
use super::tree::Tree;
use crate::errno::{Errno, Result};
use crate::fs::metadata::{Attributes, FileId, Metadata, Name, Timestamp};
use crate::fs::real::Examined;
use crate::fs::spelling::{join, names};

/// What tells one mirror from another. A bind mount can show a directory in two places.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Original {
    File(FileId),
    Directory(Ino, Name),
}

impl Tree {
    /// Lays the tree, which is empty, over the real one.
    pub fn mirror_the_root(&mut self) {
        self.adjust(Ino::ROOT, |root| root.mirror = Some(mirror_at(Vec::new(), true)));
        self.refresh(Ino::ROOT);
    }

    /// Sees to it that `path` is a directory, unless a file is in the way. Should the real tree
    /// come to have one there, it will show through.
    pub fn imply_directories(&mut self, path: &[u8]) -> Result<Ino> {
        names(path).try_fold(Ino::ROOT, |directory, name| {
            let name = Name::from(name);
            self.pin_name(directory, &name);
            if let Some(ino) = self.child(directory, &name)? {
                return Ok(ino);
            }
            let attributes = Attributes::fresh(0o755, Timestamp::before_the_run());
            let mirror = self.real_path(directory, &name).map(|path| mirror_at(path, true));
            let ino =
                self.add_mirror(Inode { mirror, ..Inode::new(Body::directory(), attributes) });
            self.set_entry(directory, &name, Some(ino));
            Ok(ino)
        })
    }

    /// What the real tree has under `name`, which `directory` itself does not hold.
    pub fn real_child(&mut self, directory: Ino, name: &[u8]) -> Result<Option<Ino>> {
        let Some(path) = self.real_path(directory, name) else { return Ok(None) };
        let Some(found) = unless_absent(self.real.examine(&path))? else { return Ok(None) };
        let original = match found.metadata.file_type {
            libc::S_IFDIR => Original::Directory(directory, name.into()),
            _ => Original::File(found.id),
        };
        let known = self.mirrors.get(&original).copied().filter(|&ino| {
            let is_fit = |inode: &Inode| !inode.is_directory() || !is_pinned(inode);
            self.inode(ino).is_ok_and(|it| it.file_type() == found.metadata.file_type && is_fit(it))
        });
        let ino = known.map_or_else(|| self.new_mirror(&path, &found, false), Ok)?;
        self.mirrors.insert(original, ino);
        self.adjust(ino, |inode| {
            inode.mirror.as_mut().expect("it is a mirror").path = path;
            inode.place = Some((directory, name.into()));
        });
        self.follow(ino, &found);
        Ok(Some(ino))
    }

    /// A mirror of what was `found` at `path`. One that `is_pinned` has no real name of its own.
    pub fn new_mirror(&mut self, path: &[u8], found: &Examined, is_pinned: bool) -> Result<Ino> {
        let Metadata { file_type, represents, attributes, .. } = found.metadata;
        let body = match file_type {
            libc::S_IFREG => Body::file(),
            libc::S_IFDIR => Body::directory(),
            libc::S_IFLNK => Body::Symlink(self.real.link_target(&self.real.locate(path))?.into()),
            _ => Body::Special { file_type, represents },
        };
        let mirror = Some(mirror_at(path.to_vec(), is_pinned));
        let ino = self.add_mirror(Inode { mirror, ..Inode::new(body, attributes) });
        self.follow(ino, found);
        Ok(ino)
    }

    /// All that `directory` holds.
    pub fn entries(&mut self, directory: Ino) -> Result<BTreeMap<Name, Ino>> {
        let mut entries = self.directory(directory)?.entries.clone();
        let Some(mirror) = &self.inode(directory)?.mirror else { return Ok(entries) };
        for name in unless_absent(self.real.list(&mirror.path))?.into_iter().flatten() {
            if !entries.contains_key(&name)
                && let Some(ino) = self.real_child(directory, &name)?
            {
                entries.insert(name, ino);
            }
        }
        Ok(entries)
    }

    /// Brings a mirror up to date.
    pub fn refresh(&mut self, ino: Ino) {
        let Ok(inode @ Inode { mirror: Some(mirror), .. }) = self.inode(ino) else { return };
        let found = match inode.contents().and_then(Contents::open_base) {
            _ if !mirror.is_live && !inode.is_directory() => return,
            Some(base) => self.real.examine_open(base),
            None => self.real.examine(&mirror.path),
        };
        if let Some(found) = found.ok().filter(|it| it.metadata.file_type == inode.file_type()) {
            self.follow(ino, &found);
        }
    }

    /// Makes the data and the attributes of `ino` the host's own.
    pub fn claim(&mut self, ino: Ino) -> Result<()> {
        if !self.inode(ino)?.is_live() {
            return Ok(());
        }
        self.refresh(ino);
        self.pin(ino);
        self.amend(ino, |inode| {
            inode.contents_mut().map_or(Ok(()), Contents::part_from_base)?;
            inode.mirror.iter_mut().for_each(|it| (it.is_live, it.is_pinned) = (false, true));
            Ok(())
        })?
    }

    /// Pins the latest name of `ino`, if it still has it.
    pub fn pin(&mut self, ino: Ino) {
        let place =
            self.inode(ino).ok().filter(|it| !is_pinned(it)).and_then(|it| it.place.clone());
        if let Some((directory, name)) = place
            && self.child(directory, &name) == Ok(Some(ino))
        {
            self.pin_name(directory, &name);
        }
    }

    pub fn pin_name(&mut self, directory: Ino, name: &Name) {
        if self.directory(directory).is_ok_and(|found| !found.entries.contains_key(name))
            && let Ok(Some(ino)) = self.real_child(directory, name)
        {
            self.pin(directory);
            self.set_entry(directory, name, Some(ino));
            self.adjust(ino, |inode| {
                let mirror = inode.mirror.as_mut().expect("it is a mirror");
                (mirror.is_pinned, mirror.other_names) =
                    (true, mirror.other_names.saturating_sub(1));
            });
        }
    }

    /// Keeps the real tree from showing through, should `directory` lose `name`.
    pub fn hide(&mut self, directory: Ino, name: &Name) {
        if self.real_path(directory, name).is_some_and(|path| self.real.examine(&path).is_ok()) {
            self.adjust(directory, |inode| {
                inode.mirror.iter_mut().for_each(|mirror| _ = mirror.hidden.insert(name.clone()));
            });
        }
    }

    fn real_path(&self, directory: Ino, name: &[u8]) -> Option<Vec<u8>> {
        let above = self.inode(directory).ok()?.mirror.as_ref()?;
        (!above.hidden.contains(name)).then(|| join(&above.path, name))
    }

    fn follow(&mut self, ino: Ino, found: &Examined) {
        let real = self.real.clone();
        self.adjust(ino, |inode| {
            let Some(mirror) = &mut inode.mirror else { return };
            mirror.id = Some(found.id);
            if !mirror.is_pinned {
                mirror.other_names = found.metadata.links;
            }
            if mirror.is_live {
                inode.attributes = found.metadata.attributes;
                if let Body::File(contents) = &mut inode.body {
                    contents.set_base(real.locate(&mirror.path), found.metadata.size);
                }
            }
        });
    }
}

fn is_pinned(inode: &Inode) -> bool {
    inode.mirror.as_ref().is_none_or(|mirror| mirror.is_pinned)
}

fn mirror_at(path: Vec<u8>, is_pinned: bool) -> Box<Mirror> {
    let hidden = BTreeSet::new();
    Box::new(Mirror { id: None, path, is_pinned, is_live: true, other_names: 0, hidden })
}

/// What the user may not look into is empty, so that a host can write there on any machine.
fn unless_absent<T>(found: Result<T>) -> Result<Option<T>> {
    match found {
        Err(Errno(ENOENT | ENOTDIR | EACCES)) => Ok(None),
        found => found.map(Some),
    }
}
