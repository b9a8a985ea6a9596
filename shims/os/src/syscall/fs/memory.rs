//! Files in our own address space. Whoever traces a program keeps its [`fs::Mappings`].

use std::ops::Range;
use std::os::fd::RawFd;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use libc::{c_int, off_t};
use sim_image::Single;

use crate::errno::Errno;
use crate::fs::{self, Mapping, PAGE_BYTES};
use crate::syscall::caller::{Caller, Outcome, Stop, only, real};
use crate::with_files;

/// Allocators map memory while they hold their locks, so until a file has been mapped those calls
/// touch nothing. It is only ever set, and changes no result.
static ANY_MAPPED: Single<AtomicBool> = Single::new(AtomicBool::new(false));

pub fn mmap(
    c: Caller<'_>,
    at: usize,
    length: usize,
    access: c_int,
    flags: c_int,
    fd: RawFd,
    offset: off_t,
) -> Outcome {
    let map = |fd| {
        // SAFETY: the caller's own call, on a file with the same bytes.
        real(|| unsafe { libc::mmap(at as _, length, access, flags, fd, offset) as isize })
    };
    if flags & libc::MAP_ANONYMOUS != 0 || !c.serves(fd) {
        let replaced = of_files(c, at, if flags & libc::MAP_FIXED == 0 { 0 } else { length })?;
        return Ok(map(fd).inspect(|_| with_files(|files| files.mappings.remove(replaced)))?);
    }
    if !c.is_linked {
        return Err(Errno(libc::ENODEV).into());
    }
    let start = offset.try_into().map_err(|_| Errno::INVAL)?;
    let mapping = Mapping::new(&*c.file(fd)?, start, length, access, flags)?;
    let address = map(mapping.real_fd())?;
    ANY_MAPPED.store(true, Relaxed);
    with_files(|files| files.mappings.insert(address, mapping));
    Ok(address)
}

pub fn munmap(c: Caller<'_>, at: usize, length: usize) -> Outcome<()> {
    let range = of_files(c, at, length)?;
    // SAFETY: the caller's own call.
    real(|| unsafe { libc::munmap(at as _, length) })?;
    with_files(|files| files.mappings.remove(range));
    Ok(())
}

pub fn mremap(
    c: Caller<'_>,
    at: usize,
    length: usize,
    new_length: usize,
    flags: c_int,
    to: usize,
) -> Outcome {
    let replaced = if flags & libc::MREMAP_FIXED == 0 { 0 } else { new_length };
    of_files(c, at, length.max(1)).or_else(|_| of_files(c, to, replaced))?;
    // SAFETY: the caller's own call.
    let moved = real(|| unsafe { libc::mremap(at as _, length, new_length, flags, to) as isize })?;
    let vacated = if flags & libc::MREMAP_DONTUNMAP == 0 { length } else { 0 };
    with_files(|files| files.mappings.remap(at..at + vacated, moved..moved + new_length));
    Ok(moved)
}

pub fn mprotect(c: Caller<'_>, at: usize, length: usize, access: c_int) -> Outcome<()> {
    let range = of_files(c, at, length)?;
    with_files(|files| {
        if access & libc::PROT_WRITE != 0 && !files.mappings.may_write(range.clone()) {
            return Err(Errno(libc::EACCES).into());
        }
        // SAFETY: the caller's own call.
        real(|| unsafe { libc::mprotect(at as _, length, access) })?;
        files.mappings.protect(range, access);
        Ok(())
    })
}

pub fn msync(c: Caller<'_>, at: usize, length: usize, flags: c_int) -> Outcome<()> {
    sim_kernel::cpu::catch_up();
    let range = of_files(c, at, length)?;
    // SAFETY: the caller's own call, which checks the arguments.
    real(|| unsafe { libc::msync(at as _, length, flags) })?;
    Ok(with_files(|files| files.mappings.excerpt(range)).sync(flags)?)
}

/// A linked caller gets a real one, whose pages are nobody else's business.
pub fn memfd_create(c: Caller<'_>, flags: c_int) -> Outcome<RawFd> {
    if c.is_linked {
        return Err(Stop::PASS);
    }
    let flags =
        only(flags, (libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING | libc::MFD_EXEC) as c_int)?;
    Ok(fs::memfd(if flags & libc::MFD_CLOEXEC as c_int != 0 { libc::O_CLOEXEC } else { 0 })?)
}

/// The range, unless no file of the simulation is mapped there.
fn of_files(c: Caller<'_>, at: usize, length: usize) -> Outcome<Range<usize>> {
    let range = at..at.saturating_add(length);
    let may_be = c.is_linked
        && length > 0
        && at.is_multiple_of(PAGE_BYTES as usize)
        && ANY_MAPPED.load(Relaxed);
    if may_be && with_files(|it| it.mappings.touches(range.clone())) {
        Ok(range)
    } else {
        Err(Stop::PASS)
    }
}
