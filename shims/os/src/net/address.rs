//! Socket addresses, and the rules of a dual stack.
//!
//! Inside the model an IPv4 address is always [`IpAddr::V4`]. It is mapped into IPv6 only when an
//! IPv6 socket shows it to its user.

use std::cell::Cell;
use std::ffi::CStr;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;

use crate::fd::{Errno, Result};
use crate::fs::FileId;

/// An address family.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// `AF_INET`.
    V4,
    /// `AF_INET6`.
    V6,
    /// `AF_UNIX`.
    Unix,
    /// `AF_NETLINK`.
    Netlink,
}

/// What a `struct sockaddr` can hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// `AF_UNSPEC`: connecting to it dissolves an association.
    Unspecified,
    /// An IPv4 or IPv6 address with a port.
    Inet(SocketAddr),
    /// The name of a Unix socket.
    Unix(UnixName),
    /// A netlink socket, or at port 0 the kernel.
    Netlink {
        /// `nl_pid`.
        port: u32,
    },
}

/// The name of a Unix socket.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum UnixName {
    /// It has none.
    Unnamed,
    /// A path, and the file there once it has been looked up.
    Path(PathBuf, Cell<Option<FileId>>),
    /// A name in the abstract namespace, without its leading NUL.
    Abstract(Vec<u8>),
}

impl Family {
    /// The wildcard address and port 0.
    pub(super) fn unbound(self) -> SocketAddr {
        match self {
            Self::V6 => (Ipv6Addr::UNSPECIFIED, 0).into(),
            _ => (Ipv4Addr::UNSPECIFIED, 0).into(),
        }
    }

    /// `address` as a socket of this family shows it.
    pub(super) fn show(self, address: SocketAddr) -> Address {
        Address::Inet(match address {
            SocketAddr::V4(v4) if self == Self::V6 => (v4.ip().to_ipv6_mapped(), v4.port()).into(),
            _ => address,
        })
    }

    /// The address that a socket of this family means by `address`.
    pub(super) fn read(self, address: &Address) -> Result<SocketAddr> {
        match (self, address) {
            (Self::V4, Address::Inet(address @ SocketAddr::V4(_))) => Ok(*address),
            (Self::V6, Address::Inet(SocketAddr::V6(v6))) => {
                Ok((v6.ip().to_canonical(), v6.port()).into())
            }
            // Linux looks at the length first, and a `sockaddr_in` is too short.
            (Self::V6, Address::Inet(SocketAddr::V4(_))) => Err(Errno::INVAL),
            _ => Err(Errno(libc::EAFNOSUPPORT)),
        }
    }
}

/// The two interfaces of every host, by their index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interface {
    /// `lo`.
    Loopback = 1,
    /// `eth0`.
    Ethernet = 2,
}

impl Interface {
    /// Both.
    pub const ALL: [Self; 2] = [Self::Loopback, Self::Ethernet];

    /// The one by which packets for `ip` leave and arrive.
    #[inline(always)]
    pub fn towards(ip: IpAddr) -> Self {
        if ip.is_loopback() { Self::Loopback } else { Self::Ethernet }
    }

    /// `lo` or `eth0`.
    pub fn name(self) -> &'static CStr {
        if self == Self::Loopback { c"lo" } else { c"eth0" }
    }

    /// Its `IFF_*` flags.
    pub fn flags(self) -> u32 {
        let kind = match self {
            Self::Loopback => libc::IFF_LOOPBACK,
            Self::Ethernet => libc::IFF_BROADCAST | libc::IFF_MULTICAST,
        };
        (libc::IFF_UP | libc::IFF_RUNNING | libc::IFF_LOWER_UP | kind).cast_unsigned()
    }

    /// Its `ARPHRD_*` type.
    pub fn hardware_type(self) -> u16 {
        if self == Self::Loopback { libc::ARPHRD_LOOPBACK } else { libc::ARPHRD_ETHER }
    }
}

/// The local addresses on which a socket takes packets.
#[derive(Clone, Copy)]
pub struct Scope {
    pub ip: IpAddr,
    pub v6_only: bool,
    pub device: Option<Interface>,
}

impl Scope {
    #[inline(always)]
    pub fn covers(self, ip: IpAddr) -> bool {
        self.has(ip) && self.uses(Interface::towards(ip))
    }

    #[inline(always)]
    pub fn uses(self, interface: Interface) -> bool {
        self.device.is_none_or(|own| own == interface)
    }

    fn has(self, ip: IpAddr) -> bool {
        match self.ip {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => ip.is_ipv4(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => ip.is_ipv6() || !self.v6_only,
            own => own == ip,
        }
    }

    pub fn overlaps(self, other: Self) -> bool {
        (self.has(other.ip) || other.has(self.ip)) && other.device.is_none_or(|it| self.uses(it))
    }

    /// Of two sockets that cover an address, the one that ranks higher gets the packet.
    pub fn rank(self) -> u8 {
        let traits = [!self.ip.is_unspecified(), self.device.is_some(), self.ip.is_ipv4()];
        traits.into_iter().fold(0, |rank, has| 2 * rank + u8::from(has))
    }
}

pub fn loopback_like(ip: IpAddr) -> IpAddr {
    match ip {
        IpAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
    }
}
