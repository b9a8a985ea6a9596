//! What only files can do: I/O at an offset, changes of size, syncs and locks.

use std::io::IoSlice;
use std::os::fd::RawFd;

use libc::{AT_FDCWD, EINVAL, ENODEV, ESPIPE, c_int, off_t};

use super::with_file;
use crate::errno::{Errno, Result};
use crate::fd::{Status, Wait};
use crate::fs::{self, Allocation, Change, Follow, LockKind};
use crate::memory::{Ptr, Span};
use crate::syscall::caller::{Caller, Outcome, Word, only};
use crate::syscall::io;

/// The most that one `copy_file_range` moves.
const COPY_BYTES: usize = 1 << 18;

pub fn pread(c: Caller<'_>, fd: RawFd, buffer: Ptr<u8>, length: usize, at: off_t) -> Outcome {
    read_at(c, c.served(fd)?, &[buffer.span(length)], unsigned(at)?)
}

pub fn preadv(c: Caller<'_>, fd: RawFd, spans: Ptr<Span>, count: usize, at: off_t) -> Outcome {
    read_at(c, c.served(fd)?, &c.spans(spans, count)?, unsigned(at)?)
}

pub fn preadv2(c: Caller<'_>, fd: RawFd, spans: Ptr<Span>, count: usize, at: off_t) -> Outcome {
    if at == -1 { io::readv(c, fd, spans, count) } else { preadv(c, fd, spans, count, at) }
}

fn read_at(c: Caller<'_>, fd: RawFd, spans: &[Span], at: u64) -> Outcome {
    c.fill(spans, |sink| {
        with_file(fd, ESPIPE, |file, status| {
            file.check_alignment(spans, Some(at), status - Status::APPEND)?;
            file.read_at(sink, Some(at))
        })
    })
}

pub fn pwrite(c: Caller<'_>, fd: RawFd, buffer: Ptr<u8>, length: usize, at: off_t) -> Outcome {
    write_at(c, c.served(fd)?, &[buffer.span(length)], Some(unsigned(at)?), 0)
}

pub fn pwritev(c: Caller<'_>, fd: RawFd, spans: Ptr<Span>, count: usize, at: off_t) -> Outcome {
    write_at(c, c.served(fd)?, &c.spans(spans, count)?, Some(unsigned(at)?), 0)
}

pub fn pwritev2(
    c: Caller<'_>,
    fd: RawFd,
    spans: Ptr<Span>,
    count: usize,
    at: off_t,
    flags: c_int,
) -> Outcome {
    if at == -1 && flags == 0 {
        return io::writev(c, fd, spans, count);
    }
    let at = || (at != -1).then(|| unsigned(at)).transpose();
    write_at(c, c.served(fd)?, &c.spans(spans, count)?, at()?, flags)
}

/// `flags` holds the `RWF_*` of this one write.
fn write_at(c: Caller<'_>, fd: RawFd, spans: &[Span], at: Option<u64>, flags: c_int) -> Outcome {
    let mut extra = Status::empty();
    extra.set(Status::DSYNC, flags & (libc::RWF_DSYNC | libc::RWF_SYNC) != 0);
    extra.set(Status::APPEND, flags & libc::RWF_APPEND != 0);
    c.drain(spans, |slices| {
        with_file(fd, ESPIPE, |file, status| {
            file.check_alignment(spans, at, status | extra)?;
            file.write_at(slices, at, status | extra)
        })
    })
}

pub fn copy_file_range(
    c: Caller<'_>,
    from: RawFd,
    from_at: Ptr<off_t>,
    to: RawFd,
    to_at: Ptr<off_t>,
    length: usize,
    flags: c_int,
) -> Outcome {
    c.served(from).or(c.served(to))?;
    only(flags, 0)?;
    c.served(from).and(c.served(to)).map_err(|_| Errno(libc::EXDEV))?;
    let given = [c.read_optional(from_at)?, c.read_optional(to_at)?];
    let copied = with_file(from, EINVAL, |source, _| {
        with_file(to, EINVAL, |target, status| {
            if status.append() || !target.is_writable() {
                return Err(Errno::BADF);
            }
            let start = given[0].map_or_else(|| source.seek(0, libc::SEEK_CUR), unsigned)?;
            let target_start = given[1].map(unsigned).transpose()?;
            let left = source.node().metadata()?.size.saturating_sub(start);
            let buffer = &mut *vec![0; left.min(length.min(COPY_BYTES) as u64) as usize];
            let read = source.submit_read(&mut buffer.into(), Some(start))?;
            let copied = target.write_at(&[IoSlice::new(&buffer[..read])], target_start, status)?;
            if given[0].is_none() {
                source.seek(copied as off_t, libc::SEEK_CUR)?;
            }
            Ok(copied)
        })
    })?;
    for (at, offset) in [from_at, to_at].into_iter().zip(given) {
        c.write_optional(at, &(offset.unwrap_or(0) + copied as off_t))?;
    }
    Ok(copied)
}

pub fn lseek(c: Caller<'_>, fd: RawFd, offset: off_t, whence: c_int) -> Outcome<u64> {
    c.on_file(fd, ESPIPE, |file, _| file.seek(offset, whence))
}

pub fn truncate(c: Caller<'_>, path: Word, size: off_t) -> Outcome<()> {
    // Linux refuses a negative size before it looks at the path.
    let size = unsigned(size)?;
    let node = c.entry(AT_FDCWD, path, Follow::Always)?.node()?;
    if node.file_type() == libc::S_IFREG {
        node.check_access(libc::W_OK)?;
    }
    Ok(node.apply(&Change::Size(size))?)
}

pub fn ftruncate(c: Caller<'_>, fd: RawFd, size: off_t) -> Outcome<()> {
    c.on_file(fd, EINVAL, |file, _| file.resize(unsigned(size)?))
}

pub fn fallocate(c: Caller<'_>, fd: RawFd, mode: c_int, at: off_t, length: off_t) -> Outcome<()> {
    c.served(fd)?;
    let extend = mode & libc::FALLOC_FL_KEEP_SIZE == 0;
    let how = match mode & !libc::FALLOC_FL_KEEP_SIZE {
        0 => Allocation { clear: false, reserve: true, extend },
        libc::FALLOC_FL_ZERO_RANGE => Allocation { clear: true, reserve: true, extend },
        libc::FALLOC_FL_PUNCH_HOLE if !extend => Allocation { clear: true, reserve: false, extend },
        _ => return Err(Errno(libc::EOPNOTSUPP).into()),
    };
    c.on_file(fd, ENODEV, |file, _| match (unsigned(at)?, unsigned(length)?) {
        (_, 0) => Err(Errno::INVAL),
        (start, length) => file.allocate(start..start + length, how),
    })
}

pub fn fadvise(c: Caller<'_>, fd: RawFd) -> Outcome<()> {
    c.on_file(fd, ESPIPE, |_, _| Ok(()))
}

pub fn readahead(c: Caller<'_>, fd: RawFd) -> Outcome<()> {
    c.on_file(fd, EINVAL, |file, _| file.is_readable().then_some(()).ok_or(Errno::BADF))
}

pub fn fsync(c: Caller<'_>, fd: RawFd) -> Outcome<()> {
    c.on_file(fd, EINVAL, |file, _| file.sync())
}

/// The real disks are left alone: syncing them all can take minutes, and proves nothing.
pub fn sync(_: Caller<'_>) -> Outcome<()> {
    fs::sync_all();
    Ok(())
}

pub fn syncfs(c: Caller<'_>, fd: RawFd) -> Outcome<()> {
    c.on_file(fd, EINVAL, |file, _| file.node().sync_file_system())
}

/// It flushes neither metadata nor the drive's cache, so it makes nothing safe.
#[cfg(target_arch = "x86_64")]
pub fn sync_file_range(c: Caller<'_>, fd: RawFd, at: off_t, length: off_t) -> Outcome<()> {
    c.on_file(fd, ESPIPE, |_, _| unsigned(at).and(unsigned(length)).map(drop))
}

pub fn flock(c: Caller<'_>, fd: RawFd, operation: c_int) -> Outcome<()> {
    c.on_file(fd, EINVAL, |file, _| {
        let kind = match operation & !libc::LOCK_NB {
            libc::LOCK_SH => Some(LockKind::Shared),
            libc::LOCK_EX => Some(LockKind::Exclusive),
            libc::LOCK_UN => None,
            _ => return Err(Errno::INVAL),
        };
        file.lock(kind, if operation & libc::LOCK_NB == 0 { Wait::Forever } else { Wait::Never })
    })
}

/// An offset or a length, which must not be negative.
fn unsigned(value: i64) -> Result<u64> {
    value.try_into().map_err(|_| Errno::INVAL)
}
