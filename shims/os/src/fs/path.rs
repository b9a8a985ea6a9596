//! Where a path leads.
//!
//! A path may cross between file systems any number of times, through `..`, symbolic links, the
//! working directory or a descriptor. So it is walked a name at a time, as the kernel would, and
//! not matched by its prefix.

use std::os::fd::RawFd;

use libc::{ENOENT, ENOTDIR, mode_t};
use sim_kernel::{cpu, process};

use super::entry::{Ending, Entry};
use super::file::File;
use super::metadata::{DirectoryEntry, FileId, Name};
use super::mounts::View;
use super::node::{Leaf, Node};
use super::spelling::{join, names, split};
use super::{made_up, refuse_if};
use crate::errno::{Errno, Result};
use crate::{fd, with_files, with_fs_context};

const MAX_SYMLINKS: u32 = 40;

/// Whether a symbolic link at the end of a path is followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Follow {
    /// As by `stat`.
    Always,
    /// As by `lstat`: only if a slash comes after it.
    IfSlash,
    /// As by `open` with `O_CREAT`, which refuses a slash.
    UnlessSlash,
    /// As by the calls that make and remove names.
    Never,
}

/// What a process remembers about the file system.
#[derive(Clone)]
pub struct Context {
    /// `None` for that of the real process.
    working_directory: Option<Node>,
    pub(super) umask: mode_t,
}

impl Default for Context {
    fn default() -> Self {
        Self { working_directory: None, umask: 0o022 }
    }
}

/// Sets the mask of the calling process, and returns the one before.
pub fn set_umask(mask: mode_t) -> mode_t {
    let is_dead = process::is_dead();
    with_fs_context(
        |it| if is_dead { it.umask } else { std::mem::replace(&mut it.umask, mask & 0o777) },
    )
}

/// The working directory of the calling process.
pub fn working_directory() -> Result<Node> {
    start(&View::of_caller(), libc::AT_FDCWD)
}

impl Node {
    /// `chdir`.
    pub fn make_working_directory(&self) -> Result<()> {
        self.check_search()?;
        with_fs_context(|context| context.working_directory = Some(self.clone()));
        Ok(())
    }

    fn check_search(&self) -> Result<()> {
        refuse_if(!self.is_directory(), ENOTDIR)?;
        self.check_access(libc::X_OK)
    }
}

/// Makes the name of a Unix socket.
pub fn bind_socket(path: &[u8]) -> Result<FileId> {
    resolve(libc::AT_FDCWD, path, Follow::Never)?.create_socket()
}

/// Looks up the name of a Unix socket.
pub fn find_socket(path: &[u8]) -> Result<FileId> {
    let node = resolve(libc::AT_FDCWD, path, Follow::Always)?.node()?;
    node.check_access(libc::W_OK)?;
    refuse_if(node.file_type() != libc::S_IFSOCK, libc::ECONNREFUSED).map(|()| node.id())
}

/// Resolves `path`, which if relative starts at `directory`, a descriptor or `AT_FDCWD`. An empty
/// path leads to `directory` itself.
pub fn resolve(directory: RawFd, path: &[u8], follow: Follow) -> Result<Entry> {
    cpu::catch_up();
    let view = View::of_caller();
    refuse_if(view.is_private() && process::is_dead(), libc::EIO)?;
    refuse_if(path.len() >= libc::PATH_MAX as usize, libc::ENAMETOOLONG)?;
    let node = if path.starts_with(b"/") { view.root()? } else { start(&view, directory)? };
    let mut walk = Walk { view: &view, rest: path.to_vec(), follow, symlinks: 0 };
    let entry = walk.run(Place { path: node.path(), node });
    if matches!(entry, Err(Errno(ENOENT)) | Ok(Entry { found: Err(Errno(ENOENT)), .. })) {
        view.missed(path);
    }
    entry
}

/// All that `directory` holds, with what is mounted there or made up.
pub(super) fn list(directory: &Node) -> Result<Vec<DirectoryEntry>> {
    refuse_if(!directory.is_directory(), ENOTDIR)?;
    if directory.metadata()?.links == 0 {
        return Ok(Vec::new());
    }
    let (view, place) =
        (View::of_caller(), Place { path: directory.path(), node: directory.clone() });
    let above = place.parent(&view).map_or_else(|_| directory.clone(), |above| above.node);
    let dots = [(Name::from(*b"."), directory.clone()), (Name::from(*b".."), above)];
    let child = |name: Name| Some((name.clone(), place.step(&view, &name).0.ok()?.node));
    let line = |(name, node): (Name, Node)| {
        Some(DirectoryEntry {
            name,
            inode: node.metadata().ok()?.inode,
            file_type: node.file_type(),
        })
    };
    let listed = (place.path == b"/proc").then(|| made_up::at(b"/proc/.")).flatten().transpose()?;
    let children = listed.as_ref().unwrap_or(directory).names()?.into_iter().filter_map(child);
    Ok(dots.into_iter().chain(children).filter_map(line).collect())
}

fn start(view: &View, directory: RawFd) -> Result<Node> {
    let real = || with_files(|files| files.real.clone());
    let path = if directory == libc::AT_FDCWD {
        match with_fs_context(|context| context.working_directory.clone()) {
            Some(node) => return Ok(node),
            None => real().working_directory()?,
        }
    } else if crate::is_linked() && !fd::is_simulated(directory) {
        real().path_of(directory).map_err(|_| Errno::BADF)?
    } else {
        let open = fd::get(directory)?;
        refuse_if(open.is_closed(), libc::EBADF)?;
        return Ok(open.downcast::<File>().ok_or(Errno(ENOTDIR))?.node().clone());
    };
    refuse_if(!path.is_empty() && !path.starts_with(b"/"), ENOTDIR)?;
    Place::at(view, &path).map(|place| place.node)
}

/// A node and its canonical path.
struct Place {
    node: Node,
    path: Vec<u8>,
}

impl Place {
    fn at(view: &View, canonical: &[u8]) -> Result<Self> {
        let root = Self { node: view.root()?, path: Vec::new() };
        names(canonical).try_fold(root, |place, name| place.step(view, name).0)
    }

    fn parent(&self, view: &View) -> Result<Self> {
        Self::at(view, split(&self.path).0)
    }

    /// What is under `name`, and how a path that ends there does, unless it is the directory's own.
    fn step(&self, view: &View, name: &[u8]) -> (Result<Self>, Option<Ending>) {
        let path = join(&self.path, name);
        let (node, ending) = if let Some(root) = view.mounted_at(&path) {
            (root, Some(Ending::Itself))
        } else if let Some(node) = made_up::at(&path).filter(|_| !view.covers(&path)) {
            (node, Some(Ending::MadeUp))
        } else {
            match self.node.child(name).transpose() {
                Some(found) => (found, None),
                None if view.leads_to_a_mount(&path) => {
                    (Ok(made_up::directory(&path)), Some(Ending::MadeUp))
                }
                None => (Err(Errno(ENOENT)), None),
            }
        };
        (node.map(|node| Self { node, path }), ending)
    }
}

struct Walk<'a> {
    view: &'a View,
    /// What is still to be walked.
    rest: Vec<u8>,
    follow: Follow,
    symlinks: u32,
}

impl Walk<'_> {
    fn run(&mut self, mut place: Place) -> Result<Entry> {
        while let Some(name) = self.next_name() {
            place.node.check_search()?;
            let (found, ending) = match &*name {
                b"." if self.is_last() => {
                    return Ok(Entry { found: Ok(place.node), ending: Ending::Dot });
                }
                b"." => continue,
                b".." => (place.parent(self.view), Some(Ending::DotDot)),
                _ => place.step(self.view, &name),
            };
            place = match found {
                Ok(link) if link.node.file_type() == libc::S_IFLNK && self.follows() => {
                    self.through(&link.node, place)?
                }
                found if self.is_last() => {
                    let ending = ending.unwrap_or_else(|| Ending::Named {
                        leads_to_a_mount: self.view.leads_to_a_mount(&join(&place.path, &name)),
                        directory: place.node,
                        leaf: Leaf { name, has_slash: !self.rest.is_empty() },
                    });
                    return Ok(Entry { found: found.map(|found| found.node), ending });
                }
                found => found?,
            };
        }
        Ok(Entry { found: Ok(place.node), ending: Ending::Itself })
    }

    /// Where the walk goes on after `link`, which is in `directory`.
    fn through(&mut self, link: &Node, directory: Place) -> Result<Place> {
        self.symlinks += 1;
        refuse_if(self.symlinks > MAX_SYMLINKS, libc::ELOOP)?;
        if let Some(node) = link.jump() {
            return Ok(Place { path: node.path(), node });
        }
        self.rest.splice(..0, link.link_target()?);
        if self.rest.starts_with(b"/") { Place::at(self.view, b"") } else { Ok(directory) }
    }

    fn next_name(&mut self) -> Option<Name> {
        let start = self.rest.iter().position(|&byte| byte != b'/')?;
        let name = Name::from(names(&self.rest).next()?);
        self.rest.drain(..start + name.len());
        Some(name)
    }

    fn is_last(&self) -> bool {
        self.rest.iter().all(|&byte| byte == b'/')
    }

    fn follows(&self) -> bool {
        match self.follow {
            _ if !self.is_last() => true,
            Follow::Always => true,
            Follow::IfSlash => !self.rest.is_empty(),
            Follow::UnlessSlash => self.rest.is_empty(),
            Follow::Never => false,
        }
    }
}
