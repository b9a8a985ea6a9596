//! What tests and resolvers ask of the network as a whole.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::future::poll_fn;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::num::NonZeroU64;
use std::task::{Poll, Waker};

use sim_kernel::{HostId, cpu, host, process, thread, wake_later};

use super::disturbance::Disturbance;
use super::interfaces::{AddressError, Device};
use super::links::{Group, RegionId, Setting, sorted};
use super::names::{LookupError, LookupTrouble, NameChange};
use super::{Family, Net, marks, tcp, udp, visit};

/// The IPv4 and IPv6 addresses of `host`.
pub fn addresses(host: HostId) -> (Ipv4Addr, Ipv6Addr) {
    visit(|net| (net.wire.addresses.v4(host), net.wire.addresses.v6(host)))
}

/// The interfaces of `host`.
pub fn interfaces(host: HostId) -> [Device; 2] {
    visit(|net| net.wire.interfaces(host))
}

/// Gives `host`, which has no power, new addresses. What is sent to the old ones vanishes.
pub fn renumber(host: HostId) {
    change(|net| {
        let addresses = &mut net.wire.addresses;
        let old: [IpAddr; 2] = [addresses.v4(host).into(), addresses.v6(host).into()];
        addresses.renumber(host);
        let gone = Vec::from_iter(old.into_iter().filter(|&ip| !addresses.is_own(host, ip)));
        tcp::strand(net, &gone);
    });
}

/// Whether a host could be given the address `ip`.
pub fn check_address(ip: IpAddr) -> Result<(), AddressError> {
    visit(|net| net.wire.addresses.check_choice(ip))
}

/// Gives `host` the address `ip` in place of its own of that family.
pub fn set_address(host: HostId, ip: IpAddr) -> Result<(), AddressError> {
    visit(|net| net.wire.addresses.choose(host, ip))
}

/// The region called `name`.
pub fn region(name: &str) -> RegionId {
    visit(|net| net.wire.links.region(name))
}

/// Puts `host` in `region`.
pub fn set_region(host: HostId, region: RegionId) {
    visit(|net| net.wire.links.set_region(host, region));
}

/// Limits what `host` sends, and what it receives, over all its links together.
pub fn set_bandwidth(host: HostId, bytes_per_second: NonZeroU64) {
    change(|net| net.wire.set_bandwidth(host, bytes_per_second));
}

/// Whether a TCP read between hosts may stop short of what has arrived.
pub fn split_reads(split: bool) {
    change(|net| net.wire.whole_reads = !split);
}

/// Applies `setting` to every link that leads from one group to the other.
pub fn change_links(from: &Group, to: &Group, setting: Setting) {
    change(|net| {
        net.wire.links.change(from, to, setting);
        marks::changed(&net.wire.links, from, to, setting);
        if matches!(setting, Setting::Held(false)) {
            net.wire.release();
        }
    });
}

/// Makes every link from one group to the other worse, until [`calm`] is called with `id`.
pub fn disturb(id: u64, from: &Group, to: &Group, disturbance: Disturbance) {
    change(|net| net.wire.links.disturb(id, from, to, disturbance));
}

/// Makes the lookups of `host` worse, until [`calm`] is called with `id`.
pub fn disturb_lookups(id: u64, host: HostId, trouble: LookupTrouble) {
    change(|net| net.names.disturb(id, host, trouble));
}

/// Ends the disturbances with this `id`.
pub fn calm(id: u64) {
    change(|net| {
        net.wire.links.calm(id);
        net.names.calm(id);
    });
}

/// Resets both ends of every TCP connection between two groups.
pub fn reset_connections(a: &Group, b: &Group) {
    change(|net| tcp::reset_connections(net, &sorted(a), &sorted(b)));
}

/// Changes what looking up `name` does.
pub fn change_name(name: &str, how: NameChange) {
    change(|net| net.names.change(name, how));
}

/// Looks up `name`, blocking the thread if the name is slow.
pub fn resolve(name: &str, family: Option<Family>) -> Result<Vec<IpAddr>, LookupError> {
    cpu::catch_up();
    let asker = host::current();
    let delay = visit(|net| net.names.delay(asker, name));
    if !delay.is_zero() {
        thread::sleep(delay);
    }
    visit(|net| net.look_up(asker, name, family))
}

/// The name of whoever has `ip`.
pub fn reverse(ip: IpAddr) -> Option<String> {
    visit(|net| net.name_of(ip))
}

/// Waits until `host` has a TCP listener or a UDP socket on `port`.
pub async fn listening(host: HostId, port: u16) {
    poll_fn(|context| {
        if cpu::try_catch_up().is_err() {
            return Poll::Pending;
        }
        visit(|net| {
            if tcp::is_listening(net, host, port) || udp::is_bound(net, host, port) {
                return Poll::Ready(());
            }
            net.waiters.add(host, port, context.waker());
            Poll::Pending
        })
    })
    .await;
}

/// Has the report of a failure, if there is one, say that `call` was refused.
pub fn note_unsupported(call: impl Display) {
    visit(|net| net.remarks.add(|| format!("{call} was refused: it is not simulated")));
}

fn change(f: impl FnOnce(&mut Net)) {
    cpu::catch_up();
    if !process::is_dead() {
        visit(f);
    }
}

/// Those who wait for a port to be bound.
#[derive(Default)]
pub struct Waiters(BTreeMap<(HostId, u16), Vec<Waker>>);

impl Waiters {
    fn add(&mut self, host: HostId, port: u16, waker: &Waker) {
        let wakers = self.0.entry((host, port)).or_default();
        if !wakers.iter().any(|known| known.will_wake(waker)) {
            wakers.push(sim_kernel::keep_waker(waker));
        }
    }

    pub fn bound(&mut self, host: HostId, port: u16) {
        self.0.remove(&(host, port)).into_iter().flatten().for_each(wake_later);
    }
}
