//! `struct sockaddr`, read and written as bytes.

use std::ffi::{OsStr, c_int};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::ffi::OsStrExt;

use libc::{sockaddr_storage, sockaddr_un, socklen_t};
use smallvec::SmallVec;

use crate::errno::{Errno, Result};
use crate::memory::Ptr;
use crate::net::{Address, UnixName};
use crate::syscall::caller::{Caller, Outcome};

const V4_LENGTH: usize = size_of::<libc::sockaddr_in>();
const V6_LENGTH: usize = size_of::<libc::sockaddr_in6>();
/// Linux accepts a `sockaddr_in6` without its last field, the scope.
const SHORTEST_V6: usize = V6_LENGTH - 4;

pub(super) fn read(c: Caller<'_>, name: Ptr<u8>, length: socklen_t) -> Result<Address> {
    if length as usize > size_of::<sockaddr_storage>() {
        return Err(Errno::INVAL);
    }
    decode(&c.bytes(name.span(length as usize))?)
}

/// Writes as much of `address` as fits, and sets `length` to all of it. No address has length 0.
pub(super) fn write(
    c: Caller<'_>,
    address: Option<&Address>,
    out: Ptr<u8>,
    length: Ptr<socklen_t>,
) -> Outcome<()> {
    let Some(length) = out.non_null().and(length.non_null()) else { return Ok(()) };
    let bytes = address.map(encode).unwrap_or_default();
    c.write_bytes(out, &bytes[..bytes.len().min(c.read(length)? as usize)])?;
    c.write(length, &(bytes.len() as socklen_t))
}

/// The `N` bytes at `offset`, or `EINVAL` if the structure is too short.
pub(super) fn field<const N: usize>(bytes: &[u8], offset: usize) -> Result<[u8; N]> {
    bytes.get(offset..).and_then(<[u8]>::first_chunk).copied().ok_or(Errno::INVAL)
}

/// The address in a `struct sockaddr`.
pub fn decode(bytes: &[u8]) -> Result<Address> {
    let port = || field(bytes, 2).map(u16::from_be_bytes);
    match c_int::from(u16::from_ne_bytes(field(bytes, 0)?)) {
        libc::AF_UNSPEC => Ok(Address::Unspecified),
        libc::AF_INET if bytes.len() >= V4_LENGTH => {
            Ok(Address::Inet((Ipv4Addr::from(field::<4>(bytes, 4)?), port()?).into()))
        }
        libc::AF_INET6 if bytes.len() >= SHORTEST_V6 => {
            Ok(Address::Inet((Ipv6Addr::from(field::<16>(bytes, 8)?), port()?).into()))
        }
        libc::AF_UNIX if bytes.len() <= size_of::<sockaddr_un>() => {
            Ok(Address::Unix(decode_unix(&bytes[2..])))
        }
        libc::AF_NETLINK => Ok(Address::Netlink { port: u32::from_ne_bytes(field(bytes, 4)?) }),
        libc::AF_INET | libc::AF_INET6 | libc::AF_UNIX => Err(Errno::INVAL),
        _ => Err(Errno(libc::EAFNOSUPPORT)),
    }
}

fn decode_unix(name: &[u8]) -> UnixName {
    match name {
        [] => UnixName::Unnamed,
        [0, rest @ ..] => UnixName::Abstract(rest.to_vec()),
        path => {
            let end = path.iter().position(|&byte| byte == 0).unwrap_or(path.len());
            UnixName::Path(OsStr::from_bytes(&path[..end]).into(), None.into())
        }
    }
}

type Encoded = SmallVec<[u8; 32]>;

#[inline(always)]
fn join(family: c_int, parts: &[&[u8]]) -> Encoded {
    let mut encoded = Encoded::from_slice(&(family as u16).to_ne_bytes());
    parts.iter().for_each(|part| encoded.extend_from_slice(part));
    encoded
}

/// `address` as a `struct sockaddr`.
pub fn encode(address: &Address) -> Encoded {
    match address {
        Address::Unspecified => join(libc::AF_UNSPEC, &[]),
        Address::Inet(SocketAddr::V4(v4)) => {
            join(libc::AF_INET, &[&v4.port().to_be_bytes(), &v4.ip().octets(), &[0; 8]])
        }
        Address::Inet(SocketAddr::V6(v6)) => {
            let (port, ip) = (v6.port().to_be_bytes(), v6.ip().octets());
            join(libc::AF_INET6, &[&port, &[0; 4], &ip, &[0; 4]])
        }
        Address::Netlink { port } => {
            join(libc::AF_NETLINK, &[&[0; 2], &port.to_ne_bytes(), &[0; 4]])
        }
        Address::Unix(UnixName::Unnamed) => join(libc::AF_UNIX, &[]),
        Address::Unix(UnixName::Abstract(name)) => join(libc::AF_UNIX, &[&[0], name]),
        Address::Unix(UnixName::Path(path, _)) => {
            join(libc::AF_UNIX, &[path.as_os_str().as_bytes(), &[0]])
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_decodes_survives_a_round_trip() {
        let mut state = 7_u64;
        let mut next = || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 56) as u8
        };
        let mut decoded = 0;
        for _ in 0..20_000 {
            let family = [libc::AF_UNSPEC, libc::AF_INET, libc::AF_INET6, libc::AF_UNIX, 99];
            let mut bytes = (family[usize::from(next()) % 5] as u16).to_ne_bytes().to_vec();
            bytes.extend((0..126).map(|_| next() / 8));
            bytes.truncate(usize::from(next()) % 110);
            if let Ok(address) = decode(&bytes) {
                assert_eq!(decode(&encode(&address)), Ok(address));
                decoded += 1;
            }
        }
        assert!(decoded > 10_000, "only {decoded} were valid");
    }
}
