//! Socket options: which exist, what they accept, and what they hold.
//!
//! Many only need to be remembered. The protocols read those that change what they do.

use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::time::Duration;

use libc::{IPPROTO_IP, IPPROTO_IPV6, IPPROTO_TCP, IPPROTO_UDP, SOL_SOCKET, c_int};

use super::address::{Family, Interface};
use super::protocol::Kind;
use crate::fd::{Errno, Result};

/// The level and the name of an option.
pub type Name = (c_int, c_int);

/// The value of an option.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    /// A number or a flag.
    Int(c_int),
    /// `SO_RCVTIMEO` or `SO_SNDTIMEO`.
    Timeout(Option<Duration>),
    /// `SO_LINGER`, in seconds.
    Linger(Option<u32>),
    /// The name of an algorithm, or a C structure that the model does not look into.
    Bytes(Vec<u8>),
    /// The multicast group to join or leave.
    Group(IpAddr),
}

pub const REUSE_ADDRESS: Name = (SOL_SOCKET, libc::SO_REUSEADDR);
pub const REUSE_PORT: Name = (SOL_SOCKET, libc::SO_REUSEPORT);
pub const BROADCAST: Name = (SOL_SOCKET, libc::SO_BROADCAST);
pub const SEND_BUFFER: Name = (SOL_SOCKET, libc::SO_SNDBUF);
pub const RECEIVE_BUFFER: Name = (SOL_SOCKET, libc::SO_RCVBUF);
pub const SEND_TIMEOUT: Name = (SOL_SOCKET, libc::SO_SNDTIMEO);
pub const RECEIVE_TIMEOUT: Name = (SOL_SOCKET, libc::SO_RCVTIMEO);
pub const LINGER: Name = (SOL_SOCKET, libc::SO_LINGER);
pub const PASS_CREDENTIALS: Name = (SOL_SOCKET, libc::SO_PASSCRED);
pub const KEEP_ALIVE: Name = (SOL_SOCKET, libc::SO_KEEPALIVE);
pub const KEEP_IDLE: Name = (IPPROTO_TCP, libc::TCP_KEEPIDLE);
pub const KEEP_INTERVAL: Name = (IPPROTO_TCP, libc::TCP_KEEPINTVL);
pub const KEEP_COUNT: Name = (IPPROTO_TCP, libc::TCP_KEEPCNT);
pub const SYN_COUNT: Name = (IPPROTO_TCP, libc::TCP_SYNCNT);
pub const USER_TIMEOUT: Name = (IPPROTO_TCP, libc::TCP_USER_TIMEOUT);
pub const NO_DELAY: Name = (IPPROTO_TCP, libc::TCP_NODELAY);
pub const CORK: Name = (IPPROTO_TCP, libc::TCP_CORK);
pub const QUICK_ACK: Name = (IPPROTO_TCP, libc::TCP_QUICKACK);
pub const MAX_SEGMENT: Name = (IPPROTO_TCP, libc::TCP_MAXSEG);
pub const NOT_SENT_LOW_WATER: Name = (IPPROTO_TCP, libc::TCP_NOTSENT_LOWAT);
pub const DEFER_ACCEPT: Name = (IPPROTO_TCP, libc::TCP_DEFER_ACCEPT);
pub const MTU_DISCOVERY: Name = (IPPROTO_IP, libc::IP_MTU_DISCOVER);
pub const MTU_DISCOVERY_V6: Name = (IPPROTO_IPV6, libc::IPV6_MTU_DISCOVER);
pub const MTU_V6: Name = (IPPROTO_IPV6, libc::IPV6_MTU);
pub const DONT_FRAGMENT_V6: Name = (IPPROTO_IPV6, libc::IPV6_DONTFRAG);
pub const V6_ONLY: Name = (IPPROTO_IPV6, libc::IPV6_V6ONLY);
pub const TOS: Name = (IPPROTO_IP, libc::IP_TOS);
pub const TRAFFIC_CLASS: Name = (IPPROTO_IPV6, libc::IPV6_TCLASS);
pub const MULTICAST_LOOP: Name = (IPPROTO_IP, libc::IP_MULTICAST_LOOP);
pub const MULTICAST_LOOP_V6: Name = (IPPROTO_IPV6, libc::IPV6_MULTICAST_LOOP);
pub const MULTICAST_ALL: Name = (IPPROTO_IP, libc::IP_MULTICAST_ALL);
pub const MULTICAST_ALL_V6: Name = (IPPROTO_IPV6, libc::IPV6_MULTICAST_ALL);
pub const SEGMENT_SIZE: Name = (IPPROTO_UDP, libc::UDP_SEGMENT);
pub const MERGE: Name = (IPPROTO_UDP, libc::UDP_GRO);
pub const ERRORS: Name = (IPPROTO_IP, libc::IP_RECVERR);
pub const ERRORS_V6: Name = (IPPROTO_IPV6, libc::IPV6_RECVERR);
/// `SO_BINDTODEVICE` sets it too.
pub const DEVICE: Name = (SOL_SOCKET, libc::SO_BINDTOIFINDEX);

/// `net.core.rmem_default` and `wmem_default`.
pub const DEFAULT_BUFFER: c_int = 212_992;
/// `net.ipv4.ip_default_ttl`.
pub const DEFAULT_HOPS: u8 = 64;
/// `net.core.rmem_max` and `wmem_max`.
const LARGEST_BUFFER: c_int = 4 << 20;

/// What an option accepts, and what it starts as.
enum Rule {
    Flag(bool),
    Number(c_int, RangeInclusive<c_int>),
    /// As `Number`, and -1 restores the default.
    Resettable(c_int, RangeInclusive<c_int>),
    /// The default and the least. Linux doubles what it is given, to allow for its bookkeeping.
    Buffer(c_int, c_int),
    Other(Value),
}

fn rule((level, name): Name, family: Family, kind: Kind) -> Result<Rule> {
    let rule = match (level, family, kind) {
        (SOL_SOCKET, ..) => socket_rule(name, family != Family::Unix && kind == Kind::Stream),
        (_, Family::Unix, _) => return Err(Errno(libc::EOPNOTSUPP)),
        (_, Family::Netlink, _) => None,
        (IPPROTO_IP, ..) => ip_rule(name),
        (IPPROTO_IPV6, Family::V6, _) => ipv6_rule(name),
        (IPPROTO_TCP, _, Kind::Stream) => tcp_rule(name),
        (IPPROTO_UDP, _, Kind::Datagram) => udp_rule(name),
        _ => None,
    };
    rule.ok_or(Errno(libc::ENOPROTOOPT))
}

fn socket_rule(name: c_int, is_tcp: bool) -> Option<Rule> {
    use libc::*;
    Some(match name {
        SO_REUSEADDR | SO_REUSEPORT | SO_BROADCAST | SO_KEEPALIVE | SO_OOBINLINE | SO_DEBUG
        | SO_DONTROUTE | SO_PASSCRED | SO_TIMESTAMP | SO_TIMESTAMPNS => Rule::Flag(false),
        SO_SNDBUF => Rule::Buffer(if is_tcp { 16_384 } else { DEFAULT_BUFFER }, 4608),
        SO_RCVBUF => Rule::Buffer(if is_tcp { 131_072 } else { DEFAULT_BUFFER }, 2304),
        SO_MARK | SO_PRIORITY | SO_BUSY_POLL | SO_INCOMING_CPU => {
            Rule::Number(0, c_int::MIN..=c_int::MAX)
        }
        SO_BINDTOIFINDEX => Rule::Number(0, 0..=Interface::Ethernet as c_int),
        SO_RCVLOWAT | SO_SNDLOWAT => Rule::Number(1, 1..=1),
        SO_RCVTIMEO | SO_SNDTIMEO => Rule::Other(Value::Timeout(None)),
        SO_LINGER => Rule::Other(Value::Linger(None)),
        _ => return None,
    })
}

fn ip_rule(name: c_int) -> Option<Rule> {
    use libc::*;
    Some(match name {
        IP_PKTINFO
        | IP_RECVTOS
        | IP_RECVTTL
        | IP_RECVERR
        | IP_FREEBIND
        | IP_TRANSPARENT
        | IP_BIND_ADDRESS_NO_PORT => Rule::Flag(false),
        IP_MULTICAST_LOOP | IP_MULTICAST_ALL => Rule::Flag(true),
        IP_TOS => Rule::Number(0, 0..=255),
        IP_TTL => Rule::Resettable(DEFAULT_HOPS.into(), 1..=255),
        IP_MULTICAST_TTL => Rule::Resettable(1, 0..=255),
        IP_MTU_DISCOVER => Rule::Number(IP_PMTUDISC_WANT, 0..=5),
        IP_MULTICAST_IF => Rule::Other(Value::Bytes(vec![0; 4])),
        _ => return None,
    })
}

fn ipv6_rule(name: c_int) -> Option<Rule> {
    use libc::*;
    Some(match name {
        IPV6_V6ONLY | IPV6_RECVPKTINFO | IPV6_RECVTCLASS | IPV6_RECVHOPLIMIT | IPV6_RECVERR
        | IPV6_DONTFRAG | IPV6_FREEBIND | IPV6_TRANSPARENT => Rule::Flag(false),
        IPV6_MULTICAST_LOOP | IPV6_MULTICAST_ALL => Rule::Flag(true),
        IPV6_TCLASS => Rule::Resettable(0, 0..=255),
        IPV6_UNICAST_HOPS => Rule::Resettable(DEFAULT_HOPS.into(), 0..=255),
        IPV6_MULTICAST_HOPS => Rule::Resettable(1, 0..=255),
        IPV6_MTU => Rule::Number(0, 1280..=c_int::MAX),
        IPV6_MULTICAST_IF => Rule::Number(0, 0..=2),
        IPV6_MTU_DISCOVER => Rule::Number(IPV6_PMTUDISC_WANT, 0..=5),
        _ => return None,
    })
}

fn tcp_rule(name: c_int) -> Option<Rule> {
    use libc::*;
    Some(match name {
        TCP_NODELAY | TCP_CORK | TCP_THIN_LINEAR_TIMEOUTS | TCP_FASTOPEN_CONNECT => {
            Rule::Flag(false)
        }
        TCP_QUICKACK => Rule::Flag(true),
        TCP_KEEPIDLE => Rule::Number(7200, 1..=32_767),
        TCP_KEEPINTVL => Rule::Number(75, 1..=32_767),
        TCP_KEEPCNT => Rule::Number(9, 1..=127),
        TCP_SYNCNT => Rule::Number(6, 1..=127),
        TCP_MAXSEG => Rule::Number(536, 88..=32_767),
        TCP_USER_TIMEOUT | TCP_DEFER_ACCEPT | TCP_FASTOPEN | TCP_NOTSENT_LOWAT
        | TCP_WINDOW_CLAMP => Rule::Number(0, 0..=c_int::MAX),
        TCP_CONGESTION => Rule::Other(Value::Bytes(b"cubic".to_vec())),
        _ => return None,
    })
}

fn udp_rule(name: c_int) -> Option<Rule> {
    match name {
        libc::UDP_GRO => Some(Rule::Flag(false)),
        libc::UDP_SEGMENT => Some(Rule::Number(0, 0..=65_535)),
        _ => None,
    }
}

/// The options that have been set on one socket. Most sockets have two or three.
#[derive(Clone, Default)]
pub struct Options(Vec<(Name, Value)>);

impl Options {
    pub fn set(&mut self, name: Name, value: Value, family: Family, kind: Kind) -> Result<()> {
        let value = match (rule(name, family, kind)?, value) {
            (Rule::Flag(_), Value::Int(on)) => Value::Int((on != 0).into()),
            (_, none @ Value::Int(0)) if name == MTU_V6 => none,
            (Rule::Resettable(default, _), Value::Int(-1)) => Value::Int(default),
            (Rule::Number(_, range) | Rule::Resettable(_, range), Value::Int(number))
                if range.contains(&number) =>
            {
                Value::Int(number)
            }
            (Rule::Buffer(_, least), Value::Int(size)) => {
                let size = size.cast_unsigned().min(LARGEST_BUFFER as u32).cast_signed();
                Value::Int((2 * size).max(least))
            }
            (Rule::Other(_), value) => value,
            _ => return Err(Errno::INVAL),
        };
        self.0.retain(|(known, _)| *known != name);
        self.0.push((name, value));
        Ok(())
    }

    pub fn get(&self, name: Name, family: Family, kind: Kind) -> Result<Value> {
        let default = match rule(name, family, kind)? {
            Rule::Flag(on) => Value::Int(on.into()),
            Rule::Number(default, _) | Rule::Resettable(default, _) | Rule::Buffer(default, _) => {
                Value::Int(default)
            }
            Rule::Other(default) => default,
        };
        Ok(self.find(name).cloned().unwrap_or(default))
    }

    /// The number that the user set, if any.
    pub fn chosen(&self, name: Name) -> Option<u32> {
        match self.find(name)? {
            Value::Int(number) => Some(number.cast_unsigned()),
            _ => None,
        }
    }

    /// Whether a flag that starts off has been turned on.
    pub fn is_on(&self, name: Name) -> bool {
        self.chosen(name) == Some(1)
    }

    /// Whether a flag that starts on has been turned off.
    pub fn is_off(&self, name: Name) -> bool {
        self.chosen(name) == Some(0)
    }

    /// The value of a numeric TCP option.
    pub fn tcp(&self, name: Name) -> u32 {
        self.chosen(name).unwrap_or_else(|| match tcp_rule(name.1) {
            Some(Rule::Number(default, _)) => default.cast_unsigned(),
            _ => unreachable!("{name:?} is not a numeric TCP option"),
        })
    }

    /// The size of a buffer of anything but a TCP socket, whose buffers tune themselves.
    pub fn buffer(&self, name: Name) -> usize {
        self.chosen(name).map_or(DEFAULT_BUFFER as usize, |size| size as usize)
    }

    /// The time to live of a packet to `ip`.
    #[inline]
    pub fn hops(&self, ip: IpAddr) -> u8 {
        let (name, default) = match (ip.is_ipv4(), ip.is_multicast()) {
            (true, false) => ((IPPROTO_IP, libc::IP_TTL), DEFAULT_HOPS),
            (true, true) => ((IPPROTO_IP, libc::IP_MULTICAST_TTL), 1),
            (false, false) => ((IPPROTO_IPV6, libc::IPV6_UNICAST_HOPS), DEFAULT_HOPS),
            (false, true) => ((IPPROTO_IPV6, libc::IPV6_MULTICAST_HOPS), 1),
        };
        self.chosen(name).map_or(default, |hops| hops as u8)
    }

    /// The only interface that the socket uses, if it has chosen one.
    #[inline]
    pub fn device(&self) -> Option<Interface> {
        let index = self.chosen(DEVICE)?;
        Interface::ALL.into_iter().find(|&interface| interface as u32 == index)
    }

    pub fn timeout(&self, name: Name) -> Option<Duration> {
        match self.find(name)? {
            Value::Timeout(timeout) => *timeout,
            _ => None,
        }
    }

    pub fn linger(&self) -> Option<Duration> {
        match self.find(LINGER)? {
            Value::Linger(seconds) => seconds.map(|seconds| Duration::from_secs(seconds.into())),
            _ => None,
        }
    }

    fn find(&self, name: Name) -> Option<&Value> {
        self.0.iter().find(|(known, _)| *known == name).map(|(_, value)| value)
    }
}
