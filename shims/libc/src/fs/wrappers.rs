//! The functions on files whose arguments or results differ from their system call's.

use std::ffi::{c_char, c_int, c_long, c_void};
use std::ptr;

use libc::{AT_FDCWD, AT_SYMLINK_NOFOLLOW, EINVAL, PATH_MAX, mode_t, off_t, timeval, utimbuf};
use sim_os::clock::finer;
use sim_os::fd::{self, Errno, Result};
use sim_os::fs::{self, MAX_NAME_BYTES, PAGE_BYTES};
use sim_os::memory::Plain;
use sim_os::syscall::{Stop, are_paths_served};

use super::arguments::{CPath, Out, string_out};
use crate::real::{aliases, answer, door, errno, forwards, refuse};
use crate::syscall::{attempt, sys, words};

type StatVfs = libc::statvfs;
/// The times of access and of modification, or null for the present.
type Times<'a> = Option<&'a [timeval; 2]>;
type Stat = *mut libc::stat;

// What a library calls if it was built for a glibc before 2.33, as those for download often are.
forwards! {
    fn __xstat(_version: c_int, path: CPath, out: Stat) -> c_int = libc::stat(path.0, out);
    fn __lxstat(_version: c_int, path: CPath, out: Stat) -> c_int = libc::lstat(path.0, out);
    fn __fxstat(_version: c_int, fd: c_int, out: Stat) -> c_int = libc::fstat(fd, out);
    fn __fxstatat(_version: c_int, at: c_int, path: CPath, out: Stat, flags: c_int) -> c_int =
        libc::fstatat(at, path.0, out, flags);
    fn __xstat64(_version: c_int, path: CPath, out: Stat) -> c_int = libc::stat(path.0, out);
    fn __lxstat64(_version: c_int, path: CPath, out: Stat) -> c_int = libc::lstat(path.0, out);
    fn __fxstat64(_version: c_int, fd: c_int, out: Stat) -> c_int = libc::fstat(fd, out);
    fn __fxstatat64(_version: c_int, at: c_int, path: CPath, out: Stat, flags: c_int) -> c_int =
        libc::fstatat(at, path.0, out, flags);
    fn __xmknod(_version: c_int, path: CPath, mode: mode_t, device: &libc::dev_t) -> c_int =
        libc::mknod(path.0, mode, *device);
    fn __xmknodat(_version: c_int, at: c_int, path: CPath, mode: mode_t, device: &libc::dev_t) -> c_int =
        libc::mknodat(at, path.0, mode, *device);
}

door! {
    fn remove(path: CPath) -> c_int {
        // SAFETY: the caller gives a path.
        unsafe {
            match libc::unlink(path.0) {
                -1 if errno() == libc::EISDIR => libc::rmdir(path.0),
                result => result,
            }
        }
    }

    fn getcwd(out: *mut c_char, room: usize) -> *mut c_char where (are_paths_served()) {
        let limit = if out.is_null() && room == 0 { usize::MAX } else { room };
        let path = fs::working_directory().and_then(|node| node.real_path());
        // SAFETY: the caller gives null, or that much room.
        answer(path.and_then(|path| unsafe { string_out(&path, out, limit) }))
    }

    fn lockf(fd: c_int, command: c_int, length: off_t) -> c_int where (fd::is_simulated(fd)) {
        let (command, kind) = match command {
            libc::F_LOCK => (libc::F_SETLKW, libc::F_WRLCK),
            libc::F_TLOCK => (libc::F_SETLK, libc::F_WRLCK),
            libc::F_ULOCK => (libc::F_SETLK, libc::F_UNLCK),
            libc::F_TEST => (libc::F_GETLK, libc::F_RDLCK),
            _ => return refuse(EINVAL),
        };
        let (l_type, l_whence) = (kind as _, libc::SEEK_CUR as _);
        let mut lock = libc::flock { l_type, l_whence, l_start: 0, l_len: length, l_pid: 0 };
        // SAFETY: these commands take a `flock`.
        match unsafe { libc::fcntl(fd, command, &raw mut lock) } {
            0 if command == libc::F_GETLK && lock.l_type != libc::F_UNLCK as _ => refuse(libc::EACCES),
            result => result,
        }
    }

    fn sync() {
        // SAFETY: it takes no arguments.
        unsafe { sys!(SYS_sync()) };
    }

    fn posix_fallocate(fd: c_int, at: off_t, length: off_t) -> c_int where (fd::is_simulated(fd)) {
        // SAFETY: it takes no pointer.
        if unsafe { sys!(SYS_fallocate(fd, 0, at, length)) } == 0 { 0 } else { errno() }
    }

    fn posix_fadvise(fd: c_int, at: off_t, length: off_t, advice: c_int) -> c_int {
        // SAFETY: it takes no pointer.
        if unsafe { sys!(SYS_fadvise64(fd, at, length, advice)) } == 0 { 0 } else { errno() }
    }

    // Linux takes the flags only from 6.6 on, so glibc deals with them for real files.
    fn fchmodat(at: c_int, path: CPath, mode: mode_t, flags: c_int) -> c_int {
        // SAFETY: the caller's own call, with a path that means the same.
        unsafe {
            match attempt(libc::SYS_fchmodat2, words!(at, path.0, mode, flags)) {
                Ok(_) => 0,
                Err(Stop::Failed(errno)) => refuse(errno),
                Err(Stop::Pass(_)) => fchmodat::real(at, path, mode, flags),
            }
        }
    }

    fn fstatvfs(fd: c_int, out: Out<StatVfs>) -> c_int where (fd::is_simulated(fd)) {
        // SAFETY: there is room for the answer.
        answer(to_statvfs(|found| unsafe { libc::fstatfs64(fd, found) }, out))
    }

    fn fpathconf(fd: c_int, name: c_int) -> c_long where (fd::is_simulated(fd)) {
        answer(limit(name))
    }

    fn realpath(path: CPath, out: *mut c_char) -> *mut c_char where (are_paths_served()) {
        let found = path.node().and_then(|node| node.real_path());
        // SAFETY: the caller gives null, or room for the longest path.
        answer(found.and_then(|found| unsafe { string_out(&found, out, PATH_MAX as usize) }))
    }

    fn statvfs(path: CPath, out: Out<StatVfs>) -> c_int where (are_paths_served()) {
        // SAFETY: the caller gives a path, and there is room for the answer.
        answer(to_statvfs(|found| unsafe { libc::statfs64(path.0, found) }, out))
    }

    fn pathconf(path: CPath, name: c_int) -> c_long where (are_paths_served()) {
        answer(path.node().and_then(|_| limit(name)))
    }

    // A name without a slash is searched for among the machine's libraries.
    fn dlopen(path: CPath, flags: c_int) -> *mut c_void
    where (are_paths_served() && path.bytes().is_ok_and(|path| path.contains(&b'/'))) {
        let found = path.bytes().and_then(fs::library);
        // SAFETY: the caller's own call, with a path that means the same.
        unsafe { dlopen::real(found.as_ref().map_or(path, |found| CPath(found.as_ptr())), flags) }
    }
}

aliases! {
    fn canonicalize_file_name(path: CPath) -> *mut c_char = realpath(path, ptr::null_mut());
    fn __realpath_chk(path: CPath, out: *mut c_char, _size: usize) -> *mut c_char = realpath(path, out);
    fn get_current_dir_name() -> *mut c_char = getcwd(ptr::null_mut(), 0);
    fn __getcwd_chk(out: *mut c_char, room: usize, size: usize) -> *mut c_char = getcwd(out, room.min(size));
    fn statvfs64(path: CPath, out: Out<StatVfs>) -> c_int = statvfs(path, out);
    fn fstatvfs64(fd: c_int, out: Out<StatVfs>) -> c_int = fstatvfs(fd, out);
    fn lockf64(fd: c_int, command: c_int, length: off_t) -> c_int = lockf(fd, command, length);
    fn posix_fallocate64(fd: c_int, at: off_t, length: off_t) -> c_int = posix_fallocate(fd, at, length);
    fn posix_fadvise64(fd: c_int, at: off_t, length: off_t, advice: c_int) -> c_int =
        posix_fadvise(fd, at, length, advice);
    fn lchmod(path: CPath, mode: mode_t) -> c_int = fchmodat(AT_FDCWD, path, mode, AT_SYMLINK_NOFOLLOW);
    fn utimes(path: CPath, times: Times<'_>) -> c_int = touch(AT_FDCWD, path, times, 0);
    fn lutimes(path: CPath, times: Times<'_>) -> c_int = touch(AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW);
    fn futimes(fd: c_int, times: Times<'_>) -> c_int = touch(fd, CPath(ptr::null()), times, 0);
    fn futimesat(at: c_int, path: CPath, times: Times<'_>) -> c_int = touch(at, path, times, 0);
    fn utime(path: CPath, times: Option<&utimbuf>) -> c_int = utimes(path, times.map(whole_seconds).as_ref());
}

/// # Safety
/// `path` is a C string, or null.
unsafe fn touch(at: c_int, path: CPath, times: Times<'_>, flags: c_int) -> c_int {
    let times = times.map(|times| times.map(finer));
    let times = times.as_ref().map_or(ptr::null(), ptr::from_ref);
    // SAFETY: the caller gives a path or null.
    unsafe { sys!(SYS_utimensat(at, path.0, times, flags)) as c_int }
}

fn whole_seconds(times: &utimbuf) -> [timeval; 2] {
    [times.actime, times.modtime].map(|tv_sec| timeval { tv_sec, tv_usec: 0 })
}

fn limit(name: c_int) -> Result<c_long> {
    match name {
        libc::_PC_NAME_MAX => Ok(MAX_NAME_BYTES as c_long),
        libc::_PC_PATH_MAX => Ok(libc::PATH_MAX.into()),
        libc::_PC_PIPE_BUF => Ok(libc::PIPE_BUF as c_long),
        libc::_PC_LINK_MAX => Ok(c_int::MAX.into()),
        libc::_PC_FILESIZEBITS => Ok(64),
        libc::_PC_NO_TRUNC | libc::_PC_CHOWN_RESTRICTED | libc::_PC_2_SYMLINKS => Ok(1),
        libc::_PC_REC_MIN_XFER_SIZE | libc::_PC_REC_XFER_ALIGN | libc::_PC_ALLOC_SIZE_MIN => {
            Ok(PAGE_BYTES as c_long)
        }
        _ => Err(Errno::INVAL),
    }
}

fn to_statvfs(ask: impl FnOnce(&mut libc::statfs64) -> c_int, to: Out<StatVfs>) -> Result<c_int> {
    let mut from = libc::statfs64::zeroed();
    if ask(&mut from) != 0 {
        return Err(Errno(errno()));
    }
    // SAFETY: it is made of integers.
    let mut out: StatVfs = unsafe { std::mem::zeroed() };
    (out.f_bsize, out.f_frsize) = (PAGE_BYTES, PAGE_BYTES);
    (out.f_blocks, out.f_bfree, out.f_bavail) = (from.f_blocks, from.f_bfree, from.f_bavail);
    (out.f_files, out.f_ffree, out.f_favail) = (from.f_files, from.f_ffree, from.f_ffree);
    (out.f_flag, out.f_namemax) = (libc::ST_NOATIME, MAX_NAME_BYTES as _);
    to.put(out).map(|()| 0)
}
