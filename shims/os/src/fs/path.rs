//! Where a path leads.
//!
//! A path may cross between the real file system and a disk any number of times, through `..`,
//! symbolic links on either side, the working directory or a descriptor. So it is walked here a
//! component at a time, as the kernel would, and not matched by its prefix.

use std::ffi::{CString, OsStr};
use std::os::fd::RawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::rc::Rc;
use std::{env, fs, io};

use libc::{ENOENT, ENOTDIR};
use sim_kernel::{HostId, host, outside};

use super::disk::Disk;
use super::entry::Entry;
use super::file::File;
use super::inode::{Body, Ino};
use super::mounts::{self, change_context};
use super::names::{Slot, refuse_if};
use crate::fd::{self, Errno, Result};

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

/// Where a path leads.
pub enum Resolved {
    /// To the real file system. With an absolute path to use instead, if the real kernel could
    /// not get there by the original.
    Real(Option<CString>),
    /// Onto a disk.
    Disk(Entry),
}

/// A directory.
#[derive(Clone)]
pub(super) enum Place {
    /// An absolute path without links or a final slash. The root is empty.
    Real(Vec<u8>),
    Disk(Rc<Disk>, Ino),
}

/// Resolves `path`, which if relative starts at `directory`, a descriptor or `AT_FDCWD`. An empty
/// path leads to `directory` itself.
pub fn resolve(directory: RawFd, path: &[u8], follow: Follow) -> Result<Resolved> {
    let host = host::current();
    // Code on no host must not reach the real file behind some host's mount either.
    let is_shared = host == HostId::SHARED;
    let disks = if is_shared { mounts::all_disks() } else { mounts::disks_of(host) };
    let start = if path.starts_with(b"/") { None } else { simulated_start(directory)? };
    if start.is_none() && (disks.is_empty() || path.is_empty()) {
        return Ok(Resolved::Real(None));
    }
    refuse_if(path.len() >= libc::PATH_MAX as usize, libc::ENAMETOOLONG)?;
    let mut walk = Walk { disks, rest: path.to_vec(), follow, symlinks: 0, detour: None };
    let start = match start {
        Some(Place::Real(real)) => walk.leave_for(real),
        Some(Place::Disk(disk, ino)) => disk.enter().map(|()| Place::Disk(disk, ino))?,
        None if path.starts_with(b"/") => Place::Real(Vec::new()),
        None => match real_start(directory) {
            Some(real) => walk.begin_at(real),
            None => return Ok(Resolved::Real(None)),
        },
    };
    let resolved = walk.run(start);
    if is_shared && !fd::is_simulated(directory) && !matches!(resolved, Ok(Resolved::Real(_))) {
        let path = as_path(path);
        sim_kernel::fail(format!("{path:?} is on a host's disk, but was used outside any host"));
        return Err(Errno(libc::EIO));
    }
    resolved
}

/// The working directory of the calling process, if it has left that of the real one.
pub fn working_directory() -> Option<Result<Vec<u8>>> {
    Some(match mounts::context().working_directory? {
        Place::Real(path) if path.is_empty() => Ok(b"/".to_vec()),
        Place::Real(path) => Ok(path),
        Place::Disk(disk, ino) => Entry::new(disk, Slot::Itself(ino)).real_path(),
    })
}

/// Moves the calling process, and no other host, to a real directory.
pub fn change_to_real_directory(path: &[u8]) -> Result<()> {
    let errno = |error: io::Error| Errno(error.raw_os_error().unwrap_or(libc::EINVAL));
    let path = outside(|| {
        let path = as_path(path).canonicalize().map_err(errno)?;
        refuse_if(!path.is_dir(), ENOTDIR).map(|()| path)
    })?;
    change_context(|context| context.working_directory = Some(Place::Real(real_place(&path))));
    Ok(())
}

/// Where a relative path starts, if the real kernel does not know.
fn simulated_start(directory: RawFd) -> Result<Option<Place>> {
    if directory == libc::AT_FDCWD {
        Ok(mounts::context().working_directory)
    } else if fd::is_served(directory) {
        place_of(directory).map(Some)
    } else {
        Ok(None)
    }
}

fn place_of(fd: RawFd) -> Result<Place> {
    let open = fd::get(fd)?;
    let node = open.downcast::<File>().ok_or(Errno(ENOTDIR))?.node();
    open.enter()?;
    Ok(Place::Disk(node.disk.clone(), node.ino))
}

fn real_start(directory: RawFd) -> Option<Vec<u8>> {
    let path = outside(|| match directory {
        libc::AT_FDCWD => env::current_dir(),
        _ => fs::read_link(format!("/proc/self/fd/{directory}")),
    });
    path.ok().filter(|path| path.is_absolute()).map(|path| real_place(&path))
}

struct Walk {
    disks: Rc<[Rc<Disk>]>,
    /// What is still to be walked.
    rest: Vec<u8>,
    follow: Follow,
    symlinks: u32,
    /// The path for the real kernel, from where the walk last came out onto its ground.
    detour: Option<Vec<u8>>,
}

enum Step {
    To(Place),
    EndOnDisk(Rc<Disk>, Slot),
    /// The rest is the real kernel's to finish, or to refuse.
    EndOnReal,
}

impl Walk {
    fn run(mut self, mut place: Place) -> Result<Resolved> {
        loop {
            let step = match (self.next_name(), place) {
                (Some(name), Place::Real(directory)) => self.step_on_real(directory, &name)?,
                (Some(name), Place::Disk(disk, ino)) => self.step_on_disk(disk, ino, &name)?,
                (None, Place::Real(_)) => Step::EndOnReal,
                (None, Place::Disk(disk, ino)) => Step::EndOnDisk(disk, Slot::Itself(ino)),
            };
            match step {
                Step::To(next) => place = next,
                Step::EndOnDisk(disk, slot) => return Ok(Resolved::Disk(Entry::new(disk, slot))),
                Step::EndOnReal => {
                    let detour = self.detour.map(CString::new).transpose();
                    return detour.map(Resolved::Real).map_err(|_| Errno::INVAL);
                }
            }
        }
    }

    fn step_on_real(&mut self, directory: Vec<u8>, name: &[u8]) -> Result<Step> {
        let path = match name {
            b"." => return Ok(Step::To(Place::Real(directory))),
            b".." => return Ok(Step::To(Place::Real(parent(&directory)))),
            _ => [&directory[..], b"/", name].concat(),
        };
        if let Some(disk) = self.disks.iter().find(|disk| point(disk) == path) {
            disk.enter()?;
            return Ok(Step::To(Place::Disk(disk.clone(), Ino::ROOT)));
        }
        // The directories above a mount point are no links, and need not exist.
        if self.disks.iter().any(|disk| is_below(point(disk), &path)) {
            return Ok(Step::To(Place::Real(path)));
        }
        if self.is_last() && !self.follows_last() {
            return Ok(Step::EndOnReal);
        }
        if let Some(fd) = simulated_descriptor(&directory, name) {
            return place_of(fd).map(Step::To).map_err(|_| Errno(ENOENT));
        }
        let path_ref = as_path(&path);
        match outside(|| path_ref.symlink_metadata()) {
            Ok(found) if found.is_dir() => Ok(Step::To(Place::Real(path))),
            Ok(found) if found.is_symlink() => {
                let Ok(target) = outside(|| path_ref.read_link()) else {
                    return Ok(Step::EndOnReal);
                };
                self.splice(target.as_os_str().as_bytes())?;
                Ok(Step::To(Place::Real(if target.is_absolute() { Vec::new() } else { directory })))
            }
            _ => Ok(Step::EndOnReal),
        }
    }

    fn step_on_disk(&mut self, disk: Rc<Disk>, directory: Ino, name: &[u8]) -> Result<Step> {
        let state = disk.state();
        let above = state.tree.directory(directory)?.parent;
        let (ino, slot) = match name {
            b"." => (directory, Slot::Dot(directory)),
            b".." if directory == Ino::ROOT => {
                return Ok(Step::To(self.leave_for(parent(point(&disk)))));
            }
            b".." => (above, Slot::DotDot(above)),
            _ => {
                let slot =
                    Slot::Named { directory, name: name.into(), slash: !self.rest.is_empty() };
                let is_wanted = !self.is_last() || self.follows_last();
                match if is_wanted { state.tree.child(directory, name)? } else { None } {
                    Some(child) => (child, slot),
                    None if self.is_last() => return Ok(Step::EndOnDisk(disk.clone(), slot)),
                    None => return Err(Errno(ENOENT)),
                }
            }
        };
        Ok(match &state.tree.inode(ino)?.body {
            Body::Symlink(target) => {
                self.splice(target)?;
                if target.starts_with(b"/") {
                    Step::To(self.leave_for(Vec::new()))
                } else {
                    Step::To(Place::Disk(disk.clone(), directory))
                }
            }
            _ if self.is_last() => Step::EndOnDisk(disk.clone(), slot),
            _ => Step::To(Place::Disk(disk.clone(), ino)),
        })
    }

    /// Starts at a real directory, which a mount may hide.
    fn begin_at(&mut self, directory: Vec<u8>) -> Place {
        let hides = |disk: &Rc<Disk>| point(disk) == directory || is_below(&directory, point(disk));
        if !self.disks.iter().any(hides) {
            return Place::Real(directory);
        }
        self.rest = [&directory[..], b"/", &self.rest].concat();
        Place::Real(Vec::new())
    }

    /// Goes on at a real directory that the original path would not take the real kernel to.
    fn leave_for(&mut self, directory: Vec<u8>) -> Place {
        // With the dot, a path that ends here cannot be used to remove or rename the directory.
        let rest: &[u8] = if self.is_last() { b"." } else { &self.rest };
        self.detour = Some([&directory[..], b"/", rest].concat());
        self.begin_at(directory)
    }

    fn next_name(&mut self) -> Option<Vec<u8>> {
        let start = self.rest.iter().position(|&byte| byte != b'/')?;
        let name = self.rest[start..].split(|&byte| byte == b'/').next()?.to_vec();
        self.rest.drain(..start + name.len());
        Some(name)
    }

    fn is_last(&self) -> bool {
        self.rest.iter().all(|&byte| byte == b'/')
    }

    fn follows_last(&self) -> bool {
        match self.follow {
            Follow::Always => true,
            Follow::IfSlash => !self.rest.is_empty(),
            Follow::UnlessSlash => self.rest.is_empty(),
            Follow::Never => false,
        }
    }

    fn splice(&mut self, target: &[u8]) -> Result<()> {
        self.symlinks += 1;
        self.rest = [target, &self.rest].concat();
        refuse_if(self.symlinks > MAX_SYMLINKS, libc::ELOOP)
    }
}

/// The descriptor meant by a name in `/proc/<pid>/fd`, if it is a simulated one.
fn simulated_descriptor(directory: &[u8], name: &[u8]) -> Option<RawFd> {
    if !directory.starts_with(b"/proc/") || !directory.ends_with(b"/fd") {
        return None;
    }
    str::from_utf8(name).ok()?.parse().ok().filter(|&fd| fd::is_simulated(fd))
}

fn is_below(path: &[u8], directory: &[u8]) -> bool {
    path.strip_prefix(directory).is_some_and(|rest| rest.starts_with(b"/"))
}

fn parent(path: &[u8]) -> Vec<u8> {
    path[..path.iter().rposition(|&byte| byte == b'/').unwrap_or(0)].to_vec()
}

fn point(disk: &Disk) -> &[u8] {
    disk.mount_point().as_os_str().as_bytes()
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

fn real_place(path: &Path) -> Vec<u8> {
    if path.parent().is_none() { Vec::new() } else { path.as_os_str().to_owned().into_vec() }
}
