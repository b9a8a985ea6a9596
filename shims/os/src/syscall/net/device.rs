//! The `ioctl`s of netdevice(7) that ask about interfaces. Any socket takes them.

use std::mem::offset_of;
use std::net::{IpAddr, Ipv4Addr};

use libc::{IFNAMSIZ, c_int, ifconf, ifreq};
use sim_kernel::host;

use super::address::{self, field};
use crate::errno::Errno;
use crate::memory::Ptr;
use crate::net::{self, Address, Device};
use crate::syscall::caller::{Caller, Outcome};

const NO_DEVICE: Errno = Errno(libc::ENODEV);

/// An `ifreq` is a name and then a value.
pub fn ioctl(c: Caller<'_>, request: libc::Ioctl, argument: Ptr<u8>) -> Outcome<()> {
    let devices = net::interfaces(host::current());
    let value: fn(&Device) -> Vec<u8> = match request {
        libc::SIOCGIFCONF => return list(c, &devices, argument),
        libc::SIOCGIFNAME => {
            let index: c_int = c.read(argument.field(IFNAMSIZ))?;
            let found = devices.iter().find(|device| device.interface as c_int == index);
            return c.write_bytes(
                argument,
                found.ok_or(NO_DEVICE)?.interface.name().to_bytes_with_nul(),
            );
        }
        libc::SIOCGIFINDEX => |device| (device.interface as c_int).to_ne_bytes().into(),
        libc::SIOCGIFFLAGS => |device| (device.interface.flags() as u16).to_ne_bytes().into(),
        libc::SIOCGIFMTU => |device| device.mtu.to_ne_bytes().into(),
        libc::SIOCGIFTXQLEN => |_| 1000_u32.to_ne_bytes().into(),
        libc::SIOCGIFADDR => |device| encode(device.addresses[0].ip),
        libc::SIOCGIFNETMASK => |device| encode(device.addresses[0].mask()),
        libc::SIOCGIFBRDADDR => {
            |device| encode(device.addresses[0].broadcast().unwrap_or(Ipv4Addr::UNSPECIFIED.into()))
        }
        libc::SIOCGIFHWADDR => |device| {
            [&device.interface.hardware_type().to_ne_bytes()[..], &device.hardware_address].concat()
        },
        _ => return Err(Errno(libc::ENOTTY).into()),
    };
    let name = c.bytes(argument.span(IFNAMSIZ))?;
    let is_named = |device: &&Device| name.starts_with(device.interface.name().to_bytes_with_nul());
    let value = value(devices.iter().find(is_named).ok_or(NO_DEVICE)?);
    c.write_bytes(argument.field(IFNAMSIZ), &value)
}

/// Fills the buffer of an `ifconf`, or without one says how large it has to be.
fn list(c: Caller<'_>, devices: &[Device], argument: Ptr<u8>) -> Outcome<()> {
    let given = c.bytes(argument.span(size_of::<ifconf>()))?;
    let room = c_int::from_ne_bytes(field(&given, 0)?).max(0) as usize;
    let buffer = usize::from_ne_bytes(field(&given, offset_of!(ifconf, ifc_ifcu))?);
    let count = if buffer == 0 { devices.len() } else { room / size_of::<ifreq>() };
    let entry = |device: &Device| {
        let mut entry = device.interface.name().to_bytes().to_vec();
        entry.resize(IFNAMSIZ, 0);
        entry.extend(encode(device.addresses[0].ip));
        entry.resize(size_of::<ifreq>(), 0);
        entry
    };
    let entries: Vec<u8> = devices.iter().take(count).flat_map(entry).collect();
    if buffer != 0 {
        c.write_bytes((buffer as *mut u8).into(), &entries)?;
    }
    c.write(argument.field(0), &(entries.len() as c_int))
}

fn encode(ip: IpAddr) -> Vec<u8> {
    address::encode(&Address::Inet((ip, 0).into())).to_vec()
}
