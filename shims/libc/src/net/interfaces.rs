//! The two interfaces that every host has.

use std::ffi::{CStr, c_char, c_int, c_uint};
use std::net::IpAddr;
use std::ptr;

use libc::{ifaddrs, sockaddr, sockaddr_storage};
use sim_kernel::host;
use sim_os::net::{self, Address, Assigned, Interface};
use sim_os::syscall::encode_address;

use crate::bridge;
use crate::real::{door, refuse, set_errno};

#[repr(C)]
struct Entry {
    link: ifaddrs,
    /// The address, the mask and the broadcast address.
    storage: [sockaddr_storage; 3],
}

door! {
    /// The list is one block, as glibc's is, so that its `freeifaddrs` frees it.
    fn getifaddrs(out: *mut *mut ifaddrs) -> c_int where (!bridge::is_open()) {
        let devices = net::interfaces(host::current());
        let of_family = |family: usize| devices.map(|own| (own.interface, own.addresses[family]));
        let all = [of_family(0), of_family(1)].concat();
        // SAFETY: zeroes are a valid `Entry`, and the caller gives somewhere to put the list.
        unsafe {
            let block = libc::calloc(all.len(), size_of::<Entry>()).cast::<Entry>();
            if block.is_null() {
                return refuse(libc::ENOMEM);
            }
            let mut link = out;
            for (index, (interface, assigned)) in all.into_iter().enumerate() {
                let entry = &mut *block.add(index);
                entry.fill(interface, assigned);
                link.write(&raw mut entry.link);
                link = &raw mut entry.link.ifa_next;
            }
        }
        0
    }

    fn if_nametoindex(name: *const c_char) -> c_uint where (!bridge::is_open()) {
        // SAFETY: the caller gives a C string.
        let name = unsafe { CStr::from_ptr(name) };
        let found = Interface::ALL.into_iter().find(|known| known.name() == name);
        found.map_or_else(|| { set_errno(libc::ENODEV); 0 }, |interface| interface as c_uint)
    }

    fn if_indextoname(index: c_uint, out: *mut c_char) -> *mut c_char where (!bridge::is_open()) {
        match Interface::ALL.into_iter().find(|&interface| interface as c_uint == index) {
            // SAFETY: the caller gives room for any interface's name.
            Some(interface) => unsafe { libc::strcpy(out, interface.name().as_ptr()) },
            None => refuse(libc::ENXIO),
        }
    }
}

impl Entry {
    fn fill(&mut self, interface: Interface, assigned: Assigned) {
        let [for_ip, for_mask, for_broadcast] = &mut self.storage;
        self.link.ifa_name = interface.name().as_ptr().cast_mut();
        self.link.ifa_flags = interface.flags();
        self.link.ifa_addr = store(assigned.ip, for_ip);
        self.link.ifa_netmask = store(assigned.mask(), for_mask);
        if let Some(broadcast) = assigned.broadcast() {
            self.link.ifa_ifu = store(broadcast, for_broadcast);
        }
    }
}

fn store(ip: IpAddr, storage: &mut sockaddr_storage) -> *mut sockaddr {
    let (out, bytes) = (ptr::from_mut(storage), encode_address(&Address::Inet((ip, 0).into())));
    // SAFETY: any address fits in `storage`.
    unsafe { out.cast::<u8>().copy_from(bytes.as_ptr(), bytes.len()) };
    out.cast()
}
