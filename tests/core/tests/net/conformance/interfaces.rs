//! Asking the kernel about interfaces, as Go's and glibc's own code does.

use std::io::Read;
use std::os::fd::AsRawFd;

use socket2::{Domain, Socket, Type};

type Attribute = (u16, Vec<u8>);

/// The entries of a netlink dump: each has a `fixed` part, and then attributes by their type.
fn dump(kind: u16, family: i32, fixed: usize) -> Vec<(Vec<u8>, Vec<Attribute>)> {
    let mut socket = Socket::new(libc::AF_NETLINK.into(), Type::RAW, None).unwrap();
    let flags = (libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16;
    let start = [&17_u32.to_ne_bytes()[..], &kind.to_ne_bytes(), &flags.to_ne_bytes()].concat();
    socket.send(&[&start, &7_u32.to_ne_bytes()[..], &[0; 4], &[family as u8]].concat()).unwrap();
    let number = |bytes: &[u8], at: usize| u16::from_ne_bytes([bytes[at], bytes[at + 1]]);
    let (mut entries, mut buffer) = (Vec::new(), vec![0; 1 << 15]);
    loop {
        let size = socket.read(&mut buffer).unwrap();
        let mut rest = &buffer[..size];
        while !rest.is_empty() {
            let message = rest.split_off(..usize::from(number(rest, 0))).unwrap();
            assert_eq!(number(message, 8), 7, "a reply has the sequence number of its request");
            if i32::from(number(message, 4)) == libc::NLMSG_DONE {
                return entries;
            }
            let (head, mut tail) = message[16..].split_at(fixed);
            let attribute = || {
                let length = usize::from(number(tail.get(..4)?, 0));
                let whole = tail.split_off(..length.next_multiple_of(4))?;
                Some((number(whole, 2), whole[4..length].to_vec()))
            };
            entries.push((head.to_vec(), std::iter::from_fn(attribute).collect()));
        }
    }
}

async fn netlink_lists_loopback_first() {
    let (link, attributes) = &dump(libc::RTM_GETLINK, libc::AF_UNSPEC, 16)[0];
    assert_eq!(
        link[2..8],
        [&libc::ARPHRD_LOOPBACK.to_ne_bytes()[..], &1_u32.to_ne_bytes()].concat()
    );
    assert!(attributes.contains(&(libc::IFLA_IFNAME, b"lo\0".into())));
    assert!(attributes.contains(&(libc::IFLA_MTU, 65_536_u32.to_ne_bytes().into())));

    let addresses = dump(libc::RTM_GETADDR, libc::AF_INET, 8);
    assert!(addresses.iter().all(|(address, _)| i32::from(address[0]) == libc::AF_INET));
    let (address, attributes) = &addresses[0];
    assert_eq!(address[1..4], [8, libc::IFA_F_PERMANENT as u8, libc::RT_SCOPE_HOST]);
    assert!(attributes.contains(&(libc::IFA_LOCAL, vec![127, 0, 0, 1])));
}

async fn a_socket_answers_for_an_interface_by_name() {
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None).unwrap();
    let ask = |request, name: &[u8]| {
        let mut buffer = [0; size_of::<libc::ifreq>()];
        buffer[..name.len()].copy_from_slice(name);
        // SAFETY: each of these requests takes an `ifreq`.
        let result = unsafe { libc::ioctl(socket.as_raw_fd(), request, buffer.as_mut_ptr()) };
        (result == 0).then(|| buffer[libc::IFNAMSIZ..][..8].to_vec())
    };
    assert_eq!(ask(libc::SIOCGIFINDEX, b"lo").unwrap()[..4], 1_u32.to_ne_bytes());
    assert_eq!(ask(libc::SIOCGIFADDR, b"lo").unwrap()[4..], [127, 0, 0, 1]);
    assert_eq!(ask(libc::SIOCGIFNETMASK, b"lo").unwrap()[4..], [255, 0, 0, 0]);
    assert_eq!(ask(libc::SIOCGIFINDEX, b"lot"), None);
}

#[sim::test(seeds = 1)]
async fn the_default_route_leads_out_of_the_hosts_own_address() {
    let std::net::IpAddr::V4(own) = sim::Host::current().ip() else { unreachable!() };
    let routes = dump(libc::RTM_GETROUTE, libc::AF_INET, 12);
    let (_, default) = routes.iter().find(|(route, _)| route[1] == 0).unwrap();
    assert!(default.contains(&(libc::RTA_PREFSRC, own.octets().into())));
    assert!(default.contains(&(libc::RTA_OIF, 2_u32.to_ne_bytes().into())));
}

conformance! {
    netlink_lists_loopback_first,
    a_socket_answers_for_an_interface_by_name,
}
