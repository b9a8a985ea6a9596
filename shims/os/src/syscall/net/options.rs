//! `setsockopt` and `getsockopt`: C's values to the model's, and back.

use std::net::IpAddr;
use std::os::fd::RawFd;
use std::time::Duration;

use libc::{IPPROTO_IP, IPPROTO_IPV6, IPPROTO_TCP, SOL_SOCKET, c_int, socklen_t};

use super::act_on;
use super::address::field;
use super::ancillary::credentials;
use crate::errno::{Errno, Result};
use crate::memory::Ptr;
use crate::net::{self, Interface, OptionName, OptionValue, Socket};
use crate::syscall::caller::{Caller, Outcome};

const DEVICE_NAME: OptionName = (SOL_SOCKET, libc::SO_BINDTODEVICE);
const DEVICE_INDEX: OptionName = (SOL_SOCKET, libc::SO_BINDTOIFINDEX);

pub fn setsockopt(
    c: Caller<'_>,
    fd: RawFd,
    name: OptionName,
    value: Ptr<u8>,
    length: socklen_t,
) -> Outcome<()> {
    act_on(c, fd, |socket, _| {
        let value = decode(name, &c.bytes(value.span(length as usize))?)?;
        let outcome =
            socket.set_option(if name == DEVICE_NAME { DEVICE_INDEX } else { name }, value);
        if outcome == Err(Errno(libc::ENOPROTOOPT)) {
            net::note_unsupported(format_args!("`setsockopt(_, {}, {})`", name.0, name.1));
        }
        outcome
    })
}

pub fn getsockopt(
    c: Caller<'_>,
    fd: RawFd,
    name: OptionName,
    out: Ptr<u8>,
    length: Ptr<socklen_t>,
) -> Outcome<()> {
    let (room, mut bytes) =
        act_on(c, fd, |socket, _| Result::Ok((c.read(length)?, get(socket, name)?)))?;
    bytes.truncate(room as usize);
    c.write_bytes(out, &bytes)?;
    c.write(length, &(bytes.len() as socklen_t))
}

fn decode(name: OptionName, bytes: &[u8]) -> Result<OptionValue> {
    let int = |offset| field(bytes, offset).map(c_int::from_ne_bytes);
    Ok(match name {
        (SOL_SOCKET, libc::SO_RCVTIMEO | libc::SO_SNDTIMEO) => {
            OptionValue::Timeout(timeout(bytes)?)
        }
        (SOL_SOCKET, libc::SO_LINGER) => {
            OptionValue::Linger((int(0)? != 0).then_some(int(4)?.cast_unsigned()))
        }
        DEVICE_NAME => OptionValue::Int(match bytes.split(|&byte| byte == 0).next() {
            Some(b"") | None => 0,
            Some(name) => {
                let found = Interface::ALL.into_iter().find(|it| it.name().to_bytes() == name);
                found.ok_or(Errno(libc::ENODEV))? as c_int
            }
        }),
        (IPPROTO_TCP, libc::TCP_CONGESTION) => OptionValue::Bytes(bytes.to_vec()),
        // It takes an address, or a structure whose second field is that address.
        (IPPROTO_IP, libc::IP_MULTICAST_IF) => {
            OptionValue::Bytes(field::<4>(bytes, 4).or_else(|_| field(bytes, 0))?.to_vec())
        }
        (IPPROTO_IP, libc::IP_ADD_MEMBERSHIP | libc::IP_DROP_MEMBERSHIP) => {
            OptionValue::Group(IpAddr::from(field::<4>(bytes, 0)?))
        }
        (IPPROTO_IPV6, libc::IPV6_ADD_MEMBERSHIP | libc::IPV6_DROP_MEMBERSHIP) => {
            OptionValue::Group(IpAddr::from(field::<16>(bytes, 0)?))
        }
        (IPPROTO_IP, _) if (1..4).contains(&bytes.len()) => OptionValue::Int(bytes[0].into()),
        _ => OptionValue::Int(int(0)?),
    })
}

/// A `struct timeval`. Zero means no limit, and less than zero no waiting.
fn timeout(bytes: &[u8]) -> Result<Option<Duration>> {
    let [seconds, micros] = [field(bytes, 0)?, field(bytes, 8)?].map(i64::from_ne_bytes);
    match (u64::try_from(seconds), u32::try_from(micros)) {
        (_, Err(_) | Ok(1_000_000..)) => Err(Errno(libc::EDOM)),
        (Err(_), _) => Ok(Some(Duration::ZERO)),
        (Ok(0), Ok(0)) => Ok(None),
        (Ok(seconds), Ok(micros)) => Ok(Some(Duration::new(seconds, micros * 1000))),
    }
}

fn get(socket: &Socket, name: OptionName) -> Result<Vec<u8>> {
    if name == (SOL_SOCKET, libc::SO_PEERCRED) {
        return Ok(credentials(socket.peer_process()));
    }
    if name == DEVICE_NAME {
        let index = socket.option(DEVICE_INDEX)?;
        let found = Interface::ALL.into_iter().find(|&it| index == OptionValue::Int(it as c_int));
        return Ok(found.map_or(Vec::new(), |it| it.name().to_bytes_with_nul().into()));
    }
    Ok(match socket.option(name)? {
        OptionValue::Int(number) => number.to_ne_bytes().to_vec(),
        OptionValue::Timeout(timeout) => {
            let timeout = timeout.unwrap_or_default();
            [timeout.as_secs(), timeout.subsec_micros().into()].map(u64::to_ne_bytes).concat()
        }
        OptionValue::Linger(seconds) => {
            [seconds.is_some().into(), seconds.unwrap_or(0)].map(u32::to_ne_bytes).concat()
        }
        OptionValue::Bytes(bytes) => bytes,
        OptionValue::Group(_) => return Err(Errno(libc::ENOPROTOOPT)),
    })
}
