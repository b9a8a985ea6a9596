//! The two interfaces that every host has.

use std::ffi::{CStr, c_char, c_int, c_uint};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ptr;

use libc::{ifaddrs, sockaddr, sockaddr_storage};
use sim_kernel::host;
use sim_os::net::{self, Address, IPV4_BROADCAST, IPV4_PREFIX, IPV6_PREFIX, Interface};
use sim_os::syscall::encode_address;

use crate::bridge;
use crate::real::{door, refuse, set_errno};

const LOOPBACK: &CStr = c"lo";
const ETHERNET: &CStr = c"eth0";
const NAMES: [(Interface, &CStr); 2] =
    [(Interface::Loopback, LOOPBACK), (Interface::Ethernet, ETHERNET)];

#[repr(C)]
struct Entry {
    link: ifaddrs,
    /// The address, the mask and the broadcast address.
    storage: [sockaddr_storage; 3],
}

door! {
    /// The list is one block, as glibc's is, so that its `freeifaddrs` frees it.
    fn getifaddrs(out: *mut *mut ifaddrs) -> c_int where (!bridge::is_open()) {
        let (v4, v6) = net::addresses(host::current());
        let all = [
            (Ipv4Addr::LOCALHOST.into(), 8),
            (v4.into(), IPV4_PREFIX),
            (Ipv6Addr::LOCALHOST.into(), 128),
            (v6.into(), IPV6_PREFIX),
        ];
        // SAFETY: zeroes are a valid `Entry`, and the caller gives somewhere to put the list.
        unsafe {
            let block = libc::calloc(all.len(), size_of::<Entry>()).cast::<Entry>();
            if block.is_null() {
                return refuse(libc::ENOMEM);
            }
            let mut link = out;
            for (index, (ip, prefix)) in all.into_iter().enumerate() {
                let entry = &mut *block.add(index);
                entry.fill(ip, prefix);
                link.write(&raw mut entry.link);
                link = &raw mut entry.link.ifa_next;
            }
        }
        0
    }

    fn if_nametoindex(name: *const c_char) -> c_uint where (!bridge::is_open()) {
        // SAFETY: the caller gives a C string.
        let name = unsafe { CStr::from_ptr(name) };
        let found = NAMES.iter().find(|(_, known)| *known == name);
        found.map_or_else(|| { set_errno(libc::ENODEV); 0 }, |&(interface, _)| interface as c_uint)
    }

    fn if_indextoname(index: c_uint, out: *mut c_char) -> *mut c_char where (!bridge::is_open()) {
        match NAMES.iter().find(|&&(interface, _)| interface as c_uint == index) {
            // SAFETY: the caller gives room for any interface's name.
            Some((_, name)) => unsafe { libc::strcpy(out, name.as_ptr()) },
            None => refuse(libc::ENXIO),
        }
    }
}

impl Entry {
    fn fill(&mut self, ip: IpAddr, prefix: u32) {
        let (name, flags) = if ip.is_loopback() {
            (LOOPBACK, libc::IFF_LOOPBACK)
        } else {
            (ETHERNET, libc::IFF_BROADCAST | libc::IFF_MULTICAST)
        };
        let mask = match ip {
            IpAddr::V4(_) => Ipv4Addr::from_bits(u32::MAX << (32 - prefix)).into(),
            IpAddr::V6(_) => Ipv6Addr::from_bits(u128::MAX << (128 - prefix)).into(),
        };
        let [for_ip, for_mask, for_broadcast] = &mut self.storage;
        self.link.ifa_name = name.as_ptr().cast_mut();
        self.link.ifa_flags = (libc::IFF_UP | libc::IFF_RUNNING | flags) as c_uint;
        self.link.ifa_addr = store(ip, for_ip);
        self.link.ifa_netmask = store(mask, for_mask);
        if ip.is_ipv4() && !ip.is_loopback() {
            self.link.ifa_ifu = store(IPV4_BROADCAST.into(), for_broadcast);
        }
    }
}

fn store(ip: IpAddr, storage: &mut sockaddr_storage) -> *mut sockaddr {
    let (out, bytes) = (ptr::from_mut(storage), encode_address(&Address::Inet((ip, 0).into())));
    // SAFETY: any address fits in `storage`.
    unsafe { out.cast::<u8>().copy_from(bytes.as_ptr(), bytes.len()) };
    out.cast()
}
