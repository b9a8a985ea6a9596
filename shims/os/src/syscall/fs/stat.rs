//! Asking about a file, or about the disk it is on.

use std::os::fd::RawFd;

use libc::{AT_EMPTY_PATH, AT_FDCWD, EINVAL, c_int};
use libc::{stat as Stat, statfs64 as StatFs, statx as Statx};

use super::Lookup;
use crate::errno::{Errno, Result};
use crate::fd;
use crate::fs::{Attributes, File, Follow, MAX_NAME_BYTES, Metadata, PAGE_BYTES, Space, Timestamp};
use crate::memory::{Plain, Ptr};
use crate::syscall::caller::{Caller, Outcome, Stop, Word};

/// The unit of `st_blocks`.
const BLOCK_BYTES: u64 = 512;
/// Says that `f_flags` is filled in.
const ST_VALID: u64 = 0x20;

pub fn fstatat(c: Caller<'_>, at: RawFd, path: Word, out: Ptr<Stat>, flags: c_int) -> Outcome<()> {
    c.write(out, &to_stat(&look_up(c, at, path, flags)?))
}

pub fn statx(c: Caller<'_>, at: RawFd, path: Word, flags: c_int, out: Ptr<Statx>) -> Outcome<()> {
    c.write(out, &to_statx(&look_up(c, at, path, flags)?))
}

pub fn fstat(c: Caller<'_>, fd: RawFd, out: Ptr<Stat>) -> Outcome<()> {
    c.write(out, &to_stat(&describe(c.served(fd)?)?))
}

pub fn statfs(c: Caller<'_>, path: Word, out: Ptr<StatFs>) -> Outcome<()> {
    c.write(out, &to_statfs(c.entry(AT_FDCWD, path, Follow::Always)?.node()?.space()?))
}

pub fn fstatfs(c: Caller<'_>, fd: RawFd, out: Ptr<StatFs>) -> Outcome<()> {
    c.write(out, &to_statfs(c.node(fd, EINVAL)?.space()?))
}

pub fn faccessat(c: Caller<'_>, at: RawFd, path: Word, wanted: c_int, flags: c_int) -> Outcome<()> {
    let node = c.simulated_node(at, path, Lookup::at(flags))?;
    let found = node.check_access(wanted).and_then(|()| node.metadata())?;
    let runs = found.file_type == libc::S_IFDIR || found.attributes.permissions & 0o111 != 0;
    if wanted & libc::X_OK == 0 || runs { Ok(()) } else { Err(Errno(libc::EACCES).into()) }
}

fn look_up(c: Caller<'_>, at: RawFd, path: Word, flags: c_int) -> Outcome<Metadata> {
    if flags & AT_EMPTY_PATH != 0 && c.serves(at) && c.string(path).unwrap_or_default().is_empty() {
        Ok(describe(at)?)
    } else if path.value == 0 {
        Err(Stop::PASS)
    } else {
        Ok(c.entry(at, path, Lookup::at(flags))?.node()?.metadata()?)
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

/// A file that has not been given away belongs to whoever asks.
fn owner(attributes: &Attributes) -> (libc::uid_t, libc::gid_t) {
    let (user, group) = crate::process::Process::current().credentials();
    (attributes.user.unwrap_or(user), attributes.group.unwrap_or(group))
}

fn to_stat(metadata: &Metadata) -> Stat {
    let Attributes { permissions, accessed, modified, changed, .. } = metadata.attributes;
    let mut out = Stat::zeroed();
    (out.st_dev, out.st_ino) = (metadata.device, metadata.inode);
    (out.st_mode, out.st_nlink) = (metadata.file_type | permissions, metadata.links as _);
    (out.st_uid, out.st_gid) = owner(&metadata.attributes);
    out.st_rdev = metadata.represents;
    (out.st_size, out.st_blocks) = (metadata.size as _, (metadata.allocated / BLOCK_BYTES) as _);
    out.st_blksize = PAGE_BYTES as _;
    (out.st_atime, out.st_atime_nsec) = (accessed.seconds, accessed.nanos.into());
    (out.st_mtime, out.st_mtime_nsec) = (modified.seconds, modified.nanos.into());
    (out.st_ctime, out.st_ctime_nsec) = (changed.seconds, changed.nanos.into());
    out
}

fn to_statx(metadata: &Metadata) -> Statx {
    let attributes = metadata.attributes;
    let mut out = Statx::zeroed();
    out.stx_mask = libc::STATX_BASIC_STATS | libc::STATX_BTIME;
    out.stx_dev_major = libc::major(metadata.device);
    out.stx_dev_minor = libc::minor(metadata.device);
    (out.stx_ino, out.stx_nlink) = (metadata.inode, metadata.links);
    out.stx_mode = (metadata.file_type | attributes.permissions) as u16;
    (out.stx_uid, out.stx_gid) = owner(&attributes);
    out.stx_rdev_major = libc::major(metadata.represents);
    out.stx_rdev_minor = libc::minor(metadata.represents);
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
    let mut out = StatFs::zeroed();
    // Databases look at the type, and distrust all but the usual ones.
    out.f_type = libc::EXT4_SUPER_MAGIC;
    (out.f_bsize, out.f_frsize) = (PAGE_BYTES as _, PAGE_BYTES as _);
    (out.f_blocks, out.f_bfree, out.f_bavail) = (total_pages, free_pages, free_pages);
    (out.f_files, out.f_ffree) = (u32::MAX.into(), u32::MAX.into());
    out.f_flags = (ST_VALID | libc::ST_NOATIME) as _;
    out.f_namelen = MAX_NAME_BYTES as _;
    out
}
