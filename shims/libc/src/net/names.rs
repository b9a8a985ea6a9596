//! The resolver.
//!
//! Names are turned into addresses here. glibc then builds the answer from those, with lookups
//! forbidden, so that services and hints work as always and its own `freeaddrinfo` frees it.

use std::ffi::{CStr, CString, c_char, c_int};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ptr;

use libc::{addrinfo, sockaddr, socklen_t};
use sim_kernel::outside;
use sim_os::net::{self, Address, Family, LookupError};
use sim_os::syscall::decode_address;

use crate::bridge;
use crate::machine::copy_name;
use crate::real::door;

door! {
    fn getaddrinfo(
        node: *const c_char,
        service: *const c_char,
        hints: *const addrinfo,
        out: *mut *mut addrinfo,
    ) -> c_int where (!bridge::is_open()) {
        if node.is_null() && service.is_null() {
            return libc::EAI_NONAME;
        }
        // SAFETY: the caller gives a C string or null, and hints or null. Zeroes are valid hints.
        let (node, hints) = unsafe {
            let node = (!node.is_null()).then(|| CStr::from_ptr(node));
            (node, hints.as_ref().copied().unwrap_or(std::mem::zeroed()))
        };
        let query = Query { service, hints };
        match query.answer(node) {
            // SAFETY: the caller gives somewhere to put the list.
            Ok(list) => unsafe { out.write(list) },
            Err(code) => return code,
        }
        0
    } else if (bridge::can_wait()) {
        // SAFETY: the caller meant to call this very function.
        bridge::aside(|| unsafe { getaddrinfo::real(node, service, hints, out) })
    }

    fn getnameinfo(
        name: *const sockaddr,
        length: socklen_t,
        host: *mut c_char,
        host_room: socklen_t,
        service: *mut c_char,
        service_room: socklen_t,
        flags: c_int,
    ) -> c_int where (!bridge::is_open()) {
        let wants_name = !host.is_null() && host_room > 0 && flags & libc::NI_NUMERICHOST == 0;
        // SAFETY: the caller gives an address of that length.
        let found = match (!name.is_null()).then(|| decode_address(unsafe { std::slice::from_raw_parts(name.cast(), length as usize) })) {
            Some(Ok(Address::Inet(address))) if wants_name => net::reverse(address.ip()),
            _ => None,
        };
        let Some(found) = found else {
            let flags = flags | libc::NI_NUMERICHOST;
            // SAFETY: the arguments are the caller's.
            return outside(|| unsafe {
                getnameinfo::real(name, length, host, host_room, service, service_room, flags)
            });
        };
        // SAFETY: the arguments are the caller's.
        unsafe {
            if !copy_name(found.as_bytes(), host, host_room as usize) {
                return libc::EAI_OVERFLOW;
            }
            let (none, flags) = (ptr::null_mut(), flags & !libc::NI_NAMEREQD);
            if service.is_null() || service_room == 0 {
                return 0;
            }
            outside(|| getnameinfo::real(name, length, none, 0, service, service_room, flags))
        }
    } else if (bridge::can_wait()) {
        // SAFETY: the caller meant to call this very function.
        bridge::aside(|| unsafe { getnameinfo::real(name, length, host, host_room, service, service_room, flags) })
    }
}

/// `service` is the caller's C string, or null.
struct Query {
    service: *const c_char,
    hints: addrinfo,
}

impl Query {
    fn answer(&self, node: Option<&CStr>) -> Result<*mut addrinfo, c_int> {
        let Some(node) = node else { return self.list(&self.local_addresses()) };
        match self.numeric(node) {
            Err(libc::EAI_NONAME) if !self.has(libc::AI_NUMERICHOST) && !node.is_empty() => {}
            outcome => return outcome,
        }
        let found = net::resolve(&node.to_string_lossy(), self.family());
        let list = self.list(&found.map_err(|error| match error {
            LookupError::Unknown => libc::EAI_NONAME,
            LookupError::Unavailable => libc::EAI_AGAIN,
        })?)?;
        if self.has(libc::AI_CANONNAME) {
            // SAFETY: the list has a first entry, whose name glibc allocated and will free.
            outside(|| unsafe {
                libc::free((*list).ai_canonname.cast());
                (*list).ai_canonname = libc::strdup(node.as_ptr());
            });
        }
        Ok(list)
    }

    fn has(&self, flag: c_int) -> bool {
        self.hints.ai_flags & flag != 0
    }

    fn family(&self) -> Option<Family> {
        match self.hints.ai_family {
            libc::AF_INET => Some(Family::V4),
            libc::AF_INET6 => Some(Family::V6),
            _ => None,
        }
    }

    /// What no name at all stands for.
    fn local_addresses(&self) -> Vec<IpAddr> {
        let (v4, v6) = if self.has(libc::AI_PASSIVE) {
            (Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into())
        } else {
            (Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into())
        };
        match self.family() {
            Some(Family::V4) => vec![v4],
            Some(Family::V6) => vec![v6],
            _ => vec![v4, v6],
        }
    }

    /// Only the service can be at fault, so a failure comes before anything is allocated.
    fn list(&self, addresses: &[IpAddr]) -> Result<*mut addrinfo, c_int> {
        let mut head = ptr::null_mut();
        let mut end = &raw mut head;
        for address in addresses {
            let text = CString::new(address.to_string()).expect("an address has no NUL");
            // SAFETY: `end` points to `head` or to the link of an entry that glibc has just made.
            unsafe {
                *end = self.numeric(&text)?;
                while !(*end).is_null() {
                    end = &raw mut (**end).ai_next;
                }
            }
        }
        Ok(head)
    }

    /// `AI_ADDRCONFIG` would consult the real machine's interfaces.
    fn numeric(&self, node: &CStr) -> Result<*mut addrinfo, c_int> {
        let ai_flags = self.hints.ai_flags & !libc::AI_ADDRCONFIG | libc::AI_NUMERICHOST;
        let (hints, mut list) = (addrinfo { ai_flags, ..self.hints }, ptr::null_mut());
        // SAFETY: the strings and the hints are valid.
        match outside(|| unsafe {
            getaddrinfo::real(node.as_ptr(), self.service, &hints, &mut list)
        }) {
            0 => Ok(list),
            code => Err(code),
        }
    }
}
