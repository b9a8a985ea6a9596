//! Files and directories. A path that does not lead onto a disk is the real kernel's.

pub(super) mod attributes;
pub(super) mod data;
pub(super) mod names;
pub(super) mod open;
pub(super) mod stat;

use std::ffi::OsStr;
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libc::c_int;

use super::caller::{Caller, Outcome, Stop, Word};
use crate::errno::{Errno, Result};
use crate::fd::{self, Status};
use crate::fs::{self, Entry, File, Follow, Node, Resolved};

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
    pub fn resolve(self, at: RawFd, path: &[u8]) -> Result<Resolved> {
        match path {
            [] if !self.may_be_empty => Err(Errno(libc::ENOENT)),
            _ => fs::resolve(at, path, self.follow),
        }
    }
}

impl Caller<'_> {
    /// The place on a disk that `path` leads to, unless it is real.
    fn entry(self, at: RawFd, path: Word, how: impl Into<Lookup>) -> Outcome<Entry> {
        match how.into().resolve(at, &self.string(path)?)? {
            Resolved::Disk(entry) => Ok(entry),
            Resolved::Real(detour) => {
                Err(Stop::Pass(detour.map(|detour| (path.position, detour)).into_iter().collect()))
            }
        }
    }

    /// The path, if a Unix socket is bound to it. The network keeps such names, on a disk or not.
    fn socket_file(self, at: RawFd, path: Word) -> Option<PathBuf> {
        let bytes = self.string(path).ok()?;
        let path = Path::new(OsStr::from_bytes(&bytes));
        let is_plain = at == libc::AT_FDCWD || path.is_absolute();
        (is_plain && crate::net::is_socket_file(path)).then(|| path.to_owned())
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

/// Fails the run, naming `call`, and gives the error for its caller.
pub fn not_on_a_disk(call: &str) -> Errno {
    sim_kernel::fail(format!("`{call}` is not supported on a simulated disk"));
    Errno(libc::ENOSYS)
}
