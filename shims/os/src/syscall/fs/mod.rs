//! Files and directories.

pub(super) mod attributes;
pub(super) mod data;
pub(super) mod inotify;
pub(super) mod memory;
pub(super) mod names;
pub(super) mod open;
pub(super) mod stat;

use std::os::fd::RawFd;

use libc::c_int;
use sim_kernel::{HostId, ambient, host};

use super::caller::{Caller, Outcome, Stop, Word};
use crate::errno::{Errno, Result};
use crate::fd::{self, Status};
use crate::fs::{self, Entry, File, Follow, Node};

/// Whether the simulation has a say in the caller's paths. The test of the ambient simulation
/// shares its files and descriptors with real threads and processes.
pub fn are_paths_served() -> bool {
    !ambient::is_current() || !matches!(host::current(), HostId::TEST | HostId::SHARED)
}

fn served() -> Outcome<()> {
    if are_paths_served() { Ok(()) } else { Err(Stop::PASS) }
}

/// How a path is looked up.
#[derive(Clone, Copy)]
pub struct Lookup {
    follow: Follow,
    may_be_empty: bool,
}

impl From<Follow> for Lookup {
    fn from(follow: Follow) -> Self {
        Self { follow, may_be_empty: false }
    }
}

impl Lookup {
    /// From `AT_SYMLINK_NOFOLLOW` and `AT_EMPTY_PATH`.
    fn at(flags: c_int) -> Self {
        let follows = flags & libc::AT_SYMLINK_NOFOLLOW == 0;
        Self {
            follow: if follows { Follow::Always } else { Follow::IfSlash },
            may_be_empty: flags & libc::AT_EMPTY_PATH != 0,
        }
    }

    /// Where `path` leads from the directory `at`.
    pub fn resolve(self, at: RawFd, path: &[u8]) -> Result<Entry> {
        match path {
            [] if !self.may_be_empty => Err(Errno(libc::ENOENT)),
            _ => fs::resolve(at, path, self.follow),
        }
    }
}

impl Caller<'_> {
    /// The place that `path` leads to.
    fn entry(self, at: RawFd, path: Word, how: impl Into<Lookup>) -> Outcome<Entry> {
        served()?;
        let (how, path) = (how.into(), self.string(path)?);
        if how.may_be_empty && path.is_empty() && at != libc::AT_FDCWD && self.is_linked {
            self.served(at)?;
        }
        Ok(how.resolve(at, &path)?)
    }

    /// What is at `path`. If that is a real file, a linked caller's call is passed on to it.
    fn simulated_node(self, at: RawFd, path: Word, how: Lookup) -> Outcome<Node> {
        let node = self.entry(at, path, how)?.node()?;
        match node.detour().filter(|_| self.is_linked) {
            Some(detour) => Err(Stop::Pass(vec![(path.position, detour)])),
            None => Ok(node),
        }
    }

    /// [`with_file`], unless `fd` is real.
    fn on_file<T>(
        self,
        fd: RawFd,
        otherwise: c_int,
        call: impl FnOnce(&File, Status) -> Result<T>,
    ) -> Outcome<T> {
        Ok(with_file(self.served(fd)?, otherwise, call)?)
    }

    /// The inode behind `fd`, for the calls that accept `O_PATH`.
    fn node(self, fd: RawFd, otherwise: c_int) -> Outcome<Node> {
        let open = self.file(fd)?;
        let file = open.downcast::<File>().ok_or(Errno(otherwise))?;
        Ok(open.enter().map(|_| file.node().clone())?)
    }
}

/// Runs `call` on the file behind `fd`, which must be open for more than its path. Any other kind
/// of descriptor gives the error `otherwise`.
pub fn with_file<T>(
    fd: RawFd,
    otherwise: c_int,
    call: impl FnOnce(&File, Status) -> Result<T>,
) -> Result<T> {
    let open = fd::get(fd)?;
    let file = open.downcast::<File>().ok_or(Errno(otherwise))?;
    let status = open.enter()?;
    if file.is_path_only() { Err(Errno::BADF) } else { call(file, status) }
}
