//! Changing permissions, owners and times. Extended attributes are refused, as a file system may.

use std::os::fd::RawFd;

use libc::{AT_FDCWD, EINVAL, EOPNOTSUPP, c_int, gid_t, mode_t, timespec, uid_t};

use super::Lookup;
use crate::errno::{Errno, Result};
use crate::fs::{Change, NewTime, Node, Timestamp};
use crate::memory::Ptr;
use crate::syscall::caller::{Caller, Outcome, Word};

pub fn fchmodat(c: Caller<'_>, at: RawFd, path: Word, mode: mode_t, flags: c_int) -> Outcome<()> {
    Ok(c.entry(at, path, Lookup::at(flags))?.node()?.apply(&Change::Permissions(mode))?)
}

pub fn fchownat(
    c: Caller<'_>,
    at: RawFd,
    path: Word,
    user: uid_t,
    group: gid_t,
    flags: c_int,
) -> Outcome<()> {
    Ok(c.entry(at, path, Lookup::at(flags))?.node()?.apply(&owner(user, group))?)
}

pub fn fchmod(c: Caller<'_>, fd: RawFd, mode: mode_t) -> Outcome<()> {
    c.on_file(fd, EINVAL, |file, _| file.node().apply(&Change::Permissions(mode)))
}

pub fn fchown(c: Caller<'_>, fd: RawFd, user: uid_t, group: gid_t) -> Outcome<()> {
    c.on_file(fd, EINVAL, |file, _| file.node().apply(&owner(user, group)))
}

pub fn utimensat(
    c: Caller<'_>,
    at: RawFd,
    path: Word,
    times: Ptr<[timespec; 2]>,
    flags: c_int,
) -> Outcome<()> {
    touch(c, at, path, c.read_optional(times)?, flags)
}

#[cfg(target_arch = "x86_64")]
pub fn futimesat(
    c: Caller<'_>,
    at: RawFd,
    path: Word,
    times: Ptr<[libc::timeval; 2]>,
) -> Outcome<()> {
    touch(c, at, path, c.read_optional(times)?.map(|times| times.map(crate::clock::finer)), 0)
}

/// Any call on the extended attributes of a path.
pub fn xattr(c: Caller<'_>, path: Word, flags: c_int) -> Outcome {
    c.simulated_node(AT_FDCWD, path, Lookup::at(flags)).and(Err(Errno(EOPNOTSUPP).into()))
}

pub fn fxattr(c: Caller<'_>, fd: RawFd) -> Outcome {
    c.on_file(fd, EOPNOTSUPP, |_, _| Err(Errno(EOPNOTSUPP)))
}

/// -1 leaves an id as it is.
fn owner(user: uid_t, group: gid_t) -> Change {
    let [user, group] = [user, group].map(|id| (id != uid_t::MAX).then_some(id));
    Change::Owner(user, group)
}

/// The times of access and of modification, or none for the present.
type Times = Option<[timespec; 2]>;

fn touch(c: Caller<'_>, at: RawFd, path: Word, times: Times, flags: c_int) -> Outcome<()> {
    match path.value {
        0 => c.on_file(at, EINVAL, |file, _| set_times(file.node(), times)),
        _ => Ok(set_times(&c.entry(at, path, Lookup::at(flags))?.node()?, times)?),
    }
}

fn set_times(node: &Node, times: Times) -> Result<()> {
    let new = |which: usize| match times.map(|times| (times[which].tv_sec, times[which].tv_nsec)) {
        None | Some((_, libc::UTIME_NOW)) => Ok(NewTime::Now),
        Some((_, libc::UTIME_OMIT)) => Ok(NewTime::Keep),
        Some((seconds, nanos @ 0..1_000_000_000)) => {
            Ok(NewTime::At(Timestamp { seconds, nanos: nanos as u32 }))
        }
        Some(_) => Err(Errno::INVAL),
    };
    node.apply(&Change::Times([new(0)?, new(1)?]))
}
