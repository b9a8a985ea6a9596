//! The socket API.

pub(super) mod address;
mod ancillary;
pub(super) mod device;
pub(super) mod options;
pub(super) mod transfer;

use std::net::Shutdown;
use std::os::fd::RawFd;

use libc::{c_int, socklen_t};

use super::caller::{Caller, Outcome, Stop, only};
use crate::errno::{Errno, Result};
use crate::fd::Status;
use crate::memory::Ptr;
use crate::net::{self, Address, Family, Kind, Socket};

const CREATION_FLAGS: c_int = libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC;

pub fn socket(_: Caller<'_>, domain: c_int, kind: c_int, protocol: c_int) -> Outcome<RawFd> {
    let (family, of_kind) = classify(domain, kind, protocol)?;
    Ok(Socket::open(family, of_kind, kind & CREATION_FLAGS)?)
}

pub fn socketpair(
    c: Caller<'_>,
    domain: c_int,
    kind: c_int,
    protocol: c_int,
    out: Ptr<[RawFd; 2]>,
) -> Outcome<()> {
    let (Family::Unix, of_kind) = classify(domain, kind, protocol)? else {
        return Err(Errno(libc::EOPNOTSUPP).into());
    };
    c.write(out.non_null().ok_or(Errno::FAULT)?, &Socket::pair(of_kind, kind & CREATION_FLAGS))
}

pub fn bind(c: Caller<'_>, fd: RawFd, name: Ptr<u8>, length: socklen_t) -> Outcome<()> {
    act_on(c, fd, |socket, _| socket.bind(&address::read(c, name, length)?))
}

pub fn listen(c: Caller<'_>, fd: RawFd, backlog: c_int) -> Outcome<()> {
    act_on(c, fd, |socket, _| socket.listen(backlog))
}

pub fn connect(c: Caller<'_>, fd: RawFd, name: Ptr<u8>, length: socklen_t) -> Outcome<()> {
    act_on(c, fd, |socket, status| socket.connect(&address::read(c, name, length)?, status))
}

pub fn accept4(
    c: Caller<'_>,
    fd: RawFd,
    peer: Ptr<u8>,
    length: Ptr<socklen_t>,
    flags: c_int,
) -> Outcome<RawFd> {
    let (accepted, name) =
        act_on(c, fd, |socket, status| socket.accept(status, only(flags, CREATION_FLAGS)?))?;
    address::write(c, Some(&name), peer, length).map(|()| accepted)
}

pub fn shutdown(c: Caller<'_>, fd: RawFd, how: c_int) -> Outcome<()> {
    act_on(c, fd, |socket, _| match how {
        libc::SHUT_RD => socket.shutdown(Shutdown::Read),
        libc::SHUT_WR => socket.shutdown(Shutdown::Write),
        libc::SHUT_RDWR => socket.shutdown(Shutdown::Both),
        _ => Err(Errno::INVAL),
    })
}

pub fn getsockname(c: Caller<'_>, fd: RawFd, out: Ptr<u8>, length: Ptr<socklen_t>) -> Outcome<()> {
    report(c, &act_on(c, fd, |socket, _| socket.local_address())?, out, length)
}

pub fn getpeername(c: Caller<'_>, fd: RawFd, out: Ptr<u8>, length: Ptr<socklen_t>) -> Outcome<()> {
    report(c, &act_on(c, fd, |socket, _| socket.peer_address())?, out, length)
}

/// Calls `f` on the socket `fd`, once the world has caught up with the caller.
fn act_on<T, E>(
    c: Caller<'_>,
    fd: RawFd,
    f: impl FnOnce(&Socket, Status) -> std::result::Result<T, E>,
) -> Outcome<T>
where
    Stop: From<E>,
{
    let file = c.file(fd)?;
    let socket = file.downcast::<Socket>().ok_or(Stop::Failed(Errno(libc::ENOTSOCK)))?;
    Ok(f(socket, file.enter().map_err(Stop::Failed)?)?)
}

fn report(c: Caller<'_>, name: &Address, out: Ptr<u8>, length: Ptr<socklen_t>) -> Outcome<()> {
    out.non_null().and(length.non_null()).ok_or(Errno::FAULT)?;
    address::write(c, Some(name), out, length)
}

/// Programs probe for what exists and carry on without, so the run does not fail here. If it
/// fails later, the report says what was refused.
fn classify(domain: c_int, kind: c_int, protocol: c_int) -> Result<(Family, Kind)> {
    let refuse = |errno| {
        let kind = kind & !CREATION_FLAGS;
        net::note_unsupported(format_args!("`socket({domain}, {kind}, {protocol})`"));
        Errno(errno)
    };
    let family = match domain {
        libc::AF_INET => Family::V4,
        libc::AF_INET6 => Family::V6,
        libc::AF_UNIX => Family::Unix,
        libc::AF_NETLINK if protocol == libc::NETLINK_ROUTE => {
            return match kind & !CREATION_FLAGS {
                libc::SOCK_RAW | libc::SOCK_DGRAM => Ok((Family::Netlink, Kind::Datagram)),
                _ => Err(Errno(libc::ESOCKTNOSUPPORT)),
            };
        }
        libc::AF_NETLINK => return Err(refuse(libc::EPROTONOSUPPORT)),
        _ => return Err(refuse(libc::EAFNOSUPPORT)),
    };
    let (kind, usual_protocol) = match kind & !CREATION_FLAGS {
        libc::SOCK_STREAM => (Kind::Stream, libc::IPPROTO_TCP),
        libc::SOCK_DGRAM => (Kind::Datagram, libc::IPPROTO_UDP),
        libc::SOCK_SEQPACKET => (Kind::SeqPacket, 0),
        libc::SOCK_RAW => return Err(refuse(libc::EPERM)),
        _ => return Err(Errno::INVAL),
    };
    let usual_protocol = if family == Family::Unix { libc::PF_UNIX } else { usual_protocol };
    match protocol {
        _ if protocol == 0 || protocol == usual_protocol => Ok((family, kind)),
        // Go tries it for every listener, and many kernels lack it.
        libc::IPPROTO_MPTCP => Err(Errno(libc::EPROTONOSUPPORT)),
        _ => Err(refuse(libc::EPROTONOSUPPORT)),
    }
}
