//! Changing permissions, owners and times. Extended attributes are refused, as a file system may.

use std::ffi::{c_char, c_int, c_void};

use libc::{AT_FDCWD, AT_SYMLINK_NOFOLLOW, EINVAL, EOPNOTSUPP};
use libc::{gid_t, mode_t, timespec, timeval, uid_t, utimbuf};
use sim_os::fd::{Errno, Result};
use sim_os::fs::{Follow, NewTime, Node, Timestamp};

use super::arguments::{CPath, Lookup};
use super::{aliases, file_doors, path_doors};

/// The times of access and of modification, or null for the present.
type Times<'a, T> = Option<&'a [T; 2]>;

path_doors! {
    fn fchmodat(at: c_int, path: CPath, mode: mode_t, flags: c_int) -> c_int
    where entry = (at, path, Lookup::at(flags)) {
        entry.node()?.set_permissions(mode)
    } or _ => { Ok(()) }

    fn fchownat(at: c_int, path: CPath, user: uid_t, group: gid_t, flags: c_int) -> c_int
    where entry = (at, path, Lookup::at(flags)) {
        entry.node()?.set_owner(user, group)
    } or _ => { Ok(()) }

    fn utimensat(at: c_int, path: CPath, times: Times<'_, timespec>, flags: c_int) -> c_int
    where entry = (at, path, Lookup::at(flags)) {
        set_times(&entry.node()?, times)
    }
}

file_doors! {
    fn fchmod(fd: c_int, mode: mode_t) -> c_int where file = (fd, EINVAL) {
        file.node().set_permissions(mode)
    }

    fn fchown(fd: c_int, user: uid_t, group: gid_t) -> c_int where file = (fd, EINVAL) {
        file.node().set_owner(user, group)
    }

    fn futimens(fd: c_int, times: Times<'_, timespec>) -> c_int where file = (fd, EINVAL) {
        set_times(file.node(), times)
    }
}

aliases! {
    fn chmod(path: CPath, mode: mode_t) -> c_int = fchmodat(AT_FDCWD, path, mode, 0);
    fn lchmod(path: CPath, mode: mode_t) -> c_int = fchmodat(AT_FDCWD, path, mode, AT_SYMLINK_NOFOLLOW);
    fn chown(path: CPath, user: uid_t, group: gid_t) -> c_int = fchownat(AT_FDCWD, path, user, group, 0);
    fn lchown(path: CPath, user: uid_t, group: gid_t) -> c_int =
        fchownat(AT_FDCWD, path, user, group, AT_SYMLINK_NOFOLLOW);
    fn utimes(path: CPath, times: Times<'_, timeval>) -> c_int = futimesat(AT_FDCWD, path, times);
    fn futimesat(at: c_int, path: CPath, times: Times<'_, timeval>) -> c_int =
        utimensat(at, path, finer(times).as_ref(), 0);
    fn lutimes(path: CPath, times: Times<'_, timeval>) -> c_int =
        utimensat(AT_FDCWD, path, finer(times).as_ref(), AT_SYMLINK_NOFOLLOW);
    fn futimes(fd: c_int, times: Times<'_, timeval>) -> c_int = futimens(fd, finer(times).as_ref());
    fn utime(path: CPath, times: Option<&utimbuf>) -> c_int =
        utimes(path, times.map(whole_seconds).as_ref());
}

/// Defines the three forms of a call on extended attributes, all of which answer `EOPNOTSUPP`.
macro_rules! no_extended_attributes {
    ($($by_path:ident, $by_link:ident, $by_fd:ident($($arg:ident: $type:ty),*) -> $result:ty;)*) => {$(
        path_doors! {
            fn $by_path(path: CPath, $($arg: $type),*) -> $result
            where entry = (AT_FDCWD, path, Follow::Always) {
                entry.node().and(Err::<$result, _>(Errno(EOPNOTSUPP)))
            }

            fn $by_link(path: CPath, $($arg: $type),*) -> $result
            where entry = (AT_FDCWD, path, Follow::IfSlash) {
                entry.node().and(Err::<$result, _>(Errno(EOPNOTSUPP)))
            }
        }
        file_doors! {
            fn $by_fd(fd: c_int, $($arg: $type),*) -> $result where _ = (fd, EOPNOTSUPP) {
                Err::<$result, _>(Errno(EOPNOTSUPP))
            }
        }
    )*};
}

no_extended_attributes! {
    getxattr, lgetxattr, fgetxattr(name: *const c_char, out: *mut c_void, room: usize) -> isize;
    listxattr, llistxattr, flistxattr(out: *mut c_char, room: usize) -> isize;
    removexattr, lremovexattr, fremovexattr(name: *const c_char) -> c_int;
    setxattr, lsetxattr,
        fsetxattr(name: *const c_char, value: *const c_void, size: usize, flags: c_int) -> c_int;
}

fn set_times(node: &Node, times: Times<'_, timespec>) -> Result<()> {
    let new = |which: usize| match times.map(|times| (times[which].tv_sec, times[which].tv_nsec)) {
        None | Some((_, libc::UTIME_NOW)) => Ok(NewTime::Now),
        Some((_, libc::UTIME_OMIT)) => Ok(NewTime::Keep),
        Some((seconds, nanos @ 0..1_000_000_000)) => {
            Ok(NewTime::At(Timestamp { seconds, nanos: nanos as u32 }))
        }
        Some(_) => Err(Errno::INVAL),
    };
    node.set_times(new(0)?, new(1)?)
}

fn finer(times: Times<'_, timeval>) -> Option<[timespec; 2]> {
    Some(
        times?.map(|time| timespec {
            tv_sec: time.tv_sec,
            tv_nsec: time.tv_usec.saturating_mul(1000),
        }),
    )
}

fn whole_seconds(times: &utimbuf) -> [timeval; 2] {
    [times.actime, times.modtime].map(|tv_sec| timeval { tv_sec, tv_usec: 0 })
}
