//! Making, removing and following names, and the working directory.

use std::ffi::{c_char, c_int, c_uint};

use libc::{AT_FDCWD, AT_REMOVEDIR, PATH_MAX, dev_t, mode_t};
use sim_os::fd::{self, Errno, Result};
use sim_os::fs::{self, Entry, Follow, Rename, Resolved};

use super::arguments::{CPath, Lookup, copy_out, string_out};
use super::stat::node_of;
use super::unmodelled::not_on_a_disk;
use super::{aliases, conclude, path_doors};
use crate::real::{answer, door, errno, refuse};

path_doors! {
    fn mkdirat(at: c_int, path: CPath, mode: mode_t) -> c_int
    where entry = (at, path, Follow::Never) {
        entry.create_directory(mode)
    }

    fn mknodat(at: c_int, path: CPath, mode: mode_t, device: dev_t) -> c_int
    where entry = (at, path, Follow::Never) {
        match mode & libc::S_IFMT {
            0 | libc::S_IFREG => entry.create_file(mode).map(|()| 0),
            libc::S_IFIFO => Ok(not_on_a_disk("mkfifo")),
            _ => Ok(not_on_a_disk("mknod")),
        }
    }

    fn unlinkat(at: c_int, path: CPath, flags: c_int) -> c_int
    where entry = (at, path, Follow::Never) {
        match flags {
            0 => entry.unlink(),
            AT_REMOVEDIR => entry.remove_directory(),
            _ => Err(Errno::INVAL),
        }
    } or socket => {
        let is_gone = flags == 0 && sim_os::net::remove_socket_file(socket);
        if is_gone { Ok(()) } else { Err(Errno(libc::ENOTDIR)) }
    }

    fn symlinkat(target: CPath, at: c_int, path: CPath) -> c_int
    where entry = (at, path, Follow::Never) {
        entry.create_symlink(target.bytes()?)
    }

    fn readlinkat(at: c_int, path: CPath, out: *mut c_char, room: usize) -> isize
    where entry = (at, path, Lookup { follow: Follow::IfSlash, may_be_empty: at != AT_FDCWD }) {
        let target = entry.node()?.link_target()?;
        // SAFETY: the caller gives that much room.
        if room == 0 { Err(Errno::INVAL) } else { Ok(unsafe { copy_out(&target, out, room) }) }
    }

    fn realpath(path: CPath, out: *mut c_char) -> *mut c_char
    where entry = (AT_FDCWD, path, Follow::Always) {
        // SAFETY: the caller gives null, or room for the longest path.
        unsafe { string_out(&entry.real_path()?, out, PATH_MAX as usize) }
    }
}

door! {
    fn renameat2(from_at: c_int, from: CPath, to_at: c_int, to: CPath, flags: c_uint) -> c_int {
        let how = match flags {
            0 => Ok(Rename::Replace),
            libc::RENAME_NOREPLACE => Ok(Rename::NoReplace),
            libc::RENAME_EXCHANGE => Ok(Rename::Exchange),
            _ => Err(Errno::INVAL),
        };
        between(
            [(from_at, from, Follow::Never.into()), (to_at, to, Follow::Never.into())],
            |from, to| from.rename(to, how?),
            // SAFETY: the caller's own call, with paths that mean the same.
            |from, to| unsafe { renameat2::real(from_at, from, to_at, to, flags) },
        )
    }

    fn linkat(from_at: c_int, from: CPath, to_at: c_int, to: CPath, flags: c_int) -> c_int {
        let follow = if flags & libc::AT_SYMLINK_FOLLOW != 0 { Follow::Always } else { Follow::IfSlash };
        between(
            [(from_at, from, Lookup { follow, ..Lookup::at(flags) }), (to_at, to, Follow::Never.into())],
            Entry::link,
            // SAFETY: the caller's own call, with paths that mean the same.
            |from, to| unsafe { linkat::real(from_at, from, to_at, to, flags) },
        )
    }

    fn remove(path: CPath) -> c_int {
        // SAFETY: the caller gives a path.
        unsafe {
            match unlink(path) {
                -1 if errno() == libc::EISDIR => rmdir(path),
                result => result,
            }
        }
    }

    fn chdir(path: CPath) -> c_int {
        conclude(|| match path.resolve(AT_FDCWD, Follow::Always)? {
            Resolved::Disk(entry) => entry.node()?.make_working_directory(),
            Resolved::Real(detour) => fs::change_to_real_directory(path.or(&detour).bytes()?),
        })
    }

    fn fchdir(fd: c_int) -> c_int {
        conclude(|| match fd {
            _ if fd::is_simulated(fd) => node_of(fd, libc::ENOTDIR)?.make_working_directory(),
            _ => fs::change_to_real_directory(format!("/proc/self/fd/{fd}").as_bytes()).map_err(
                |errno| if errno == Errno(libc::ENOENT) { Errno::BADF } else { errno },
            ),
        })
    }

    fn getcwd(out: *mut c_char, room: usize) -> *mut c_char {
        let limit = if out.is_null() && room == 0 { usize::MAX } else { room };
        // SAFETY: the caller gives null, or that much room.
        unsafe {
            match fs::working_directory() {
                Some(path) => answer(path.and_then(|path| string_out(&path, out, limit))),
                None => getcwd::real(out, room),
            }
        }
    }
}

aliases! {
    fn mkdir(path: CPath, mode: mode_t) -> c_int = mkdirat(AT_FDCWD, path, mode);
    fn mknod(path: CPath, mode: mode_t, device: dev_t) -> c_int = mknodat(AT_FDCWD, path, mode, device);
    fn mkfifo(path: CPath, mode: mode_t) -> c_int = mkfifoat(AT_FDCWD, path, mode);
    fn mkfifoat(at: c_int, path: CPath, mode: mode_t) -> c_int =
        mknodat(at, path, mode | libc::S_IFIFO, 0);
    fn unlink(path: CPath) -> c_int = unlinkat(AT_FDCWD, path, 0);
    fn rmdir(path: CPath) -> c_int = unlinkat(AT_FDCWD, path, AT_REMOVEDIR);
    fn rename(from: CPath, to: CPath) -> c_int = renameat2(AT_FDCWD, from, AT_FDCWD, to, 0);
    fn renameat(from_at: c_int, from: CPath, to_at: c_int, to: CPath) -> c_int =
        renameat2(from_at, from, to_at, to, 0);
    fn link(from: CPath, to: CPath) -> c_int = linkat(AT_FDCWD, from, AT_FDCWD, to, 0);
    fn symlink(target: CPath, path: CPath) -> c_int = symlinkat(target, AT_FDCWD, path);
    fn readlink(path: CPath, out: *mut c_char, room: usize) -> isize =
        readlinkat(AT_FDCWD, path, out, room);
    fn canonicalize_file_name(path: CPath) -> *mut c_char = realpath(path, std::ptr::null_mut());
    fn get_current_dir_name() -> *mut c_char = getcwd(std::ptr::null_mut(), 0);

    // What `_FORTIFY_SOURCE` turns them into.
    fn __readlink_chk(path: CPath, out: *mut c_char, room: usize, size: usize) -> isize =
        readlink(path, out, room.min(size));
    fn __readlinkat_chk(at: c_int, path: CPath, out: *mut c_char, room: usize, size: usize) -> isize =
        readlinkat(at, path, out, room.min(size));
    fn __realpath_chk(path: CPath, out: *mut c_char, _size: usize) -> *mut c_char = realpath(path, out);
    fn __getcwd_chk(out: *mut c_char, room: usize, size: usize) -> *mut c_char =
        getcwd(out, room.min(size));
}

/// A call with two paths, which must be on the same side.
fn between(
    [(from_at, from, from_how), (to_at, to, to_how)]: [(c_int, CPath, Lookup); 2],
    simulated: impl FnOnce(&Entry, &Entry) -> Result<()>,
    real: impl FnOnce(CPath, CPath) -> c_int,
) -> c_int {
    let source = from.resolve(from_at, from_how).and_then(|source| match &source {
        // Unlike a rename, a link finds its source before it looks at the other path.
        Resolved::Disk(entry) if from_how.follow != Follow::Never => entry.node().map(|_| source),
        _ => Ok(source),
    });
    match source.and_then(|source| Ok((source, to.resolve(to_at, to_how)?))) {
        Ok((Resolved::Disk(from), Resolved::Disk(to))) => conclude(|| simulated(&from, &to)),
        Ok((Resolved::Real(first), Resolved::Real(second))) => {
            real(from.or(&first), to.or(&second))
        }
        Ok(_) => refuse(libc::EXDEV),
        Err(errno) => refuse(errno),
    }
}
