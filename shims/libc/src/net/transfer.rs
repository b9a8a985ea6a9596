//! Sending and receiving.

use std::ffi::{c_int, c_uint, c_void};
use std::io::{IoSlice, IoSliceMut};
use std::ptr;

use libc::{mmsghdr, msghdr, size_t, sockaddr, socklen_t, ssize_t, timespec};
use sim_os::fd::{Errno, Result, Status, is_simulated};
use sim_os::net::{Address, Flags, Outgoing, Received, Socket};

use super::{act_on, address, ancillary};
use crate::fd::{answer_count, slices};
use crate::real::{answer, door, unsupported};

door! {
    fn send(fd: c_int, buffer: *const c_void, length: size_t, flags: c_int) -> ssize_t
    where (is_simulated(fd)) {
        // SAFETY: the caller gives a buffer of that length.
        unsafe { sendto(fd, buffer, length, flags, ptr::null(), 0) }
    }

    fn sendto(
        fd: c_int,
        buffer: *const c_void,
        length: size_t,
        flags: c_int,
        to: *const sockaddr,
        to_length: socklen_t,
    ) -> ssize_t where (is_simulated(fd)) {
        answer_count(act_on(fd, |socket, status| {
            // SAFETY: the caller gives a buffer, and an address or null, of those lengths.
            let (buffer, to) = unsafe { (slices::one(buffer, length)?, destination(to, to_length)?) };
            send_with(socket, &[buffer], &Outgoing { to, ..Outgoing::default() }, status, flags)
        }))
    }

    fn sendmsg(fd: c_int, message: *const msghdr, flags: c_int) -> ssize_t
    where (is_simulated(fd)) {
        answer_count(act_on(fd, |socket, status| {
            // SAFETY: the caller gives a valid message.
            unsafe { send_message(socket, message.as_ref().ok_or(FAULT)?, status, flags) }
        }))
    }

    fn sendmmsg(fd: c_int, messages: *mut mmsghdr, count: c_uint, flags: c_int) -> c_int
    where (is_simulated(fd)) {
        // SAFETY: the caller gives that many valid messages.
        answer(unsafe {
            each_message(fd, messages, count, |socket, message, status, _| {
                send_message(socket, message, status, flags)
            })
        })
    }

    fn recv(fd: c_int, buffer: *mut c_void, length: size_t, flags: c_int) -> ssize_t
    where (is_simulated(fd)) {
        // SAFETY: the caller gives a buffer of that length.
        unsafe { recvfrom(fd, buffer, length, flags, ptr::null_mut(), ptr::null_mut()) }
    }

    fn __recv_chk(fd: c_int, buffer: *mut c_void, length: size_t, room: size_t, flags: c_int) -> ssize_t
    where (is_simulated(fd) && length <= room) {
        // SAFETY: the contract is that of `recv`.
        unsafe { recv(fd, buffer, length, flags) }
    }

    fn recvfrom(
        fd: c_int,
        buffer: *mut c_void,
        length: size_t,
        flags: c_int,
        from: *mut sockaddr,
        from_length: *mut socklen_t,
    ) -> ssize_t where (is_simulated(fd)) {
        answer_count(act_on(fd, |socket, status| {
            // SAFETY: the caller gives a buffer of that length.
            let buffer = unsafe { slices::one_mut(buffer, length) }?;
            let received = receive_with(socket, &mut [buffer], status, flags)?;
            // SAFETY: the caller gives room for an address, or null.
            unsafe { address::write(received.from.as_ref(), from, from_length) };
            Ok(reported_size(&received, flags))
        }))
    }

    fn __recvfrom_chk(
        fd: c_int,
        buffer: *mut c_void,
        length: size_t,
        room: size_t,
        flags: c_int,
        from: *mut sockaddr,
        from_length: *mut socklen_t,
    ) -> ssize_t where (is_simulated(fd) && length <= room) {
        // SAFETY: the contract is that of `recvfrom`.
        unsafe { recvfrom(fd, buffer, length, flags, from, from_length) }
    }

    fn recvmsg(fd: c_int, message: *mut msghdr, flags: c_int) -> ssize_t where (is_simulated(fd)) {
        answer_count(act_on(fd, |socket, status| {
            // SAFETY: the caller gives a valid message.
            unsafe { receive_message(socket, message.as_mut().ok_or(FAULT)?, status, flags) }
        }))
    }

    /// Linux looks at the timeout only between datagrams, which take no time here.
    fn recvmmsg(
        fd: c_int,
        messages: *mut mmsghdr,
        count: c_uint,
        flags: c_int,
        timeout: *mut timespec,
    ) -> c_int where (is_simulated(fd)) {
        let waits_for_one = flags & libc::MSG_WAITFORONE != 0 || !timeout.is_null();
        // SAFETY: the caller gives that many valid messages.
        answer(unsafe {
            each_message(fd, messages, count, |socket, message, status, index| {
                if index > 0 && socket.has_error() {
                    return Err(Errno::AGAIN);
                }
                let hurry = if index > 0 && waits_for_one { libc::MSG_DONTWAIT } else { 0 };
                receive_message(socket, message, status, flags | hurry)
            })
        })
    }
}

const FAULT: Errno = Errno(libc::EFAULT);

fn read_flags(status: Status, flags: c_int) -> Flags {
    Flags {
        nonblocking: status.nonblocking() || flags & libc::MSG_DONTWAIT != 0,
        peek: flags & libc::MSG_PEEK != 0,
        wait_for_all: flags & libc::MSG_WAITALL != 0,
    }
}

fn send_with(
    socket: &Socket,
    buffers: &[IoSlice<'_>],
    message: &Outgoing,
    status: Status,
    flags: c_int,
) -> Result<usize> {
    if flags & libc::MSG_OOB != 0 {
        unsupported::<c_int>("send with MSG_OOB");
        return Err(Errno(libc::EOPNOTSUPP));
    }
    if flags & libc::MSG_FASTOPEN != 0 {
        return Err(Errno(libc::EOPNOTSUPP));
    }
    socket.send(buffers, message, read_flags(status, flags))
}

fn receive_with(
    socket: &Socket,
    buffers: &mut [IoSliceMut<'_>],
    status: Status,
    flags: c_int,
) -> Result<Received> {
    // There is never urgent data, and never anything on the error queue.
    if flags & libc::MSG_OOB != 0 {
        return Err(Errno::INVAL);
    }
    if flags & libc::MSG_ERRQUEUE != 0 {
        return Err(Errno::AGAIN);
    }
    socket.receive(buffers, read_flags(status, flags))
}

fn reported_size(received: &Received, flags: c_int) -> usize {
    if flags & libc::MSG_TRUNC != 0 { received.size } else { received.copied }
}

/// # Safety
///
/// `name` must be null, or valid for `length` bytes.
unsafe fn destination(name: *const sockaddr, length: socklen_t) -> Result<Option<Address>> {
    // SAFETY: as the caller promises.
    (!name.is_null() && length > 0).then(|| unsafe { address::read(name, length) }).transpose()
}

/// # Safety
///
/// Every pointer in `message` must be null or valid for its length.
unsafe fn send_message(
    socket: &Socket,
    message: &msghdr,
    status: Status,
    flags: c_int,
) -> Result<usize> {
    // SAFETY: as the caller promises.
    let (buffers, to, control) = unsafe {
        (
            slices::many(message.msg_iov, message.msg_iovlen)?,
            destination(message.msg_name.cast(), message.msg_namelen)?,
            slices::array(message.msg_control.cast(), message.msg_controllen)?,
        )
    };
    send_with(socket, &buffers, &Outgoing { to, ..ancillary::read(control)? }, status, flags)
}

/// # Safety
///
/// Every pointer in `message` must be null or valid for its length.
unsafe fn receive_message(
    socket: &Socket,
    message: &mut msghdr,
    status: Status,
    flags: c_int,
) -> Result<usize> {
    // SAFETY: as the caller promises.
    let mut buffers = unsafe { slices::many_mut(message.msg_iov, message.msg_iovlen) }?;
    let received = receive_with(socket, &mut buffers, status, flags)?;
    // SAFETY: as the caller promises.
    let control = unsafe {
        address::write(received.from.as_ref(), message.msg_name.cast(), &mut message.msg_namelen);
        slices::array_mut(message.msg_control.cast(), message.msg_controllen).unwrap_or_default()
    };
    let written = ancillary::write(socket, received.arrival, control);
    message.msg_controllen = written.length;
    message.msg_flags = if received.size > received.copied { libc::MSG_TRUNC } else { 0 }
        | if written.is_truncated { libc::MSG_CTRUNC } else { 0 };
    Ok(reported_size(&received, flags))
}

/// Stops at the first error, which is reported only if no message went through.
///
/// # Safety
///
/// `messages` must hold `count` messages.
unsafe fn each_message(
    fd: c_int,
    messages: *mut mmsghdr,
    count: c_uint,
    mut transfer: impl FnMut(&Socket, &mut msghdr, Status, usize) -> Result<usize>,
) -> Result<c_int> {
    let count = count.min(libc::UIO_MAXIOV as c_uint) as usize;
    // SAFETY: as the caller promises.
    let messages = unsafe { slices::array_mut(messages, count) }?;
    for (index, message) in messages.iter_mut().enumerate() {
        match act_on(fd, |socket, status| transfer(socket, &mut message.msg_hdr, status, index)) {
            Ok(size) => message.msg_len = size as c_uint,
            Err(errno) if index == 0 => return Err(errno),
            Err(_) => return Ok(index as c_int),
        }
    }
    Ok(count as c_int)
}
