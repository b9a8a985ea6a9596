//! Each host's addresses, and the choice of where a packet goes and where it says it came from.

use std::collections::BTreeMap;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use libc::{IPPROTO_IP, IPPROTO_IPV6};
use sim_kernel::{HostId, host};

use super::address::{Interface, Scope, loopback_like};
use super::protocol::Common;
use crate::fd::{Errno, Result};

/// The length of the IPv4 network's prefix.
const IPV4_PREFIX: u32 = 10;
/// The length of the IPv6 network's prefix.
const IPV6_PREFIX: u32 = 64;
/// The IPv4 network's broadcast address.
const IPV4_BROADCAST: Ipv4Addr = Ipv4Addr::new(10, 255, 255, 255);

/// Away from the ranges that configuration files tend to name, so that those lead to no host.
const IPV4_NETWORK: Ipv4Addr = Ipv4Addr::new(10, 192, 0, 0);
const IPV6_NETWORK: Ipv6Addr = Ipv6Addr::new(0xfd00, 0, 0, 0xc0, 0, 0, 0, 0);
/// The last address before the broadcast one. Hosts that move are numbered down from it.
const GATEWAY_INDEX: u32 = (u32::MAX >> IPV4_PREFIX) - 1;

/// One interface of one host.
#[derive(Clone, Copy, Debug)]
pub struct Device {
    /// Which it is.
    pub interface: Interface,
    /// The size of its largest packet.
    pub mtu: u32,
    /// Its MAC address.
    pub hardware_address: [u8; 6],
    /// Its IPv4 address, and its IPv6 address.
    pub addresses: [Assigned; 2],
}

/// An address of an interface.
#[derive(Clone, Copy, Debug)]
pub struct Assigned {
    /// The address.
    pub ip: IpAddr,
    /// The length of its network's prefix.
    pub prefix: u8,
}

impl Assigned {
    /// The mask of its network.
    pub fn mask(self) -> IpAddr {
        match self.ip {
            IpAddr::V4(_) => Ipv4Addr::from_bits(u32::MAX << (32 - self.prefix)).into(),
            IpAddr::V6(_) => Ipv6Addr::from_bits(u128::MAX << (128 - self.prefix)).into(),
        }
    }

    /// Where broadcasts go, if it has them.
    pub fn broadcast(self) -> Option<IpAddr> {
        (self.ip.is_ipv4() && !self.ip.is_loopback()).then_some(IPV4_BROADCAST.into())
    }

    pub(super) fn network(self) -> IpAddr {
        match (self.ip, self.mask()) {
            (IpAddr::V4(ip), IpAddr::V4(mask)) => (ip & mask).into(),
            (IpAddr::V6(ip), IpAddr::V6(mask)) => (ip & mask).into(),
            _ => unreachable!("a mask is of its address's family"),
        }
    }
}

/// Why a host cannot have an address.
#[derive(Debug)]
pub enum AddressError {
    /// It is a loopback, multicast, broadcast or wildcard address.
    NotUnicast,
    /// It is in the range from which hosts are numbered.
    Automatic,
    /// This host has it.
    Taken(HostId),
}

impl fmt::Display for AddressError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotUnicast => f.write_str("it is not the address of a single machine"),
            Self::Automatic => write!(
                f,
                "{IPV4_NETWORK}/{IPV4_PREFIX} and {IPV6_NETWORK}/{IPV6_PREFIX} are handed out \
                 automatically"
            ),
            Self::Taken(owner) => write!(f, "host {:?} has it", host::name(*owner)),
        }
    }
}

impl std::error::Error for AddressError {}

/// Who is at the other end of a route.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Host(HostId),
    Broadcast,
    Multicast,
    /// Packets leave, and are never heard of again.
    Nobody,
}

#[derive(Clone, Copy)]
pub struct Route {
    pub source: IpAddr,
    pub destination: SocketAddr,
    pub target: Target,
}

/// A host's addresses follow from its index, unless the user chose others or it has moved.
#[derive(Default)]
pub struct Addresses {
    chosen_v4: BTreeMap<HostId, Ipv4Addr>,
    chosen_v6: BTreeMap<HostId, Ipv6Addr>,
    owners: BTreeMap<IpAddr, HostId>,
    moves: u32,
}

impl Addresses {
    pub fn v4(&self, host: HostId) -> Ipv4Addr {
        self.chosen_v4.get(&host).copied().unwrap_or(automatic_v4(host.index() as u32))
    }

    pub fn v6(&self, host: HostId) -> Ipv6Addr {
        self.chosen_v6.get(&host).copied().unwrap_or(automatic_v6(host.index() as u32))
    }

    pub fn check_choice(&self, ip: IpAddr) -> std::result::Result<(), AddressError> {
        let ip = ip.to_canonical();
        if ip.is_loopback() || !is_unicast(ip) {
            return Err(AddressError::NotUnicast);
        }
        if is_automatic(ip) {
            return Err(AddressError::Automatic);
        }
        self.owners.get(&ip).map_or(Ok(()), |&owner| Err(AddressError::Taken(owner)))
    }

    pub fn choose(&mut self, host: HostId, ip: IpAddr) -> std::result::Result<(), AddressError> {
        self.check_choice(ip)?;
        self.assign(host, ip.to_canonical());
        Ok(())
    }

    /// Gives `host` automatic addresses that nobody has had. One that the user chose stays.
    pub fn renumber(&mut self, host: HostId) {
        self.moves += 1;
        let index = GATEWAY_INDEX - self.moves;
        for new in [automatic_v4(index).into(), automatic_v6(index).into()] {
            if is_automatic(self.like(host, new)) {
                self.assign(host, new);
            }
        }
    }

    pub fn describe(&self, host: HostId, mtu: u16) -> [Device; 2] {
        let assigned = |ip: IpAddr, prefix: u32| Assigned { ip, prefix: prefix as u8 };
        let [a, b, c, d] = self.v4(host).octets();
        let loopback = Device {
            interface: Interface::Loopback,
            mtu: 1 << 16,
            hardware_address: [0; 6],
            addresses: [
                assigned(Ipv4Addr::LOCALHOST.into(), 8),
                assigned(Ipv6Addr::LOCALHOST.into(), 128),
            ],
        };
        let ethernet = Device {
            interface: Interface::Ethernet,
            mtu: mtu.into(),
            hardware_address: [2, 0, a, b, c, d],
            addresses: [
                assigned(self.v4(host).into(), IPV4_PREFIX),
                assigned(self.v6(host).into(), IPV6_PREFIX),
            ],
        };
        [loopback, ethernet]
    }

    fn assign(&mut self, host: HostId, ip: IpAddr) {
        self.owners.remove(&self.like(host, ip));
        self.owners.insert(ip, host);
        match ip {
            IpAddr::V4(ip) => _ = self.chosen_v4.insert(host, ip),
            IpAddr::V6(ip) => _ = self.chosen_v6.insert(host, ip),
        }
    }

    pub fn owner(&self, ip: IpAddr) -> Option<HostId> {
        match automatic_index(ip) {
            Some(index) if index < host::count() => {
                Some(HostId::from_index(index)).filter(|&host| self.like(host, ip) == ip)
            }
            _ => self.owners.get(&ip).copied(),
        }
    }

    pub fn is_own(&self, host: HostId, ip: IpAddr) -> bool {
        ip.is_loopback() || self.like(host, ip) == ip
    }

    pub fn check_bind(&self, socket: &Common, ip: IpAddr) -> Result<()> {
        if ip.is_ipv4() && socket.scope(ip).v6_only {
            return Err(Errno::INVAL);
        }
        let is_free = [(IPPROTO_IP, libc::IP_FREEBIND), (IPPROTO_IPV6, libc::IPV6_FREEBIND)]
            .into_iter()
            .any(|name| socket.options.is_on(name));
        let is_usable = is_free || !is_unicast(ip) || self.is_own(socket.host, ip);
        if is_usable { Ok(()) } else { Err(Errno(libc::EADDRNOTAVAIL)) }
    }

    /// The way from a socket of `host`, bound within `scope`, to `destination`.
    #[inline(always)]
    pub fn route(&self, host: HostId, scope: Scope, mut destination: SocketAddr) -> Result<Route> {
        let bound = scope.ip;
        match (bound, destination) {
            (IpAddr::V4(_), SocketAddr::V6(_)) => return Err(Errno(libc::EAFNOSUPPORT)),
            (IpAddr::V6(ip), SocketAddr::V4(_)) if !ip.is_unspecified() || scope.v6_only => {
                return Err(Errno(libc::ENETUNREACH));
            }
            _ => {}
        }
        let pinned = is_unicast(bound);
        if destination.ip().is_unspecified() {
            let itself = pinned && bound.is_ipv4();
            destination.set_ip(if itself { bound } else { loopback_like(destination.ip()) });
        }
        let ip = destination.ip();
        let target = match ip {
            _ if ip.is_loopback() && !is_broadcast(ip) => Target::Host(host),
            _ if ip.is_multicast() => Target::Multicast,
            _ if is_broadcast(ip) => Target::Broadcast,
            _ => self.owner(ip).map_or(Target::Nobody, Target::Host),
        };
        let source = match ip {
            _ if pinned => bound,
            _ if ip.is_loopback() => loopback_like(ip),
            _ => self.like(host, ip),
        };
        if !scope.uses(Interface::towards(ip)) {
            // IPv4 takes the address to be on that interface's link, where nobody answers.
            let astray = Route { source, destination, target: Target::Nobody };
            return if ip.is_ipv4() { Ok(astray) } else { Err(Errno(libc::ENETUNREACH)) };
        }
        let leaves = target == Target::Nobody || matches!(target, Target::Host(to) if to != host);
        if source.is_loopback() && leaves {
            return Err(Errno(if source.is_ipv4() { libc::EINVAL } else { libc::ENETUNREACH }));
        }
        Ok(Route { source, destination, target })
    }

    /// The address of `host` in the family of `ip`.
    pub fn like(&self, host: HostId, ip: IpAddr) -> IpAddr {
        if ip.is_ipv4() { self.v4(host).into() } else { self.v6(host).into() }
    }
}

pub fn is_broadcast(ip: IpAddr) -> bool {
    const OF_LOOPBACK: Ipv4Addr = Ipv4Addr::new(127, 255, 255, 255);
    matches!(ip, IpAddr::V4(Ipv4Addr::BROADCAST | IPV4_BROADCAST | OF_LOOPBACK))
}

fn is_unicast(ip: IpAddr) -> bool {
    !(ip.is_unspecified() || ip.is_multicast() || is_broadcast(ip))
}

/// The router that a host's routes name, in the family of `ip`. No host has its address.
pub fn gateway(ip: IpAddr) -> IpAddr {
    if ip.is_ipv4() {
        automatic_v4(GATEWAY_INDEX).into()
    } else {
        automatic_v6(GATEWAY_INDEX).into()
    }
}

pub fn is_automatic(ip: IpAddr) -> bool {
    automatic_index(ip).is_some()
}

fn automatic_v4(index: u32) -> Ipv4Addr {
    Ipv4Addr::from_bits(IPV4_NETWORK.to_bits() + index)
}

fn automatic_v6(index: u32) -> Ipv6Addr {
    Ipv6Addr::from_bits(IPV6_NETWORK.to_bits() + u128::from(index))
}

fn automatic_index(ip: IpAddr) -> Option<usize> {
    match ip {
        IpAddr::V4(ip) => {
            let offset = ip.to_bits() ^ IPV4_NETWORK.to_bits();
            (offset.leading_zeros() >= IPV4_PREFIX).then_some(offset as usize)
        }
        IpAddr::V6(ip) => {
            let offset = ip.to_bits() ^ IPV6_NETWORK.to_bits();
            (offset.leading_zeros() >= IPV6_PREFIX).then_some(offset as usize)
        }
    }
}
