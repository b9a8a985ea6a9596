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
mod interfaces;
mod links;
mod marks;
mod names;
mod options;
mod ports;
mod protocol;
mod socket;
mod tcp;
mod udp;
mod unix;
mod wire;

use std::collections::BTreeSet;

use sim_kernel::slab::Slab;
use sim_kernel::{End, HostId, cpu};

pub use address::{Address, Family, UnixName};
pub use control::{
    addresses, calm, change_links, change_name, check_address, disturb, listening,
    note_unsupported, region, resolve, reverse, set_address, set_bandwidth, set_region,
    split_reads,
};
pub use disturbance::Disturbance;
pub use interfaces::{AddressError, IPV4_BROADCAST, IPV4_PREFIX, IPV6_PREFIX, Interface};
pub use links::{Group, RegionId, Setting};
pub use names::{LookupError, NameChange};
pub use options::{Name as OptionName, Value as OptionValue};
pub use protocol::{Arrival, Kind, Outgoing, Received};
pub use socket::{Flags, Socket};

use control::Waiters;
use names::Names;
use wire::{Body, Packet, Wire};

#[derive(Default)]
pub(crate) struct Net {
    wire: Wire,
    tcp: Slab<tcp::Tcp>,
    udp: Slab<udp::Udp>,
    groups: udp::Memberships,
    payloads: udp::Payloads,
    unix: unix::Sockets,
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
        self.remarks.0.iter().cloned().collect()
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
            Body::Refusal(refusal) => udp::refused(self, refusal),
        }
    }
}

/// What a failure report should say about the network: names and addresses that led nowhere.
#[derive(Default)]
struct Remarks(BTreeSet<String>);

impl Remarks {
    /// A scanner could make any number, and the first few tell the story.
    const LIMIT: usize = 16;

    fn add(&mut self, remark: impl FnOnce() -> String) {
        if self.0.len() < Self::LIMIT {
            self.0.insert(remark());
        }
    }

    fn only_on_loopback(&mut self, host: HostId, port: u16) {
        self.add(|| {
            format!(
                "host {:?} refused another on port {port}, which it has bound only on loopback \
                 (bind 0.0.0.0 or [::] to be reached from other hosts)",
                sim_kernel::host::name(host),
            )
        });
    }

    fn unknown_address(&mut self, from: HostId, address: std::net::SocketAddr) {
        self.add(|| {
            format!(
                "host {:?} tried to reach {address}, an address that no host has \
                 (to stand a fake in for it, see `HostBuilder::address`)",
                sim_kernel::host::name(from),
            )
        });
    }
}
