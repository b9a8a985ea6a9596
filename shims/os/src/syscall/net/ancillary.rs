//! Control messages: packet information, ECN, segmentation, timestamps, files and credentials.

use std::ffi::c_int;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::fd::RawFd;

use libc::{IPPROTO_IP, IPPROTO_IPV6, IPPROTO_UDP, SOL_SOCKET, pid_t};

use super::address::{encode, field};
use crate::clock::Clock;
use crate::errno::{Errno, Result};
use crate::fd::{self, Held};
use crate::net::{
    Address, Arrival, Family, Interface, OptionName, OptionValue, Outgoing, Received, Socket,
};
use crate::process::Process;
use crate::syscall::caller::{real_file_type, unsupported};

/// A `cmsghdr`: the length as a `size_t`, then the level and the type.
const HEADER: usize = size_of::<libc::cmsghdr>();
const WORD: usize = size_of::<usize>();
/// `SCM_MAX_FD`.
const MOST_FILES: usize = 253;

pub(super) fn read(mut control: &[u8]) -> Result<Outgoing> {
    let mut outgoing = Outgoing::default();
    while control.len() >= HEADER {
        let length = usize::from_ne_bytes(field(control, 0)?);
        let number = |offset| field(control, offset).map(c_int::from_ne_bytes);
        let data = control.get(HEADER..length).ok_or(Errno::INVAL)?;
        apply(&mut outgoing, (number(WORD)?, number(WORD + 4)?), data)?;
        control = control.get(length.next_multiple_of(WORD)..).unwrap_or_default();
    }
    Ok(outgoing)
}

fn apply(outgoing: &mut Outgoing, name: OptionName, data: &[u8]) -> Result<()> {
    match name {
        (IPPROTO_IP, libc::IP_PKTINFO) => {
            outgoing.source = Some(Ipv4Addr::from(field::<4>(data, 4)?).into());
        }
        (IPPROTO_IPV6, libc::IPV6_PKTINFO) => {
            outgoing.source = Some(Ipv6Addr::from(field::<16>(data, 0)?).into());
        }
        (IPPROTO_IP, libc::IP_TOS) | (IPPROTO_IPV6, libc::IPV6_TCLASS) => {
            outgoing.traffic_class = Some(match data {
                &[byte] => byte,
                _ => c_int::from_ne_bytes(field(data, 0)?) as u8,
            });
        }
        (IPPROTO_IP, libc::IP_TTL) | (IPPROTO_IPV6, libc::IPV6_HOPLIMIT) => {
            outgoing.hops = c_int::from_ne_bytes(field(data, 0)?).try_into().ok();
        }
        (IPPROTO_UDP, libc::UDP_SEGMENT) => {
            outgoing.segment_size = Some(u16::from_ne_bytes(field(data, 0)?));
        }
        (SOL_SOCKET, libc::SCM_RIGHTS) => {
            for number in data.as_chunks().0.iter().copied().map(RawFd::from_ne_bytes) {
                if number >= 0 && !fd::is_served(number) && real_file_type(number).is_some() {
                    return Err(unsupported("passing a descriptor of the real machine"));
                }
                let file = fd::get(number).ok().filter(|file| !file.is_closed());
                outgoing.files.push(file.ok_or(Errno::BADF)?);
            }
            if outgoing.files.len() > MOST_FILES {
                return Err(Errno::INVAL);
            }
        }
        (SOL_SOCKET, libc::SCM_CREDENTIALS) if data != credentials(Some(crate::current_pid())) => {
            return Err(Errno(libc::EPERM));
        }
        _ => {}
    }
    Ok(())
}

#[derive(Default)]
pub(super) struct Written {
    room: usize,
    pub(super) bytes: Vec<u8>,
    pub(super) is_truncated: bool,
}

/// Writes the control messages that `socket` has asked for.
pub(super) fn write(socket: &Socket, received: &Received, room: usize, flags: c_int) -> Written {
    let mut written = Written { room, ..Written::default() };
    if received.sender.is_some() {
        written.push((SOL_SOCKET, libc::SCM_CREDENTIALS), &[&credentials(received.sender)]);
    }
    written.push_files(&received.files, flags & libc::MSG_CMSG_CLOEXEC != 0);
    let Some(Arrival { destination, time, traffic_class, hops, segment_size }) = received.arrival
    else {
        return written;
    };
    for (name, nanos_per_unit) in [(libc::SO_TIMESTAMP, 1000), (libc::SO_TIMESTAMPNS, 1)] {
        if socket.option((SOL_SOCKET, name)) == Ok(OptionValue::Int(1)) {
            let date = Clock::Wall.at(time);
            let fraction = u64::from(date.subsec_nanos() / nanos_per_unit).to_ne_bytes();
            written.push((SOL_SOCKET, name), &[&date.as_secs().to_ne_bytes(), &fraction]);
        }
    }
    if flags & libc::MSG_ERRQUEUE != 0 {
        written.push_refusal(socket.family(), destination);
        return written;
    }
    if let Some(size) = segment_size {
        written.push((IPPROTO_UDP, libc::UDP_GRO), &[&c_int::from(size).to_ne_bytes()]);
    }
    let mut add = |(level, asked_by): OptionName, kind: c_int, parts: &[&[u8]]| {
        if socket.option((level, asked_by)) == Ok(OptionValue::Int(1)) {
            written.push((level, kind), parts);
        }
    };
    let interface = (Interface::towards(destination) as c_int).to_ne_bytes();
    let hops = c_int::from(hops).to_ne_bytes();
    if socket.family() == Family::V6 {
        let ip = as_ipv6(destination);
        add(
            (IPPROTO_IPV6, libc::IPV6_RECVPKTINFO),
            libc::IPV6_PKTINFO,
            &[&ip.octets(), &interface],
        );
    }
    if let IpAddr::V4(ip) = destination {
        let info: [&[u8]; 3] = [&interface, &ip.octets(), &ip.octets()];
        add((IPPROTO_IP, libc::IP_PKTINFO), libc::IP_PKTINFO, &info);
        add((IPPROTO_IP, libc::IP_RECVTTL), libc::IP_TTL, &[&hops]);
        add((IPPROTO_IP, libc::IP_RECVTOS), libc::IP_TOS, &[&[traffic_class]]);
    } else {
        let class = c_int::from(traffic_class).to_ne_bytes();
        add((IPPROTO_IPV6, libc::IPV6_RECVHOPLIMIT), libc::IPV6_HOPLIMIT, &[&hops]);
        add((IPPROTO_IPV6, libc::IPV6_RECVTCLASS), libc::IPV6_TCLASS, &[&class]);
    }
    written
}

fn as_ipv6(ip: IpAddr) -> Ipv6Addr {
    match ip {
        IpAddr::V4(ip) => ip.to_ipv6_mapped(),
        IpAddr::V6(ip) => ip,
    }
}

/// A `struct ucred`. Every process is of the same user.
pub(super) fn credentials(process: Option<pid_t>) -> Vec<u8> {
    // To each process, its peers are of its own user.
    let (user, group) = crate::process::Process::current().credentials();
    let known = |pid: pid_t| [pid.cast_unsigned(), user, group];
    process.map_or([0, u32::MAX, u32::MAX], known).map(u32::to_ne_bytes).concat()
}

impl Written {
    /// Files for which the buffer or the process has no room are closed.
    fn push_files(&mut self, files: &[Held], close_on_exec: bool) {
        let fitting = self.room.saturating_sub(self.bytes.len() + HEADER) / size_of::<RawFd>();
        let has_number = |_: &&Held| Process::current().check_descriptors(1).is_ok();
        let install = |held: &Held| fd::insert(held.file(), 0, close_on_exec).to_ne_bytes();
        let numbers: Vec<_> =
            files.iter().take(fitting).take_while(has_number).map(install).collect();
        self.is_truncated |= numbers.len() < files.len();
        if !numbers.is_empty() {
            self.push((SOL_SOCKET, libc::SCM_RIGHTS), &[numbers.as_flattened()]);
        }
    }

    /// A `struct sock_extended_err` for "port unreachable", and the address that has sent that.
    fn push_refusal(&mut self, family: Family, by: IpAddr) {
        let origin_type_and_code = match by {
            IpAddr::V4(_) => [libc::SO_EE_ORIGIN_ICMP, 3, 3],
            IpAddr::V6(_) => [libc::SO_EE_ORIGIN_ICMP6, 1, 4],
        };
        let (name, by) = match family {
            Family::V6 => ((IPPROTO_IPV6, libc::IPV6_RECVERR), as_ipv6(by).into()),
            _ => ((IPPROTO_IP, libc::IP_RECVERR), by),
        };
        let by = encode(&Address::Inet((by, 0).into()));
        self.push(name, &[&libc::ECONNREFUSED.to_ne_bytes(), &origin_type_and_code, &[0; 9], &by]);
    }

    fn push(&mut self, (level, kind): OptionName, parts: &[&[u8]]) {
        let length = HEADER + parts.iter().map(|part| part.len()).sum::<usize>();
        if self.bytes.len() + length > self.room {
            self.is_truncated = true;
            return;
        }
        let header: [&[u8]; 3] = [&length.to_ne_bytes(), &level.to_ne_bytes(), &kind.to_ne_bytes()];
        header.iter().chain(parts).for_each(|part| self.bytes.extend_from_slice(part));
        self.bytes.resize(self.room.min(self.bytes.len().next_multiple_of(WORD)), 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_control_buffer_is_read_or_refused() {
        let mut written = Written { room: 64, ..Written::default() };
        written.push((IPPROTO_UDP, libc::UDP_SEGMENT), &[&1200_u16.to_ne_bytes()]);
        written.push((IPPROTO_IP, libc::IP_TOS), &[&[2]]);
        let outgoing = read(&written.bytes).unwrap();
        assert_eq!((outgoing.segment_size, outgoing.traffic_class), (Some(1200), Some(2)));

        for (at, byte) in
            (0..written.bytes.len()).flat_map(|at| (0..=255).map(move |byte| (at, byte)))
        {
            let mut damaged = written.bytes.clone();
            damaged[at] = byte;
            for length in [at + 1, written.bytes.len()] {
                let is_passing_rights =
                    damaged[..length].chunks(8).any(|word| word.starts_with(&[1]));
                if !is_passing_rights && let Err(errno) = read(&damaged[..length]) {
                    assert_eq!(errno, Errno::INVAL);
                }
            }
        }
    }
}
