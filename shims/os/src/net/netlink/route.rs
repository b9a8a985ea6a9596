//! The messages of rtnetlink(7).

use std::net::IpAddr;

use libc::{AF_INET, AF_INET6, RT_SCOPE_HOST, RT_SCOPE_LINK, RT_SCOPE_UNIVERSE, c_int};

use crate::net::address::Interface;
use crate::net::interfaces::{Assigned, Device, gateway};

/// A `struct nlmsghdr`.
const HEADER: usize = 16;
const DUMP: u16 = libc::NLM_F_DUMP as u16;

struct Request<'a> {
    header: &'a [u8; HEADER],
    kind: u16,
    flags: u16,
    body: &'a [u8],
}

/// The datagrams that answer the requests in `bytes`, from the socket at `port`.
pub fn answer(mut bytes: &[u8], port: u32, interfaces: &[Device]) -> Vec<Vec<u8>> {
    let mut replies = Vec::new();
    while let Some(request) = Request::take(&mut bytes) {
        if request.flags & libc::NLM_F_REQUEST as u16 != 0 {
            replies.extend(request.answer(port, interfaces));
        }
    }
    replies
}

impl<'a> Request<'a> {
    fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        let header: &[u8; HEADER] = bytes.first_chunk()?;
        let length = u32::from_ne_bytes(*header.first_chunk()?) as usize;
        let [kind, flags] = [4, 6].map(|at| u16::from_ne_bytes([header[at], header[at + 1]]));
        let body = bytes.get(HEADER..length)?;
        *bytes = bytes.get(length.next_multiple_of(4)..).unwrap_or_default();
        Some(Self { header, kind, flags, body })
    }

    fn answer(&self, port: u32, interfaces: &[Device]) -> Vec<Vec<u8>> {
        let frame = |kind: u16, flags: c_int, body: &[u8]| {
            let (length, sequence) = ((HEADER + body.len()) as u32, &self.header[8..12]);
            let (kind, flags) = (kind.to_ne_bytes(), (flags as u16).to_ne_bytes());
            [&length.to_ne_bytes()[..], &kind, &flags, sequence, &port.to_ne_bytes(), body].concat()
        };
        let status = |errno: c_int| {
            frame(libc::NLMSG_ERROR as u16, 0, &[&(-errno).to_ne_bytes()[..], self.header].concat())
        };
        // What answers `RTM_GETx` is `RTM_NEWx`.
        let kind = self.kind.wrapping_sub(2);
        match self.entries(interfaces) {
            Err(errno) => vec![status(errno)],
            Ok(entries) if self.flags & DUMP != 0 => {
                let all = entries.iter().flat_map(|entry| frame(kind, libc::NLM_F_MULTI, entry));
                let done = frame(libc::NLMSG_DONE as u16, libc::NLM_F_MULTI, &[0; 4]);
                [all.collect(), done].into_iter().filter(|reply| !reply.is_empty()).collect()
            }
            Ok(entries) => {
                let acknowledgement = (self.flags & libc::NLM_F_ACK as u16 != 0).then(|| status(0));
                entries.iter().map(|entry| frame(kind, 0, entry)).chain(acknowledgement).collect()
            }
        }
    }

    fn entries(&self, interfaces: &[Device]) -> Result<Vec<Vec<u8>>, c_int> {
        let asked = self.body.first().map_or(libc::AF_UNSPEC, |&family| family.into());
        let is_asked = |ip| ![AF_INET, AF_INET6].contains(&asked) || asked == family(ip).into();
        let addresses = [0, 1]
            .into_iter()
            .flat_map(|version| interfaces.iter().map(move |own| (own, own.addresses[version])))
            .filter(|(_, assigned)| is_asked(assigned.ip));
        match (self.kind, self.flags & DUMP != 0) {
            (libc::RTM_GETLINK, true) => Ok(interfaces.iter().map(link).collect()),
            (libc::RTM_GETLINK, false) => {
                let found = interfaces.iter().find(|own| self.names(own)).ok_or(libc::ENODEV)?;
                Ok(vec![link(found)])
            }
            (libc::RTM_GETADDR, true) => Ok(addresses.map(address).collect()),
            (libc::RTM_GETROUTE, true) => {
                let routed = addresses.filter(|(own, _)| own.interface == Interface::Ethernet);
                Ok(routed.flat_map(routes).collect())
            }
            // Each fourth kind asks, and the others would change something.
            (kind, _) if kind % 4 == 2 => Err(libc::EOPNOTSUPP),
            _ => Err(libc::EPERM),
        }
    }

    /// Whether a request for one link has the index or the name of `interface`.
    fn names(&self, interface: &Device) -> bool {
        let mut name = attribute(libc::IFLA_IFNAME, interface.interface.name().to_bytes_with_nul());
        name.truncate(name[0].into());
        self.body.get(4..8) == Some(&index(interface))
            || self.body.windows(name.len()).any(|part| part == name)
    }
}

/// A `struct ifinfomsg` and its attributes.
fn link(own: &Device) -> Vec<u8> {
    const OPERATIONAL: u8 = 6;
    [
        &[0; 2][..],
        &own.interface.hardware_type().to_ne_bytes(),
        &index(own),
        &own.interface.flags().to_ne_bytes(),
        &[0; 4],
        &attribute(libc::IFLA_IFNAME, own.interface.name().to_bytes_with_nul()),
        &attribute(libc::IFLA_MTU, &own.mtu.to_ne_bytes()),
        &attribute(libc::IFLA_OPERSTATE, &[OPERATIONAL]),
        &attribute(libc::IFLA_ADDRESS, &own.hardware_address),
    ]
    .concat()
}

/// A `struct ifaddrmsg` and its attributes.
fn address((own, assigned): (&Device, Assigned)) -> Vec<u8> {
    let Assigned { ip, prefix } = assigned;
    let scope = if ip.is_loopback() { RT_SCOPE_HOST } else { RT_SCOPE_UNIVERSE };
    let mut entry = [[family(ip), prefix, libc::IFA_F_PERMANENT as u8, scope], index(own)].concat();
    entry.extend(address_attribute(libc::IFA_ADDRESS, ip));
    if ip.is_ipv4() {
        entry.extend(address_attribute(libc::IFA_LOCAL, ip));
        entry.extend(attribute(libc::IFA_LABEL, own.interface.name().to_bytes_with_nul()));
    }
    if let Some(broadcast) = assigned.broadcast() {
        entry.extend(address_attribute(libc::IFA_BROADCAST, broadcast));
    }
    entry
}

/// The default route and that of the network, each a `struct rtmsg` and its attributes.
fn routes((own, assigned): (&Device, Assigned)) -> [Vec<u8>; 2] {
    let Assigned { ip, prefix } = assigned;
    let route = |prefix, scope, way: Vec<u8>| {
        let (table, origin, kind) = (libc::RT_TABLE_MAIN, libc::RTPROT_BOOT, libc::RTN_UNICAST);
        [
            &[family(ip), prefix, 0, 0, table, origin, scope, kind, 0, 0, 0, 0][..],
            &way,
            &address_attribute(libc::RTA_PREFSRC, ip),
            &attribute(libc::RTA_OIF, &index(own)),
        ]
        .concat()
    };
    [
        route(0, RT_SCOPE_UNIVERSE, address_attribute(libc::RTA_GATEWAY, gateway(ip))),
        route(prefix, RT_SCOPE_LINK, address_attribute(libc::RTA_DST, assigned.network())),
    ]
}

fn index(own: &Device) -> [u8; 4] {
    (own.interface as u32).to_ne_bytes()
}

fn family(ip: IpAddr) -> u8 {
    (if ip.is_ipv4() { AF_INET } else { AF_INET6 }) as u8
}

fn address_attribute(kind: u16, ip: IpAddr) -> Vec<u8> {
    match ip {
        IpAddr::V4(ip) => attribute(kind, &ip.octets()),
        IpAddr::V6(ip) => attribute(kind, &ip.octets()),
    }
}

/// A `struct rtattr` and its value.
fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let length = 4 + value.len();
    let mut bytes = [&(length as u16).to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(length.next_multiple_of(4), 0);
    bytes
}

#[cfg(test)]
mod tests {
    use sim_kernel::HostId;

    use super::*;
    use crate::net::fuzz::damaged;
    use crate::net::wire::Wire;

    #[test]
    fn damaged_requests_get_whole_replies_or_none() {
        let interfaces = Wire::default().interfaces(HostId::TEST);
        let request = |kind: u16, flags: u16| {
            let flags = (flags | libc::NLM_F_REQUEST as u16).to_ne_bytes();
            [
                &32_u32.to_ne_bytes()[..],
                &kind.to_ne_bytes(),
                &flags,
                &[0; 12],
                &[2, 0, 0, 0],
                &[0; 8],
            ]
            .concat()
        };
        let dumps = [libc::RTM_GETLINK, libc::RTM_GETADDR, libc::RTM_GETROUTE];
        let sample =
            [dumps.map(|kind| request(kind, DUMP)).concat(), request(dumps[0], 0)].concat();
        assert_eq!(answer(&sample, 1, &interfaces).len(), 7);
        for reply in damaged(&sample, 3000).flat_map(|bytes| answer(&bytes, 1, &interfaces)) {
            let mut rest = &reply[..];
            while Request::take(&mut rest).is_some() {}
            assert!(rest.is_empty() && !reply.is_empty());
        }
    }
}
