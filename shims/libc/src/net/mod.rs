//! The socket API.

mod address;
mod ancillary;
mod interfaces;
mod names;
mod options;
mod transfer;

use std::ffi::c_int;
use std::net::Shutdown;

use libc::{sockaddr, socklen_t};
use sim_os::fd::{self, Errno, Result, Status, is_simulated};
use sim_os::net::{self, Address, Family, Kind, Socket};

use crate::real::{answer, door};

const CREATION_FLAGS: c_int = libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC;

door! {
    fn socket(domain: c_int, kind: c_int, protocol: c_int) -> c_int {
        answer(classify(domain, kind, protocol).and_then(|(family, of_kind)| {
            Socket::open(family, of_kind, kind & CREATION_FLAGS)
        }))
    }

    fn socketpair(domain: c_int, kind: c_int, protocol: c_int, out: *mut c_int) -> c_int {
        answer(classify(domain, kind, protocol).and_then(|(family, of_kind)| {
            if family != Family::Unix {
                return Err(Errno(libc::EOPNOTSUPP));
            }
            // SAFETY: the caller gives room for two descriptors.
            let out = unsafe { out.cast::<[c_int; 2]>().as_mut() }.ok_or(Errno(libc::EFAULT))?;
            *out = Socket::pair(of_kind, kind & CREATION_FLAGS);
            Ok(0)
        }))
    }

    fn bind(fd: c_int, name: *const sockaddr, length: socklen_t) -> c_int where (is_simulated(fd)) {
        // SAFETY: the caller gives an address of that length.
        done(act_on(fd, |socket, _| socket.bind(&unsafe { address::read(name, length) }?)))
    }

    fn listen(fd: c_int, backlog: c_int) -> c_int where (is_simulated(fd)) {
        done(act_on(fd, |socket, _| socket.listen(backlog)))
    }

    fn connect(fd: c_int, name: *const sockaddr, length: socklen_t) -> c_int
    where (is_simulated(fd)) {
        done(act_on(fd, |socket, status| {
            // SAFETY: the caller gives an address of that length.
            socket.connect(&unsafe { address::read(name, length) }?, status)
        }))
    }

    fn accept(fd: c_int, peer: *mut sockaddr, length: *mut socklen_t) -> c_int
    where (is_simulated(fd)) {
        // SAFETY: the contract is the same.
        unsafe { accept4(fd, peer, length, 0) }
    }

    fn accept4(fd: c_int, peer: *mut sockaddr, length: *mut socklen_t, flags: c_int) -> c_int
    where (is_simulated(fd)) {
        answer(act_on(fd, |socket, status| {
            if flags & !CREATION_FLAGS != 0 {
                return Err(Errno::INVAL);
            }
            let (accepted, name) = socket.accept(status, flags)?;
            // SAFETY: the caller gives room for an address, or null.
            unsafe { address::write(Some(&name), peer, length) };
            Ok(accepted)
        }))
    }

    fn shutdown(fd: c_int, how: c_int) -> c_int where (is_simulated(fd)) {
        done(act_on(fd, |socket, _| match how {
            libc::SHUT_RD => socket.shutdown(Shutdown::Read),
            libc::SHUT_WR => socket.shutdown(Shutdown::Write),
            libc::SHUT_RDWR => socket.shutdown(Shutdown::Both),
            _ => Err(Errno::INVAL),
        }))
    }

    fn getsockname(fd: c_int, out: *mut sockaddr, length: *mut socklen_t) -> c_int
    where (is_simulated(fd)) {
        // SAFETY: the caller gives room for an address.
        done(unsafe { report(fd, Socket::local_address, out, length) })
    }

    fn getpeername(fd: c_int, out: *mut sockaddr, length: *mut socklen_t) -> c_int
    where (is_simulated(fd)) {
        // SAFETY: the caller gives room for an address.
        done(unsafe { report(fd, Socket::peer_address, out, length) })
    }
}

/// Calls `f` on the socket `fd`, once the world has caught up with the caller.
fn act_on<T>(fd: c_int, f: impl FnOnce(&Socket, Status) -> Result<T>) -> Result<T> {
    let file = fd::get(fd)?;
    let socket = file.downcast::<Socket>().ok_or(Errno(libc::ENOTSOCK))?;
    f(socket, file.enter()?)
}

fn done(result: Result<()>) -> c_int {
    answer(result.map(|()| 0))
}

/// # Safety
///
/// `out` must be null, or have room for as many bytes as `length` says.
unsafe fn report(
    fd: c_int,
    which: fn(&Socket) -> Result<Address>,
    out: *mut sockaddr,
    length: *mut socklen_t,
) -> Result<()> {
    let name = act_on(fd, |socket, _| which(socket))?;
    if out.is_null() || length.is_null() {
        return Err(Errno(libc::EFAULT));
    }
    // SAFETY: as the caller promises.
    unsafe { address::write(Some(&name), out, length) };
    Ok(())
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
    if protocol != 0 && protocol != usual_protocol {
        return Err(refuse(libc::EPROTONOSUPPORT));
    }
    Ok((family, kind))
}
