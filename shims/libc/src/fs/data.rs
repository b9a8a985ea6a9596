//! What only files can do: I/O at an offset, changes of size, syncs and locks.

use std::ffi::{c_int, c_uint, c_void};
use std::io::{IoSlice, IoSliceMut};

use libc::{AT_FDCWD, EINVAL, ENODEV, ESPIPE, iovec, off_t};
use sim_os::fd::{self, Errno, Result, Status, Wait};
use sim_os::fs::{self, Allocation, Follow, LockKind, Resolved};

use super::arguments::CPath;
use super::{aliases, conclude, file_doors, on_file, unsigned};
use crate::fd::slices;
use crate::real::{door, refuse};

/// The most that one `copy_file_range` moves.
const COPY_BYTES: usize = 1 << 18;

door! {
    fn preadv2(fd: c_int, parts: *const iovec, count: c_int, offset: off_t, flags: c_int) -> isize
    where (fd::is_simulated(fd)) {
        conclude(|| {
            // SAFETY: the caller gives that many buffers.
            let buffers = &mut unsafe { slices::many_mut(parts, count as usize) }?;
            match offset {
                -1 => fd::get(fd)?.read(buffers),
                _ => on_file(fd, ESPIPE, |file, _| file.read_at(buffers, Some(unsigned(offset)?))),
            }
        })
    }

    fn pwritev2(fd: c_int, parts: *const iovec, count: c_int, offset: off_t, flags: c_int) -> isize
    where (fd::is_simulated(fd)) {
        conclude(|| {
            // SAFETY: the caller gives that many buffers.
            let buffers = &unsafe { slices::many(parts, count as usize) }?;
            if offset == -1 && flags == 0 {
                return fd::get(fd)?.write(buffers);
            }
            let offset = (offset != -1).then(|| unsigned(offset)).transpose()?;
            on_file(fd, ESPIPE, |file, status| file.write_at(buffers, offset, with_flags(status, flags)))
        })
    }

    fn preadv(fd: c_int, parts: *const iovec, count: c_int, offset: off_t) -> isize
    where (fd::is_simulated(fd)) {
        // SAFETY: the arguments mean the same there.
        if offset < 0 { refuse(EINVAL) } else { unsafe { preadv2(fd, parts, count, offset, 0) } }
    }

    fn pwritev(fd: c_int, parts: *const iovec, count: c_int, offset: off_t) -> isize
    where (fd::is_simulated(fd)) {
        // SAFETY: the arguments mean the same there.
        if offset < 0 { refuse(EINVAL) } else { unsafe { pwritev2(fd, parts, count, offset, 0) } }
    }

    fn copy_file_range(
        from: c_int,
        from_offset: Option<&mut off_t>,
        to: c_int,
        to_offset: Option<&mut off_t>,
        length: usize,
        flags: c_uint,
    ) -> isize where (fd::is_simulated(from) || fd::is_simulated(to)) {
        match (fd::is_simulated(from) && fd::is_simulated(to), flags) {
            (true, 0) => conclude(|| copy((from, from_offset), (to, to_offset), length)),
            (false, 0) => refuse(libc::EXDEV),
            _ => refuse(EINVAL),
        }
    }

    // Linux refuses a negative size before it looks at the path.
    fn truncate(path: CPath, size: off_t) -> c_int where (size >= 0) {
        conclude(|| match path.resolve(AT_FDCWD, Follow::Always)? {
            Resolved::Disk(entry) => entry.node()?.resize(size as u64).map(|()| 0),
            // SAFETY: the caller's own call, with a path that means the same.
            Resolved::Real(detour) => Ok(unsafe { truncate::real(path.or(&detour), size) }),
        })
    }

    fn posix_fallocate(fd: c_int, offset: off_t, length: off_t) -> c_int where (fd::is_simulated(fd)) {
        allocate(fd, 0, offset, length).map_or_else(c_int::from, |()| 0)
    }

    fn fallocate(fd: c_int, mode: c_int, offset: off_t, length: off_t) -> c_int
    where (fd::is_simulated(fd)) {
        conclude(|| allocate(fd, mode, offset, length))
    }

    fn posix_fadvise(fd: c_int, offset: off_t, length: off_t, advice: c_int) -> c_int
    where (fd::is_simulated(fd)) {
        on_file(fd, ESPIPE, |_, _| Ok(0)).unwrap_or_else(c_int::from)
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

    // The real disks are left alone: syncing them all can take minutes, and proves nothing.
    fn sync() {
        fs::sync_all();
    }
}

file_doors! {
    fn lseek(fd: c_int, offset: off_t, whence: c_int) -> off_t where file = (fd, ESPIPE) {
        file.seek(offset, whence).map(|position| position as off_t)
    }

    fn ftruncate(fd: c_int, size: off_t) -> c_int where file = (fd, EINVAL) {
        file.resize(unsigned(size)?)
    }

    fn fsync(fd: c_int) -> c_int where file = (fd, EINVAL) {
        file.sync()
    }

    fn fdatasync(fd: c_int) -> c_int where file = (fd, EINVAL) {
        file.sync()
    }

    fn syncfs(fd: c_int) -> c_int where file = (fd, EINVAL) {
        file.node().sync_disk()
    }

    // It flushes neither metadata nor the drive's cache, so it makes nothing safe.
    fn sync_file_range(fd: c_int, offset: off_t, length: off_t, flags: c_uint) -> c_int
    where _ = (fd, ESPIPE) {
        unsigned(offset).and(unsigned(length)).map(drop)
    }

    fn readahead(fd: c_int, offset: off_t, length: usize) -> isize where file = (fd, EINVAL) {
        if file.is_readable() { Ok(0_usize) } else { Err(Errno::BADF) }
    }

    fn flock(fd: c_int, operation: c_int) -> c_int where file = (fd, EINVAL) {
        let kind = match operation & !libc::LOCK_NB {
            libc::LOCK_SH => Some(LockKind::Shared),
            libc::LOCK_EX => Some(LockKind::Exclusive),
            libc::LOCK_UN => None,
            _ => return Err(Errno::INVAL),
        };
        file.lock(kind, if operation & libc::LOCK_NB == 0 { Wait::Forever } else { Wait::Never })
    }
}

aliases! {
    fn pread(fd: c_int, iov_base: *mut c_void, iov_len: usize, offset: off_t) -> isize =
        preadv(fd, &iovec { iov_base, iov_len }, 1, offset);
    fn pwrite(fd: c_int, iov_base: *mut c_void, iov_len: usize, offset: off_t) -> isize =
        pwritev(fd, &iovec { iov_base, iov_len }, 1, offset);
    fn pread64(fd: c_int, buffer: *mut c_void, length: usize, offset: off_t) -> isize =
        pread(fd, buffer, length, offset);
    fn pwrite64(fd: c_int, buffer: *mut c_void, length: usize, offset: off_t) -> isize =
        pwrite(fd, buffer, length, offset);
    fn __pread_chk(fd: c_int, buffer: *mut c_void, length: usize, offset: off_t, size: usize) -> isize =
        pread(fd, buffer, length.min(size), offset);
    fn __pread64_chk(fd: c_int, buffer: *mut c_void, length: usize, offset: off_t, size: usize) -> isize =
        pread(fd, buffer, length.min(size), offset);
    fn preadv64(fd: c_int, parts: *const iovec, count: c_int, offset: off_t) -> isize =
        preadv(fd, parts, count, offset);
    fn pwritev64(fd: c_int, parts: *const iovec, count: c_int, offset: off_t) -> isize =
        pwritev(fd, parts, count, offset);
    fn preadv64v2(fd: c_int, parts: *const iovec, count: c_int, offset: off_t, flags: c_int) -> isize =
        preadv2(fd, parts, count, offset, flags);
    fn pwritev64v2(fd: c_int, parts: *const iovec, count: c_int, offset: off_t, flags: c_int) -> isize =
        pwritev2(fd, parts, count, offset, flags);
    fn lseek64(fd: c_int, offset: off_t, whence: c_int) -> off_t = lseek(fd, offset, whence);
    fn truncate64(path: CPath, size: off_t) -> c_int = truncate(path, size);
    fn ftruncate64(fd: c_int, size: off_t) -> c_int = ftruncate(fd, size);
    fn lockf64(fd: c_int, command: c_int, length: off_t) -> c_int = lockf(fd, command, length);
    fn fallocate64(fd: c_int, mode: c_int, offset: off_t, length: off_t) -> c_int =
        fallocate(fd, mode, offset, length);
    fn posix_fallocate64(fd: c_int, offset: off_t, length: off_t) -> c_int =
        posix_fallocate(fd, offset, length);
    fn posix_fadvise64(fd: c_int, offset: off_t, length: off_t, advice: c_int) -> c_int =
        posix_fadvise(fd, offset, length, advice);
}

/// `status` with the `RWF_*` flags of one write.
fn with_flags(status: Status, flags: c_int) -> Status {
    let when = |wanted, flag| if flags & wanted != 0 { flag } else { 0 };
    let sync = when(libc::RWF_DSYNC | libc::RWF_SYNC, libc::O_DSYNC);
    Status(status.0 | sync | when(libc::RWF_APPEND, libc::O_APPEND))
}

fn allocate(fd: c_int, mode: c_int, offset: off_t, length: off_t) -> Result<()> {
    let extend = mode & libc::FALLOC_FL_KEEP_SIZE == 0;
    let how = match mode & !libc::FALLOC_FL_KEEP_SIZE {
        0 => Allocation { clear: false, reserve: true, extend },
        libc::FALLOC_FL_ZERO_RANGE => Allocation { clear: true, reserve: true, extend },
        libc::FALLOC_FL_PUNCH_HOLE if !extend => Allocation { clear: true, reserve: false, extend },
        _ => return Err(Errno(libc::EOPNOTSUPP)),
    };
    on_file(fd, ENODEV, |file, _| match (unsigned(offset)?, unsigned(length)?) {
        (_, 0) => Err(Errno::INVAL),
        (start, length) => file.allocate(start..start + length, how),
    })
}

/// A descriptor, and the offset to use and advance instead of its own.
type End<'a> = (c_int, Option<&'a mut off_t>);

fn copy((from, from_offset): End<'_>, (to, to_offset): End<'_>, length: usize) -> Result<usize> {
    on_file(from, EINVAL, |source, _| {
        on_file(to, EINVAL, |target, status| {
            if status.append() || !target.is_writable() {
                return Err(Errno::BADF);
            }
            let position = || source.seek(0, libc::SEEK_CUR);
            let start = from_offset.as_deref().copied().map_or_else(position, unsigned)?;
            let target_start = to_offset.as_deref().copied().map(unsigned).transpose()?;
            let left = source.node().metadata()?.size.saturating_sub(start);
            let mut buffer = vec![0; left.min(length.min(COPY_BYTES) as u64) as usize];
            let read = source.submit_read(&mut [IoSliceMut::new(&mut buffer)], Some(start))?;
            let copied = target.write_at(&[IoSlice::new(&buffer[..read])], target_start, status)?;
            match from_offset {
                Some(offset) => *offset += copied as off_t,
                None => drop(source.seek(copied as off_t, libc::SEEK_CUR)?),
            }
            if let Some(offset) = to_offset {
                *offset += copied as off_t;
            }
            Ok(copied)
        })
    })
}
