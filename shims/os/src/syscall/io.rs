//! The calls that work on any kind of descriptor.

use std::io::IoSlice;
use std::os::fd::{AsRawFd, RawFd};

use libc::{c_int, off_t};
use sim_kernel::host;
use sim_kernel::trace::{self, Mark};

use super::caller::{Caller, Outcome, Stop, Word, only, real, unsupported};
use super::fs::with_file;
use super::{sigio, signal};
use crate::errno::{Errno, Result};
use crate::fd::{self, OpenFile, Status};
use crate::fs::File;
use crate::ipc::PipeEnd;
use crate::memory::{Ptr, Span};
use crate::net::Socket;

pub fn read(c: Caller<'_>, fd: RawFd, buffer: Ptr<u8>, length: usize) -> Outcome {
    read_spans(c, &*c.file(fd)?, &[buffer.span(length)])
}

pub fn readv(c: Caller<'_>, fd: RawFd, spans: Ptr<Span>, count: usize) -> Outcome {
    read_spans(c, &*c.file(fd)?, &c.spans(spans, count)?)
}

#[inline]
fn read_spans(c: Caller<'_>, file: &OpenFile, spans: &[Span]) -> Outcome {
    check_alignment(file, spans, file.status() - Status::APPEND)?;
    c.fill(spans, |sink| file.read(sink))
}

#[inline]
fn check_alignment(open: &OpenFile, spans: &[Span], status: Status) -> Result<()> {
    let file = (status.bits() & libc::O_DIRECT != 0).then(|| open.downcast::<File>()).flatten();
    file.map_or(Ok(()), |file| file.check_alignment(spans, None, status))
}

pub fn write(c: Caller<'_>, fd: RawFd, buffer: Ptr<u8>, length: usize) -> Outcome {
    write_spans(c, fd, || Ok([buffer.span(length)]))
}

pub fn writev(c: Caller<'_>, fd: RawFd, spans: Ptr<Span>, count: usize) -> Outcome {
    write_spans(c, fd, || c.spans(spans, count))
}

fn write_spans<S>(c: Caller<'_>, fd: RawFd, spans: impl FnOnce() -> Result<S>) -> Outcome
where
    S: AsRef<[Span]>,
{
    if c.is_linked && matches!(fd, libc::STDOUT_FILENO | libc::STDERR_FILENO) && trace::is_on() {
        return c.drain(spans()?.as_ref(), |slices| print(fd, slices));
    }
    let (file, spans) = (c.file(fd)?, spans()?);
    check_alignment(&file, spans.as_ref(), file.status())?;
    c.drain(spans.as_ref(), |slices| file.write(slices))
}

/// Writes to a real standard stream, and copies what it took to the timeline.
fn print(fd: RawFd, slices: &[IoSlice<'_>]) -> Result<usize> {
    // SAFETY: an `IoSlice` is an `iovec`.
    let written = real(|| unsafe { libc::writev(fd, slices.as_ptr().cast(), slices.len() as _) })?;
    let (mut left, is_error) = (written, fd == libc::STDERR_FILENO);
    for slice in slices.iter().filter(|_| written > 0) {
        let bytes = &slice[..slice.len().min(left)];
        trace::mark(&Mark::Output { host: host::current(), is_error, bytes });
        left -= bytes.len();
    }
    Ok(written)
}

pub fn close(c: Caller<'_>, fd: RawFd) -> Outcome<()> {
    Ok(fd::close(c.served(fd)?)?)
}

pub fn close_range(c: Caller<'_>, first: u32, last: u32, flags: c_int) -> Outcome<()> {
    const UNSHARE: c_int = 2;
    const ON_EXEC: c_int = 4;
    let flags =
        only(flags, UNSHARE | ON_EXEC).ok().filter(|_| first <= last).ok_or(Errno::INVAL)?;
    let [first, last] = [first, last].map(|fd| fd.try_into().unwrap_or(RawFd::MAX));
    // The real descriptors of a linked process are not its own.
    for fd in crate::with_descriptors(|table| table.open_in(crate::owner_pid(), first..=last)) {
        if flags & ON_EXEC == 0 { close(c, fd)? } else { fd::set_close_on_exec(fd, true)? }
    }
    Ok(())
}

pub fn dup(c: Caller<'_>, fd: RawFd) -> Outcome<RawFd> {
    Ok(fd::duplicate(c.served(fd)?, 0, false)?)
}

#[cfg(target_arch = "x86_64")]
pub fn dup2(c: Caller<'_>, fd: RawFd, target: RawFd) -> Outcome<RawFd> {
    if fd == target { c.file(fd).map(|_| fd) } else { dup3(c, fd, target, 0) }
}

pub fn dup3(c: Caller<'_>, fd: RawFd, target: RawFd, flags: c_int) -> Outcome<RawFd> {
    c.served(fd).or(c.served(target))?;
    Ok(match only(flags, libc::O_CLOEXEC)? {
        _ if fd == target => Err(Errno::INVAL),
        _ if fd < 0 || target < 0 => Err(Errno::BADF),
        flags if c.serves(fd) && (c.serves(target) || !c.is_linked) => {
            fd::duplicate_onto(fd, target, flags != 0)
        }
        flags => {
            match fd::get(fd).ok().and_then(|open| open.description().real_copy(open.status())) {
                // SAFETY: it takes no pointers.
                Some(copy) => real(move || unsafe { libc::dup3(copy.as_raw_fd(), target, flags) })
                    .map(|_| target),
                None => Err(unsupported("dup2 between a simulated descriptor and a real one")),
            }
        }
    }?)
}

pub fn fcntl(c: Caller<'_>, fd: RawFd, command: c_int, argument: Word) -> Outcome<c_int> {
    /// `F_GETOWN_EX`, by which glibc asks.
    const GET_OWNER: c_int = 16;
    if c.is_linked && signal::copies_signal_socket(fd, command) {
        return Ok(signal::open_doorbell()?);
    }
    let (file, number) = (c.file(fd)?, c_int::from(argument));
    Ok(match command {
        libc::F_DUPFD | libc::F_DUPFD_CLOEXEC => match number {
            0.. if c.is_linked => fd::duplicate(fd, 0, command != libc::F_DUPFD),
            0..fd::FIRST => fd::duplicate(fd, number, command != libc::F_DUPFD),
            _ => Err(Errno::INVAL),
        }?,
        libc::F_GETFD => fd::close_on_exec(fd)?.into(),
        libc::F_SETFD => fd::set_close_on_exec(fd, number & libc::FD_CLOEXEC != 0).map(|()| 0)?,
        libc::F_GETFL => file.status().bits(),
        libc::F_SETFL => {
            file.set_status(Status::from_bits_retain(number));
            sigio::update(&file);
            0
        }
        libc::F_SETOWN => {
            file.owner.set(number);
            sigio::update(&file);
            0
        }
        libc::F_GETOWN => file.owner.get(),
        GET_OWNER => {
            let (id, is_group) = (file.owner.get().wrapping_abs(), file.owner.get() < 0);
            c.write(argument.into(), &[1 + c_int::from(is_group), id]).map(|()| 0)?
        }
        libc::F_GETPIPE_SZ | libc::F_SETPIPE_SZ => {
            file.enter()?;
            let wanted = (command == libc::F_SETPIPE_SZ).then_some(number as u32 as usize);
            file.downcast::<PipeEnd>().ok_or(Errno::BADF)?.capacity(wanted)? as c_int
        }
        libc::F_GETLK | libc::F_SETLK | libc::F_SETLKW | libc::F_OFD_GETLK..=libc::F_OFD_SETLKW => {
            file.enter()?;
            lock_bytes(c, file.downcast().ok_or(Errno::INVAL)?, command, argument.into())?;
            0
        }
        _ => return Err(Errno::INVAL.into()),
    })
}

fn lock_bytes(c: Caller<'_>, file: &File, command: c_int, at: Ptr<libc::flock>) -> Outcome<()> {
    let mut lock = c.read(at)?;
    file.lock_bytes(command, &mut lock)?;
    if matches!(command, libc::F_GETLK | libc::F_OFD_GETLK) {
        c.write(at.field(0), &[lock.l_type, lock.l_whence])?;
        c.write(at.field(std::mem::offset_of!(libc::flock, l_start)), &[lock.l_start, lock.l_len])?;
        c.write(at.field(std::mem::offset_of!(libc::flock, l_pid)), &lock.l_pid)?;
    }
    Ok(())
}

pub fn ioctl(c: Caller<'_>, fd: RawFd, request: u32, number: Ptr<c_int>) -> Outcome<()> {
    let file = c.file(fd)?;
    let count = match request.into() {
        request @ (libc::FIONBIO | libc::FIOASYNC) => {
            let flag = if request == libc::FIONBIO { Status::NONBLOCK } else { Status::ASYNC };
            let mut status = file.status();
            status.set(flag, c.read(number)? != 0);
            file.set_status(status);
            sigio::update(&file);
            return Ok(());
        }
        libc::FIOCLEX => return Ok(fd::set_close_on_exec(fd, true)?),
        libc::FIONCLEX => return Ok(fd::set_close_on_exec(fd, false)?),
        libc::FIONREAD => file.enter().and_then(|_| file.description().bytes_to_read())?,
        request => match file.enter().map(|_| file.downcast::<Socket>())? {
            Some(socket) if request == libc::TIOCOUTQ => socket.bytes_unsent()?,
            Some(_) => return super::net::device::ioctl(c, request, number.field(0)),
            None => return Err(Errno(libc::ENOTTY).into()),
        },
    };
    c.write(number, &count.try_into().unwrap_or(c_int::MAX))
}

/// Linux gives this answer for files that cannot be spliced, and callers then copy.
pub fn splice(c: Caller<'_>, from: RawFd, to: RawFd) -> Outcome {
    c.served(from).or(c.served(to)).and(Err(Errno::INVAL.into()))
}

/// For a linked caller, either descriptor may be real.
pub fn sendfile(c: Caller<'_>, to: RawFd, from: RawFd, at: Ptr<off_t>, count: usize) -> Outcome {
    const MOST_AT_ONCE: usize = 1 << 20;
    match (c.serves(from), c.serves(to)) {
        (false, false) => return Err(Stop::PASS),
        (true, false) | (false, true) if !c.is_linked => return Err(Errno::INVAL.into()),
        _ => {}
    }
    let seek = |by| match c.serves(from) {
        true => with_file(from, libc::EINVAL, |file, _| file.seek(by, libc::SEEK_CUR)),
        // SAFETY: it takes no pointer.
        false => real(|| unsafe { libc::lseek(from, by, libc::SEEK_CUR) }).map(|at| at as u64),
    };
    let given = c.read_optional(at)?;
    let start = given.map_or_else(|| seek(0).ok(), |at| at.try_into().ok()).ok_or(Errno::INVAL)?;
    let buffer = &mut *vec![0; count.min(MOST_AT_ONCE)];
    let filled = match c.serves(from) {
        true => {
            with_file(from, libc::ESPIPE, |file, _| file.read_at(&mut buffer.into(), Some(start)))
        }
        // SAFETY: it stays within the buffer.
        false => real(|| unsafe {
            libc::pread(from, buffer.as_mut_ptr().cast(), buffer.len(), start as off_t)
        }),
    }?;
    let sent = match c.serves(to) {
        _ if filled == 0 => return Ok(0),
        true => fd::get(to)?.write(&[IoSlice::new(&buffer[..filled])]),
        // SAFETY: it stays within the buffer.
        false => real(|| unsafe { libc::write(to, buffer.as_ptr().cast(), filled) }),
    }?;
    match given {
        Some(offset) => c.write(at, &(offset + sent as off_t))?,
        None => _ = seek(sent as off_t),
    }
    Ok(sent)
}
