//! `struct sockaddr`, read and written as bytes.

use std::ffi::{OsStr, c_int};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::ffi::OsStrExt;

use libc::{sockaddr, sockaddr_storage, sockaddr_un, socklen_t};
use sim_os::fd::{Errno, Result};
use sim_os::net::{Address, UnixName};

use crate::fd::slices;

const V4_LENGTH: usize = size_of::<libc::sockaddr_in>();
const V6_LENGTH: usize = size_of::<libc::sockaddr_in6>();
/// Linux accepts a `sockaddr_in6` without its last field, the scope.
const SHORTEST_V6: usize = V6_LENGTH - 4;

/// # Safety
///
/// `name` must be null, or valid for `length` bytes.
pub(super) unsafe fn read(name: *const sockaddr, length: socklen_t) -> Result<Address> {
    if length as usize > size_of::<sockaddr_storage>() {
        return Err(Errno::INVAL);
    }
    // SAFETY: as the caller promises.
    decode(unsafe { slices::array(name.cast(), length as usize) }?)
}

/// Writes as much of `address` as fits, and sets `length` to all of it. No address has length 0.
///
/// # Safety
///
/// `out` must be null, or have room for as many bytes as `length` says.
pub(super) unsafe fn write(address: Option<&Address>, out: *mut sockaddr, length: *mut socklen_t) {
    // SAFETY: as the caller promises.
    let Some(length) = unsafe { length.as_mut() }.filter(|_| !out.is_null()) else { return };
    let encoded = address.map(encode);
    let bytes = encoded.as_ref().map_or(&[][..], Encoded::bytes);
    // SAFETY: as the caller promises.
    unsafe { out.cast::<u8>().copy_from(bytes.as_ptr(), bytes.len().min(*length as usize)) };
    *length = bytes.len() as socklen_t;
}

/// The `N` bytes at `offset`, or `EINVAL` if the structure is too short.
pub(super) fn field<const N: usize>(bytes: &[u8], offset: usize) -> Result<[u8; N]> {
    bytes.get(offset..).and_then(<[u8]>::first_chunk).copied().ok_or(Errno::INVAL)
}

fn decode(bytes: &[u8]) -> Result<Address> {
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
            UnixName::Path(OsStr::from_bytes(&path[..end]).into())
        }
    }
}

pub(super) struct Encoded {
    storage: [u8; size_of::<sockaddr_storage>()],
    length: usize,
}

impl Encoded {
    pub(super) fn bytes(&self) -> &[u8] {
        &self.storage[..self.length]
    }

    #[inline(always)]
    fn of(family: c_int, parts: &[&[u8]]) -> Self {
        let mut encoded = Self { storage: [0; _], length: 2 };
        encoded.storage[..2].copy_from_slice(&(family as u16).to_ne_bytes());
        for part in parts {
            encoded.storage[encoded.length..][..part.len()].copy_from_slice(part);
            encoded.length += part.len();
        }
        encoded
    }
}

pub(super) fn encode(address: &Address) -> Encoded {
    match address {
        Address::Unspecified => Encoded::of(libc::AF_UNSPEC, &[]),
        Address::Inet(SocketAddr::V4(v4)) => {
            Encoded::of(libc::AF_INET, &[&v4.port().to_be_bytes(), &v4.ip().octets(), &[0; 8]])
        }
        Address::Inet(SocketAddr::V6(v6)) => {
            let (port, ip) = (v6.port().to_be_bytes(), v6.ip().octets());
            Encoded::of(libc::AF_INET6, &[&port, &[0; 4], &ip, &[0; 4]])
        }
        Address::Unix(UnixName::Unnamed) => Encoded::of(libc::AF_UNIX, &[]),
        Address::Unix(UnixName::Abstract(name)) => Encoded::of(libc::AF_UNIX, &[&[0], name]),
        Address::Unix(UnixName::Path(path)) => {
            Encoded::of(libc::AF_UNIX, &[path.as_os_str().as_bytes(), &[0]])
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
                assert_eq!(decode(encode(&address).bytes()), Ok(address));
                decoded += 1;
            }
        }
        assert!(decoded > 10_000, "only {decoded} were valid");
    }
}
