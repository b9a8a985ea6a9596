//! Asking about a file, or about the disk it is on.

use std::ffi::{c_int, c_long, c_uint};
use std::mem::zeroed;

use libc::{AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW, EINVAL};
use libc::{stat as Stat, statfs as StatFs, statvfs as StatVfs, statx as Statx};
use sim_os::fd::{self, Errno, Result};
use sim_os::fs::{Attributes, File, Follow, MAX_NAME_BYTES, Metadata, Node, PAGE_BYTES};
use sim_os::fs::{Resolved, Space, Timestamp};

use super::arguments::{CPath, Lookup, Out};
use super::{aliases, conclude, path_doors};
use crate::real::{door, refuse};

/// The unit of `st_blocks`.
const BLOCK_BYTES: u64 = 512;

door! {
    fn fstatat(at: c_int, path: CPath, out: Out<Stat>, flags: c_int) -> c_int {
        match look_up(at, path, flags) {
            Ok(Found::Simulated(metadata)) => conclude(|| out.put(to_stat(&metadata))),
            // SAFETY: the caller's own call, with a path that means the same.
            Ok(Found::Real(detour)) => unsafe { fstatat::real(at, path.or(&detour), out, flags) },
            Err(errno) => refuse(errno),
        }
    }

    fn statx(at: c_int, path: CPath, flags: c_int, mask: c_uint, out: Out<Statx>) -> c_int {
        match look_up(at, path, flags) {
            Ok(Found::Simulated(metadata)) => conclude(|| out.put(to_statx(&metadata))),
            // SAFETY: the caller's own call, with a path that means the same.
            Ok(Found::Real(detour)) => unsafe { statx::real(at, path.or(&detour), flags, mask, out) },
            Err(errno) => refuse(errno),
        }
    }

    fn fstat(fd: c_int, out: Out<Stat>) -> c_int where (fd::is_simulated(fd)) {
        conclude(|| out.put(to_stat(&describe(fd)?)))
    }

    fn fstatfs(fd: c_int, out: Out<StatFs>) -> c_int where (fd::is_simulated(fd)) {
        conclude(|| out.put(to_statfs(node_of(fd, EINVAL)?.space())))
    }

    fn fstatvfs(fd: c_int, out: Out<StatVfs>) -> c_int where (fd::is_simulated(fd)) {
        conclude(|| out.put(to_statvfs(node_of(fd, EINVAL)?.space())))
    }

    fn fpathconf(fd: c_int, name: c_int) -> c_long where (fd::is_simulated(fd)) {
        conclude(|| limit(name))
    }
}

path_doors! {
    fn faccessat(at: c_int, path: CPath, wanted: c_int, flags: c_int) -> c_int
    where entry = (at, path, Lookup::at(flags)) {
        let found = entry.node()?.metadata()?;
        let runs = found.file_type == libc::S_IFDIR || found.attributes.permissions & 0o111 != 0;
        if wanted & libc::X_OK == 0 || runs { Ok(()) } else { Err(Errno(libc::EACCES)) }
    } or _ => { Ok(()) }

    fn statfs(path: CPath, out: Out<StatFs>) -> c_int
    where entry = (AT_FDCWD, path, Follow::Always) {
        out.put(to_statfs(entry.node()?.space()))
    }

    fn statvfs(path: CPath, out: Out<StatVfs>) -> c_int
    where entry = (AT_FDCWD, path, Follow::Always) {
        out.put(to_statvfs(entry.node()?.space()))
    }

    fn pathconf(path: CPath, name: c_int) -> c_long
    where entry = (AT_FDCWD, path, Follow::Always) {
        entry.node().and_then(|_| limit(name))
    }
}

aliases! {
    fn stat(path: CPath, out: Out<Stat>) -> c_int = fstatat(AT_FDCWD, path, out, 0);
    fn stat64(path: CPath, out: Out<Stat>) -> c_int = stat(path, out);
    fn lstat(path: CPath, out: Out<Stat>) -> c_int = fstatat(AT_FDCWD, path, out, AT_SYMLINK_NOFOLLOW);
    fn lstat64(path: CPath, out: Out<Stat>) -> c_int = lstat(path, out);
    fn fstat64(fd: c_int, out: Out<Stat>) -> c_int = fstat(fd, out);
    fn fstatat64(at: c_int, path: CPath, out: Out<Stat>, flags: c_int) -> c_int =
        fstatat(at, path, out, flags);
    fn statfs64(path: CPath, out: Out<StatFs>) -> c_int = statfs(path, out);
    fn fstatfs64(fd: c_int, out: Out<StatFs>) -> c_int = fstatfs(fd, out);
    fn statvfs64(path: CPath, out: Out<StatVfs>) -> c_int = statvfs(path, out);
    fn fstatvfs64(fd: c_int, out: Out<StatVfs>) -> c_int = fstatvfs(fd, out);
    fn access(path: CPath, wanted: c_int) -> c_int = faccessat(AT_FDCWD, path, wanted, 0);
    fn eaccess(path: CPath, wanted: c_int) -> c_int = faccessat(AT_FDCWD, path, wanted, libc::AT_EACCESS);
    fn euidaccess(path: CPath, wanted: c_int) -> c_int = eaccess(path, wanted);
}

/// The inode behind `fd`, for the calls that accept `O_PATH`.
pub(super) fn node_of(fd: c_int, otherwise: c_int) -> Result<Node> {
    let open = fd::get(fd)?;
    let file = open.downcast::<File>().ok_or(Errno(otherwise))?;
    open.enter().map(|_| file.node().clone())
}

enum Found {
    Simulated(Metadata),
    Real(Option<std::ffi::CString>),
}

fn look_up(at: c_int, path: CPath, flags: c_int) -> Result<Found> {
    let is_empty = path.bytes().unwrap_or_default().is_empty();
    if fd::is_simulated(at) && is_empty && flags & AT_EMPTY_PATH != 0 {
        return describe(at).map(Found::Simulated);
    }
    if path.socket_file(at).is_some() {
        return Ok(Found::Simulated(special_file(libc::S_IFSOCK, 0)));
    }
    match path.resolve(at, Lookup::at(flags))? {
        Resolved::Disk(entry) => entry.node()?.metadata().map(Found::Simulated),
        Resolved::Real(detour) => Ok(Found::Real(detour)),
    }
}

/// `fstat`, of any simulated descriptor. It never suspends, so no host dies in it: SQLite calls it
/// holding a static mutex, which the next process would then wait on for ever.
fn describe(fd: c_int) -> Result<Metadata> {
    let open = fd::get(fd)?;
    match open.downcast::<File>() {
        _ if open.is_closed() => Err(Errno::BADF),
        Some(file) => file.node().metadata(),
        None => Ok(special_file(open.description().file_type(), fd as u64)),
    }
}

fn special_file(file_type: libc::mode_t, inode: u64) -> Metadata {
    let attributes = Attributes { permissions: 0o666, ..Attributes::default() };
    Metadata { inode, file_type, links: 1, attributes, ..Metadata::default() }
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

fn to_stat(metadata: &Metadata) -> Stat {
    let Attributes { permissions, user, group, accessed, modified, changed, .. } =
        metadata.attributes;
    // SAFETY: it is made of integers.
    let mut out: Stat = unsafe { zeroed() };
    (out.st_dev, out.st_ino) = (metadata.device, metadata.inode);
    (out.st_mode, out.st_nlink) = (metadata.file_type | permissions, metadata.links as _);
    (out.st_uid, out.st_gid) = (user, group);
    (out.st_size, out.st_blocks) = (metadata.size as _, (metadata.allocated / BLOCK_BYTES) as _);
    out.st_blksize = PAGE_BYTES as _;
    (out.st_atime, out.st_atime_nsec) = (accessed.seconds, accessed.nanos.into());
    (out.st_mtime, out.st_mtime_nsec) = (modified.seconds, modified.nanos.into());
    (out.st_ctime, out.st_ctime_nsec) = (changed.seconds, changed.nanos.into());
    out
}

fn to_statx(metadata: &Metadata) -> Statx {
    let attributes = metadata.attributes;
    // SAFETY: it is made of integers.
    let mut out: Statx = unsafe { zeroed() };
    out.stx_mask = libc::STATX_BASIC_STATS | libc::STATX_BTIME;
    out.stx_dev_major = libc::major(metadata.device);
    out.stx_dev_minor = libc::minor(metadata.device);
    (out.stx_ino, out.stx_nlink) = (metadata.inode, metadata.links);
    out.stx_mode = (metadata.file_type | attributes.permissions) as u16;
    (out.stx_uid, out.stx_gid) = (attributes.user, attributes.group);
    (out.stx_size, out.stx_blocks) = (metadata.size, metadata.allocated / BLOCK_BYTES);
    out.stx_blksize = PAGE_BYTES as u32;
    for (field, Timestamp { seconds, nanos }) in [
        (&mut out.stx_atime, attributes.accessed),
        (&mut out.stx_mtime, attributes.modified),
        (&mut out.stx_ctime, attributes.changed),
        (&mut out.stx_btime, attributes.created),
    ] {
        (field.tv_sec, field.tv_nsec) = (seconds, nanos);
    }
    out
}

fn to_statfs(Space { total_pages, free_pages }: Space) -> StatFs {
    // SAFETY: it is made of integers.
    let mut out: StatFs = unsafe { zeroed() };
    // Databases look at the type, and distrust all but the usual ones.
    out.f_type = libc::EXT4_SUPER_MAGIC;
    (out.f_bsize, out.f_frsize) = (PAGE_BYTES as _, PAGE_BYTES as _);
    (out.f_blocks, out.f_bfree, out.f_bavail) = (total_pages, free_pages, free_pages);
    (out.f_files, out.f_ffree) = (u32::MAX.into(), u32::MAX.into());
    out.f_namelen = MAX_NAME_BYTES as _;
    out
}

fn to_statvfs(space: Space) -> StatVfs {
    let from = to_statfs(space);
    // SAFETY: it is made of integers.
    let mut out: StatVfs = unsafe { zeroed() };
    (out.f_bsize, out.f_frsize) = (PAGE_BYTES, PAGE_BYTES);
    (out.f_blocks, out.f_bfree, out.f_bavail) = (from.f_blocks, from.f_bfree, from.f_bavail);
    (out.f_files, out.f_ffree, out.f_favail) = (from.f_files, from.f_ffree, from.f_ffree);
    (out.f_flag, out.f_namemax) = (libc::ST_NOATIME, MAX_NAME_BYTES as _);
    out
}
