//! The calls that work on any kind of descriptor.

mod output;
mod poll;
pub(crate) mod slices;

use std::ffi::{c_int, c_uint, c_ulong, c_void};

use libc::{iovec, off_t, size_t, ssize_t};
use sim_os::fd::{self, Errno, Result, is_simulated};

use crate::real::{answer, door, refuse, unsupported};
use crate::signal::{copies_signal_socket, open_doorbell};

door! {
    fn read(fd: c_int, buffer: *mut c_void, length: size_t) -> ssize_t where (is_simulated(fd)) {
        // SAFETY: the caller gives a buffer of that length.
        let buffer = unsafe { slices::one_mut(buffer, length) };
        answer_count(buffer.and_then(|buffer| fd::get(fd)?.read(&mut [buffer])))
    }

    fn __read_chk(fd: c_int, buffer: *mut c_void, length: size_t, room: size_t) -> ssize_t
    where (is_simulated(fd) && length <= room) {
        // SAFETY: the contract is that of `read`.
        unsafe { read(fd, buffer, length) }
    }

    fn write(fd: c_int, buffer: *const c_void, length: size_t) -> ssize_t
    where (is_simulated(fd) || output::is_traced(fd)) {
        if !is_simulated(fd) {
            let buffers = [(buffer, length)].into_iter();
            // SAFETY: the contract is the caller's, and the buffer is the one written.
            return unsafe { output::mark(fd, buffers, write::real(fd, buffer, length)) };
        }
        // SAFETY: the caller gives a buffer of that length.
        let buffer = unsafe { slices::one(buffer, length) };
        answer_count(buffer.and_then(|buffer| fd::get(fd)?.write(&[buffer])))
    }

    fn readv(fd: c_int, vectors: *const iovec, count: c_int) -> ssize_t where (is_simulated(fd)) {
        // SAFETY: the caller gives that many vectors, each with a buffer.
        let buffers = unsafe { slices::many_mut(vectors, count as usize) };
        answer_count(buffers.and_then(|mut buffers| fd::get(fd)?.read(&mut buffers)))
    }

    fn writev(fd: c_int, vectors: *const iovec, count: c_int) -> ssize_t
    where (is_simulated(fd) || output::is_traced(fd)) {
        if !is_simulated(fd) {
            // SAFETY: the contract is the caller's, and the buffers are those written.
            return unsafe {
                let buffers = (0..count as usize).map(|index| *vectors.add(index));
                let buffers = buffers.map(|vector| (vector.iov_base.cast_const(), vector.iov_len));
                output::mark(fd, buffers, writev::real(fd, vectors, count))
            };
        }
        // SAFETY: the caller gives that many vectors, each with a buffer.
        let buffers = unsafe { slices::many(vectors, count as usize) };
        answer_count(buffers.and_then(|buffers| fd::get(fd)?.write(&buffers)))
    }

    fn close(fd: c_int) -> c_int where (is_simulated(fd)) {
        answer(fd::close(fd).map(|()| 0))
    }

    fn dup(fd: c_int) -> c_int where (is_simulated(fd)) {
        answer(fd::duplicate(fd, false))
    }

    fn dup2(fd: c_int, target: c_int) -> c_int where (is_simulated(fd) || is_simulated(target)) {
        duplicate_onto(fd, target, false)
    }

    fn dup3(fd: c_int, target: c_int, flags: c_int) -> c_int
    where (is_simulated(fd) || is_simulated(target)) {
        if fd == target || flags & !libc::O_CLOEXEC != 0 {
            return refuse(Errno::INVAL);
        }
        duplicate_onto(fd, target, flags != 0)
    }

    fn fcntl(fd: c_int, command: c_int, argument: usize) -> c_int
    where (is_simulated(fd) || copies_signal_socket(fd, command)) {
        // SAFETY: the caller gives the argument that the command takes.
        answer(unsafe { control(fd, command, argument) })
    }

    fn fcntl64(fd: c_int, command: c_int, argument: usize) -> c_int
    where (is_simulated(fd) || copies_signal_socket(fd, command)) {
        // SAFETY: the caller gives the argument that the command takes.
        answer(unsafe { control(fd, command, argument) })
    }

    fn ioctl(fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int where (is_simulated(fd)) {
        // SAFETY: the caller gives the argument that the request takes.
        answer(unsafe { device_control(fd, request, argument) })
    }

    fn sendfile(to: c_int, from: c_int, offset: *mut off_t, count: size_t) -> ssize_t
    where (is_simulated(to) || is_simulated(from)) {
        // SAFETY: the caller gives an offset or null.
        send_from_file(to, from, unsafe { offset.as_mut() }, count)
    }

    fn sendfile64(to: c_int, from: c_int, offset: *mut off_t, count: size_t) -> ssize_t
    where (is_simulated(to) || is_simulated(from)) {
        // SAFETY: the caller gives an offset or null.
        send_from_file(to, from, unsafe { offset.as_mut() }, count)
    }

    /// Linux gives this answer for files that cannot be spliced, and callers then copy.
    fn splice(
        from: c_int,
        _from_offset: *mut off_t,
        to: c_int,
        _to_offset: *mut off_t,
        _count: size_t,
        _flags: c_uint,
    ) -> ssize_t where (is_simulated(to) || is_simulated(from)) {
        refuse(Errno::INVAL)
    }
}

pub(crate) fn answer_count(count: Result<usize>) -> ssize_t {
    answer(count.map(usize::cast_signed))
}

fn duplicate_onto(fd: c_int, target: c_int, close_on_exec: bool) -> c_int {
    if fd < 0 || target < 0 {
        refuse(Errno::BADF)
    } else if is_simulated(fd) && is_simulated(target) {
        answer(fd::duplicate_onto(fd, target, close_on_exec))
    } else {
        unsupported("dup2 between a simulated descriptor and a real one")
    }
}

/// # Safety
///
/// `argument` must be what `fcntl(2)` requires for `command`.
unsafe fn control(fd: c_int, command: c_int, argument: usize) -> Result<c_int> {
    let number = argument as c_int;
    match command {
        _ if !is_simulated(fd) => Ok(open_doorbell()),
        libc::F_DUPFD | libc::F_DUPFD_CLOEXEC if number < 0 => Err(Errno::INVAL),
        libc::F_DUPFD => fd::duplicate(fd, false),
        libc::F_DUPFD_CLOEXEC => fd::duplicate(fd, true),
        libc::F_GETFD => fd::close_on_exec(fd).map(c_int::from),
        libc::F_SETFD => fd::set_close_on_exec(fd, number & libc::FD_CLOEXEC != 0).map(|()| 0),
        libc::F_GETFL => Ok(fd::get(fd)?.status().0),
        libc::F_SETFL => fd::get(fd).map(|file| file.set_status(number)).map(|()| 0),
        _ => {
            let file = fd::get(fd)?;
            file.enter()?;
            // SAFETY: as the caller promises.
            unsafe { file.description().fcntl(command, argument) }
        }
    }
}

/// # Safety
///
/// `argument` must be what `ioctl(2)` requires for `request`.
unsafe fn device_control(fd: c_int, request: c_ulong, argument: *mut c_void) -> Result<c_int> {
    let file = fd::get(fd)?;
    // SAFETY: both requests that use this take a pointer to an `int`.
    let number = || unsafe { argument.cast::<c_int>().as_mut() }.ok_or(Errno(libc::EFAULT));
    match request {
        libc::FIONBIO => {
            let flag = if *number()? != 0 { libc::O_NONBLOCK } else { 0 };
            file.set_status(file.status().0 & !libc::O_NONBLOCK | flag);
        }
        libc::FIOCLEX | libc::FIONCLEX => fd::set_close_on_exec(fd, request == libc::FIOCLEX)?,
        libc::FIONREAD => {
            file.enter()?;
            *number()? = file.description().bytes_to_read()?.try_into().unwrap_or(c_int::MAX);
        }
        _ => {
            file.enter()?;
            // SAFETY: as the caller promises.
            return unsafe { file.description().ioctl(request, argument) };
        }
    }
    Ok(0)
}

/// Either descriptor may be real, so this goes back through the doors.
fn send_from_file(to: c_int, from: c_int, offset: Option<&mut off_t>, count: usize) -> ssize_t {
    const MOST_AT_ONCE: usize = 1 << 20;
    // SAFETY: `lseek` takes no pointer.
    let seek = |by: off_t| unsafe { libc::lseek(from, by, libc::SEEK_CUR) };
    let start = offset.as_deref().copied().unwrap_or_else(|| seek(0));
    if start < 0 {
        return refuse(Errno::INVAL);
    }
    let mut buffer = vec![0u8; count.min(MOST_AT_ONCE)];
    // SAFETY: each call stays within `buffer`.
    let sent = match unsafe { libc::pread(from, buffer.as_mut_ptr().cast(), buffer.len(), start) } {
        // SAFETY: as above.
        filled @ 1.. => unsafe { write(to, buffer.as_ptr().cast(), filled.cast_unsigned()) },
        nothing => nothing,
    };
    match offset {
        _ if sent <= 0 => {}
        Some(offset) => *offset += sent as off_t,
        None => _ = seek(sent as off_t),
    }
    sent
}
