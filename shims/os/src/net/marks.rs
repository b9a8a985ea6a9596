//! What a timeline shows of the network. Nothing here may allocate.

use std::fmt::{self, Display, Formatter};

use sim_kernel::trace::{self, Hosts, Mark};
use sim_kernel::{HostId, Time};

use super::links::{Group, Links, Setting};
use super::wire::{Body, Packet};

#[inline]
pub fn sent(Packet { from, to, body }: &Packet, arrival: Time) {
    if trace::is_on() {
        trace::mark(&Mark::Sent { from: *from, to: *to, arrival, what: format_args!("{body}") });
    }
}

pub fn lost(Packet { from, to, body }: &Packet) {
    trace::mark(&Mark::Lost { from: *from, to: *to, what: format_args!("{body}") });
}

/// Settings that have a healthy value are faults. The others are only noted.
pub fn changed(links: &Links, from: &Group, to: &Group, setting: Setting) {
    let each_from = |visit: &mut dyn FnMut(HostId)| links.each_host(from, visit);
    let each_to = |visit: &mut dyn FnMut(HostId)| links.each_host(to, visit);
    let fault = |kind, is_on: bool, state: fmt::Arguments| {
        let from = if *from == Group::All { Hosts::All } else { Hosts::Each(&each_from) };
        let to = if *to == Group::All { Hosts::All } else { Hosts::Each(&each_to) };
        trace::mark(&Mark::LinkFault { from, to, kind, state: is_on.then_some(state) });
    };
    let note = |text: fmt::Arguments| {
        let which = if *to == Group::All { "all" } else { "some" };
        let mut note = |host| {
            trace::mark(&Mark::Note { host, text: format_args!("{text} on {which} links") });
        };
        if *from == Group::All { note(HostId::SHARED) } else { each_from(&mut note) }
    };
    match setting {
        Setting::Partitioned(is_on) => fault("partition", is_on, format_args!("partitioned")),
        Setting::Held(is_on) => fault("hold", is_on, format_args!("held")),
        Setting::Loss(share) => {
            fault("loss", share > 0.0, format_args!("loses {:.1}%", share * 100.0))
        }
        Setting::Duplicate(share) => {
            fault("duplicate", share > 0.0, format_args!("duplicates {:.1}%", share * 100.0));
        }
        Setting::Latency(latency) => note(format_args!("latency {latency:?}")),
        Setting::Jitter(jitter) => note(format_args!("jitter {jitter:?}")),
        Setting::Mtu(mtu) => note(format_args!("MTU {mtu}")),
        Setting::Bandwidth(rate) => note(format_args!("bandwidth {rate} bytes/s")),
    }
}

/// A second line with the first of a packet's bytes, if it has any.
pub fn contents(f: &mut Formatter, bytes: impl Iterator<Item = u8>) -> fmt::Result {
    const SHOWN: usize = 96;
    for (index, byte) in bytes.take(SHOWN + 1).enumerate() {
        match index {
            0 => write!(f, "\n{}", byte.escape_ascii())?,
            SHOWN => write!(f, "…")?,
            _ => write!(f, "{}", byte.escape_ascii())?,
        }
    }
    Ok(())
}

impl Display for Body {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Syn(syn) => write!(f, "TCP connect to port {}", syn.destination.port()),
            Self::Segment(segment) => write!(f, "TCP {}", segment.content),
            Self::Datagram(datagram) => {
                let (length, port) = (datagram.payload.len(), datagram.destination.port());
                write!(f, "UDP to port {port}, {length} B")?;
                contents(f, datagram.payload.iter().copied())
            }
            Self::Refusal(_) => write!(f, "ICMP port unreachable"),
        }
    }
}
