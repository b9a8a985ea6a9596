//! Sending and receiving.

use std::io::IoSlice;
use std::mem::offset_of;
use std::os::fd::RawFd;

use libc::{c_int, mmsghdr, msghdr, socklen_t, timespec};
use sim_kernel::clock;

use super::{act_on, address, ancillary};
use crate::clock::from_timespec;
use crate::errno::{Errno, Result};
use crate::fd::Status;
use crate::memory::{Ptr, Sink};
use crate::net::{Address, Family, Flags, Kind, Outgoing, Received, Socket};
use crate::syscall::caller::{Caller, Outcome, unsupported};

pub fn sendto(
    c: Caller<'_>,
    fd: RawFd,
    buffer: Ptr<u8>,
    length: usize,
    flags: c_int,
    to: Ptr<u8>,
    to_length: socklen_t,
) -> Outcome {
    act_on(c, fd, |socket, status| {
        let message = Outgoing { to: destination(c, to, to_length)?, ..Outgoing::default() };
        c.drain(&[buffer.span(length)], |slices| send_with(socket, slices, message, status, flags))
    })
}

pub fn sendmsg(c: Caller<'_>, fd: RawFd, header: Ptr<msghdr>, flags: c_int) -> Outcome {
    act_on(c, fd, |socket, status| {
        let header = c.read(header)?;
        let spans = c.spans(header.msg_iov.into(), header.msg_iovlen)?;
        let to = destination(c, header.msg_name.into(), header.msg_namelen)?;
        let control = c.bytes(Ptr::<u8>::from(header.msg_control).span(header.msg_controllen))?;
        let message = Outgoing { to, ..ancillary::read(&control)? };
        c.drain(&spans, |slices| send_with(socket, slices, message, status, flags))
    })
}

pub fn sendmmsg(
    c: Caller<'_>,
    fd: RawFd,
    first: Ptr<mmsghdr>,
    count: u32,
    flags: c_int,
) -> Outcome {
    each_message(c, first, count, |header, _| sendmsg(c, fd, header, flags))
}

pub fn recvfrom(
    c: Caller<'_>,
    fd: RawFd,
    buffer: Ptr<u8>,
    length: usize,
    flags: c_int,
    from: Ptr<u8>,
    from_length: Ptr<socklen_t>,
) -> Outcome {
    let received = act_on(c, fd, |socket, status| {
        c.fill(&[buffer.span(length)], |sink| receive_with(socket, sink, status, flags))
    })?;
    address::write(c, received.from.as_ref(), from, from_length)?;
    Ok(reported_size(&received, flags))
}

pub fn recvmsg(c: Caller<'_>, fd: RawFd, header: Ptr<msghdr>, flags: c_int) -> Outcome {
    act_on(c, fd, |socket, status| receive_message(c, socket, header, status, flags))
}

/// Linux looks at the timeout only after a datagram, so it may wait for ever.
pub fn recvmmsg(
    c: Caller<'_>,
    fd: RawFd,
    first: Ptr<mmsghdr>,
    count: u32,
    flags: c_int,
    timeout: Ptr<timespec>,
) -> Outcome {
    c.served(fd)?;
    let waits_for_one = flags & libc::MSG_WAITFORONE != 0;
    let deadline = c.read_optional(timeout)?.map(from_timespec).transpose()?.map(clock::after);
    let is_late = || deadline.is_some_and(|deadline| deadline <= clock::now());
    each_message(c, first, count, |header, index| {
        act_on(c, fd, |socket, status| {
            if index > 0 && (socket.has_error() || is_late()) {
                return Err(Errno::AGAIN.into());
            }
            let hurry = if index > 0 && waits_for_one { libc::MSG_DONTWAIT } else { 0 };
            receive_message(c, socket, header, status, flags | hurry)
        })
    })
}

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
    mut message: Outgoing,
    status: Status,
    flags: c_int,
) -> Result<usize> {
    if flags & libc::MSG_OOB != 0 {
        unsupported("send with MSG_OOB");
        return Err(Errno(libc::EOPNOTSUPP));
    }
    if flags & libc::MSG_FASTOPEN != 0 {
        return Err(Errno(libc::EOPNOTSUPP));
    }
    message.expects_more = flags & libc::MSG_MORE != 0;
    if message.expects_more && socket.kind() == Kind::Datagram && socket.family() != Family::Unix {
        return Err(unsupported("a datagram sent in parts, with MSG_MORE"));
    }
    socket.send(buffers, &message, read_flags(status, flags))
}

fn receive_with(
    socket: &Socket,
    sink: &mut Sink<'_, '_>,
    status: Status,
    flags: c_int,
) -> Result<Received> {
    // There is never urgent data.
    if flags & libc::MSG_OOB != 0 {
        return Err(Errno::INVAL);
    }
    if flags & libc::MSG_ERRQUEUE != 0 {
        return socket.receive_error(sink);
    }
    if flags & libc::MSG_TRUNC != 0
        && socket.kind() == Kind::Stream
        && socket.family() != Family::Unix
    {
        let discarded = &mut *vec![0; sink.room().min(1 << 20)];
        return socket.receive(&mut discarded.into(), read_flags(status, flags));
    }
    socket.receive(sink, read_flags(status, flags))
}

fn reported_size(received: &Received, flags: c_int) -> usize {
    if flags & libc::MSG_TRUNC != 0 { received.size } else { received.copied }
}

fn destination(c: Caller<'_>, name: Ptr<u8>, length: socklen_t) -> Result<Option<Address>> {
    name.non_null().filter(|_| length > 0).map(|name| address::read(c, name, length)).transpose()
}

fn receive_message(
    c: Caller<'_>,
    socket: &Socket,
    at: Ptr<msghdr>,
    status: Status,
    flags: c_int,
) -> Outcome {
    let header = c.read(at)?;
    let spans = c.spans(header.msg_iov.into(), header.msg_iovlen)?;
    let received = c.fill(&spans, |sink| receive_with(socket, sink, status, flags))?;
    let name_length = at.field(offset_of!(msghdr, msg_namelen));
    address::write(c, received.from.as_ref(), header.msg_name.into(), name_length)?;
    let room = if header.msg_control.is_null() { 0 } else { header.msg_controllen };
    let written = ancillary::write(socket, &received, room, flags);
    c.write_bytes(header.msg_control.into(), &written.bytes)?;
    c.write(at.field(offset_of!(msghdr, msg_controllen)), &written.bytes.len())?;
    let cut = if received.size > received.copied { libc::MSG_TRUNC } else { 0 }
        | if written.is_truncated { libc::MSG_CTRUNC } else { 0 };
    c.write(at.field(offset_of!(msghdr, msg_flags)), &(cut | flags & libc::MSG_ERRQUEUE))?;
    Ok(reported_size(&received, flags))
}

/// Stops at the first error, which is reported only if no message went through.
fn each_message(
    c: Caller<'_>,
    first: Ptr<mmsghdr>,
    count: u32,
    transfer: impl Fn(Ptr<msghdr>, usize) -> Outcome,
) -> Outcome {
    let count = count.min(libc::UIO_MAXIOV as u32) as usize;
    for (index, message) in (0..count).map(|index| (index, first.item(index))) {
        match transfer(message.field(0), index) {
            Ok(size) => c.write(message.field(offset_of!(mmsghdr, msg_len)), &(size as u32))?,
            Err(stop) if index == 0 => return Err(stop),
            Err(_) => return Ok(index),
        }
    }
    Ok(count)
}
