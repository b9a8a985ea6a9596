//! The network: sockets, names, and the links between hosts.
//!
//! All of it is one part of the OS, `Net`. A [`Socket`] is a handle that turns each call into one visit
//! to it, and blocks between visits if it must. The protocols never block: they change their own
//! state and hand packets to the `Wire`, which delivers each as a kernel event, or before the
//! visit ends if it stays on the host.

mod address;
mod buffers;
mod control;
mod delay;
mod dice;
mod disturbance;
mod dns;
#[cfg(test)]
mod fuzz;
mod interfaces;
mod links;
mod marks;
mod names;
mod netlink;
mod options;
mod ports;
mod protocol;
mod remarks;
mod socket;
mod tcp;
mod udp;
mod unix;
mod wire;

use sim_kernel::slab::Slab;
use sim_kernel::{End, HostId, cpu};

pub use address::{Address, Family, Interface, UnixName};
pub use control::{
    addresses, calm, change_links, change_name, check_address, disturb, disturb_lookups,
    interfaces, listening, note_unsupported, region, renumber, reset_connections, resolve, reverse,
    set_address, set_bandwidth, set_region, split_reads,
};
pub use disturbance::Disturbance;
pub use interfaces::{AddressError, Assigned, Device};
pub use links::{Group, RegionId, Setting};
pub use names::{LookupError, LookupTrouble, NameChange};
pub use options::{Name as OptionName, Value as OptionValue};
pub use protocol::{Arrival, Kind, Outgoing, Received};
pub use socket::{Flags, Socket};

use control::Waiters;
use names::Names;
use remarks::Remarks;
use wire::{Body, Packet, Wire};

#[derive(Default)]
pub(crate) struct Net {
    wire: Wire,
    tcp: Slab<tcp::Tcp>,
    udp: Slab<udp::Udp>,
    groups: udp::Memberships,
    payloads: udp::Payloads,
    unix: unix::Sockets,
    netlink: Slab<netlink::Netlink>,
    names: Names,
    waiters: Waiters,
    remarks: Remarks,
}

/// Visits the network, and delivers whatever the visit sent over loopback before returning.
#[inline(always)]
fn visit<R>(f: impl FnOnce(&mut Net) -> R) -> R {
    crate::with(|os| {
        let net = &mut *os.net.borrow_mut();
        let result = f(net);
        if net.wire.has_immediate() {
            net.deliver_immediate();
        }
        result
    })
}

/// The host's processes have closed their sockets. What is left is what its kernel held.
pub(crate) fn host_went_down(host: HostId, how: End) {
    crate::with(|os| unix::purge_host(&mut os.net.borrow_mut(), host));
    unix::release_passed(how);
    if how == End::PowerCut {
        crate::with(|os| tcp::forget_host(&mut os.net.borrow_mut(), host));
    }
}

impl Net {
    /// Tells [`activity`](crate::activity) of what is sent from now on.
    pub(crate) fn report_sends(&mut self) {
        self.wire.is_watched = true;
    }

    pub(crate) fn notes(&self) -> Vec<String> {
        self.remarks.all()
    }

    #[inline(never)]
    fn deliver_immediate(&mut self) {
        while let Some(packet) = self.wire.next_immediate() {
            self.deliver(packet);
        }
        if self.wire.has_woken_locally.take() {
            cpu::charge(cpu::cost_of_waking());
        }
    }

    #[inline(always)]
    fn deliver(&mut self, packet: Packet) {
        match packet.body {
            Body::Syn(syn) => tcp::syn_arrived(self, packet.from, packet.to, *syn),
            Body::Segment(segment) => tcp::segment_arrived(self, packet.from, packet.to, segment),
            Body::Datagram(datagram) => udp::arrived(self, packet.from, packet.to, datagram),
            Body::Refusal(datagram) => udp::refused(self, *datagram),
        }
    }
}
