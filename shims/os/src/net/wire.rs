//! Carries packets between hosts: delay, bandwidth, loss, partitions and holds.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::net::IpAddr;
use std::num::NonZeroU64;
use std::time::Duration;

use sim_kernel::event::{self, Event};
use sim_kernel::{Cpu, HostId, Time, clock, cpu, host};

use super::delay::Delay;
use super::dice::Dice;
use super::interfaces::{Addresses, Device};
use super::links::{Link, Links};
use super::ports::Ports;
use super::{marks, tcp, udp, visit};
use crate::activity::{self, Act};

/// The most packets that all holds together keep back. Later ones are lost.
const MOST_HELD: usize = 1 << 20;

pub struct Packet {
    pub from: HostId,
    pub to: HostId,
    pub body: Body,
}

pub enum Body {
    Syn(Box<tcp::Syn>),
    Segment(tcp::Segment),
    Datagram(udp::Datagram),
    /// "Port unreachable", with the start of what was sent.
    Refusal(Box<udp::Datagram>),
}

/// The event of a packet's arrival. It is used again for a later one.
struct Flight(Option<Packet>);

impl Event for Flight {
    fn fire(mut self: Box<Self>) {
        visit(|net| {
            let packet = self.0.take().expect("it was launched with one");
            net.wire.spare_flights.push(self);
            if net.wire.admits(packet.from, packet.to) {
                net.deliver(packet);
            } else {
                net.wire.turn_away(packet);
            }
        });
    }
}

/// What the network keeps for each host.
pub struct Machine {
    pub dice: Dice,
    pub tcp_ports: Ports<tcp::Tcp>,
    pub udp_ports: Ports<udp::Udp>,
    limit: Option<Box<Limit>>,
}

/// A host's own bandwidth, which its links share.
struct Limit {
    rate: NonZeroU64,
    outbound: Queue,
    inbound: Queue,
}

/// Packets waiting their turn at a bottleneck.
#[derive(Clone, Copy)]
struct Queue {
    empty_at: Time,
}

impl Queue {
    const EMPTY: Self = Self { empty_at: Time::ZERO };

    /// Adds `bytes` and returns when they will have passed.
    fn join(&mut self, bytes: usize, rate: NonZeroU64) -> Time {
        let nanos = (bytes as u64 * 1_000_000_000).div_ceil(rate.get());
        self.empty_at = self.empty_at.max(clock::now()) + Duration::from_nanos(nanos);
        self.empty_at
    }

    fn bytes_waiting(self, rate: NonZeroU64) -> u64 {
        let wait = self.empty_at.max(clock::now()) - clock::now();
        (wait.as_nanos() * u128::from(rate.get()) / 1_000_000_000) as u64
    }
}

/// The way from one host to another, as it is now.
#[derive(Clone, Copy)]
pub struct Path {
    pub from: HostId,
    pub to: HostId,
    pub link: Link,
    /// The lowest limit of the link and its two ends.
    pub rate: Option<NonZeroU64>,
}

impl Path {
    pub fn is_loopback(&self) -> bool {
        self.from == self.to
    }

    /// What one packet holds beside its IP header, in the family of `ip`.
    #[inline(always)]
    pub fn room(&self, ip: IpAddr) -> usize {
        usize::from(self.link.mtu) - if ip.is_ipv4() { 20 } else { 40 }
    }

    /// Whether a packet sent now is lost.
    pub fn loses(&self, dice: &mut Dice) -> bool {
        self.link.partitioned || dice.happens(self.link.loss)
    }

    /// How long a packet sent now travels.
    #[inline(always)]
    pub fn delay(&self, dice: &mut Dice) -> Delay {
        self.link.latency + dice.up_to(self.link.jitter)
    }
}

#[derive(Default)]
pub struct Wire {
    /// A TCP read gives all that has arrived, where it might otherwise stop anywhere.
    pub whole_reads: bool,
    pub is_watched: bool,
    pub links: Links,
    pub addresses: Addresses,
    dice: Option<Dice>,
    machines: Vec<Machine>,
    has_limits: bool,
    /// Only links with a bandwidth have a queue, and empty ones are swept away.
    queues: BTreeMap<(HostId, HostId), Queue>,
    sweep_at: usize,
    held: Vec<Packet>,
    immediate: VecDeque<Packet>,
    /// The acknowledgement that a change to a socket has just made, and who is to get it.
    pub ack: Option<tcp::HandedAck>,
    #[expect(clippy::vec_box, reason = "the boxes are what is kept")]
    spare_flights: Vec<Box<Flight>>,
    /// Whether the packet being delivered came over loopback.
    on_loopback: bool,
    /// Whether such a packet has woken somebody during this visit.
    pub has_woken_locally: Cell<bool>,
}

impl Wire {
    #[inline]
    pub fn machine(&mut self, host: HostId) -> &mut Machine {
        if self.machines.len() <= host.index() {
            self.add_machines(host);
        }
        &mut self.machines[host.index()]
    }

    #[cold]
    fn add_machines(&mut self, host: HostId) {
        while self.machines.len() <= host.index() {
            let dice = self.dice.get_or_insert_with(Dice::from_seed);
            self.machines.push(Machine {
                dice: dice.labelled(self.machines.len() as u64),
                tcp_ports: Ports::default(),
                udp_ports: Ports::default(),
                limit: None,
            });
        }
    }

    /// Every TCP socket that has a port.
    pub fn tcp_sockets(&self) -> Vec<tcp::TcpId> {
        self.machines.iter().flat_map(|machine| machine.tcp_ports.all()).collect()
    }

    pub fn interfaces(&self, host: HostId) -> [Device; 2] {
        self.addresses.describe(host, self.links.usual_mtu())
    }

    pub fn set_bandwidth(&mut self, host: HostId, rate: NonZeroU64) {
        self.has_limits = true;
        let unused = || Box::new(Limit { rate, outbound: Queue::EMPTY, inbound: Queue::EMPTY });
        self.machine(host).limit.get_or_insert_with(unused).rate = rate;
    }

    #[inline(always)]
    pub fn path(&self, from: HostId, to: HostId) -> Path {
        if from == to {
            return Path { from, to, link: Link::LOOPBACK, rate: None };
        }
        let link = self.links.between(from, to);
        let rate = if self.has_limits { self.least_rate(from, to, &link) } else { link.bandwidth };
        Path { from, to, link, rate }
    }

    #[inline(never)]
    fn least_rate(&self, from: HostId, to: HostId, link: &Link) -> Option<NonZeroU64> {
        let ends = [from, to].into_iter().filter_map(|host| Some(self.limit(host)?.rate));
        ends.chain(link.bandwidth).min()
    }

    /// Queues `bytes` at each bottleneck of `path`, and returns when they will have left.
    #[inline(always)]
    pub fn serialize(&mut self, path: &Path, bytes: usize) -> Time {
        if self.is_watched && bytes > 0 && !path.is_loopback() {
            activity::report(path.from, Act::Sent { to: path.to, bytes });
        }
        if path.rate.is_none() || bytes == 0 { clock::now() } else { self.enqueue(path, bytes) }
    }

    #[inline(never)]
    fn enqueue(&mut self, path: &Path, bytes: usize) -> Time {
        let mut gone = clock::now();
        if let Some(rate) = path.link.bandwidth {
            self.sweep_queues();
            let queue = self.queues.entry((path.from, path.to)).or_insert(Queue::EMPTY);
            gone = gone.max(queue.join(bytes, rate));
        }
        if let Some(limit) = &mut self.machine(path.from).limit {
            gone = gone.max(limit.outbound.join(bytes, limit.rate));
        }
        if let Some(limit) = &mut self.machine(path.to).limit {
            gone = gone.max(limit.inbound.join(bytes, limit.rate));
        }
        gone
    }

    /// When what is queued on `path` will have left its sender, unless nothing there is slow.
    /// The receiver's own limit holds no sender back.
    pub fn clear_at(&self, path: &Path) -> Option<Time> {
        let link = path.link.bandwidth.and(self.queues.get(&(path.from, path.to)));
        let outbound = self.limit(path.from).map(|limit| &limit.outbound);
        link.into_iter().chain(outbound).map(|queue| queue.empty_at).max()
    }

    /// The bytes waiting in the longest queue of `path`.
    pub fn backlog(&self, path: &Path) -> u64 {
        let link = self.queues.get(&(path.from, path.to)).copied().zip(path.link.bandwidth);
        let outbound = self.limit(path.from).map(|limit| (limit.outbound, limit.rate));
        let inbound = self.limit(path.to).map(|limit| (limit.inbound, limit.rate));
        let queues = [link, outbound, inbound].into_iter().flatten();
        queues.map(|(queue, rate)| queue.bytes_waiting(rate)).max().unwrap_or(0)
    }

    /// Sends a packet that has no payload and need not keep its place among others.
    pub fn send(&mut self, packet: Packet, dice: &mut Dice) {
        let path = self.path(packet.from, packet.to);
        if path.loses(dice) {
            self.lose(&packet);
        } else {
            self.launch(packet, clock::now() + path.delay(dice));
        }
    }

    /// Sends a packet for which no socket is responsible.
    pub fn send_from_kernel(&mut self, packet: Packet) {
        let mut dice = self.machine(packet.from).dice.split();
        self.send(packet, &mut dice);
    }

    /// Has `packet` arrive at `arrival`, or within this visit if it stays on its host.
    #[inline(always)]
    pub fn launch(&mut self, packet: Packet, arrival: Time) {
        if packet.from == packet.to {
            return self.hand_over(packet);
        }
        let mut flight = self.spare_flights.pop().unwrap_or_else(|| Box::new(Flight(None)));
        marks::sent(flight.0.get_or_insert(packet), arrival);
        event::schedule_boxed(arrival, flight);
    }

    /// Delivers `packet` within this visit, whatever lies between the hosts.
    pub fn hand_over(&mut self, packet: Packet) {
        self.immediate.push_back(packet);
    }

    /// Lets TCP know that `packet` will not arrive, so that only then does it need a timer.
    #[cold]
    pub fn lose(&mut self, packet: &Packet) {
        marks::lost(packet);
        if let Some(notice) = tcp::notice_of_loss(packet) {
            self.hand_over(notice);
        }
    }

    /// Sends on, in order, the packets whose links are no longer held.
    pub fn release(&mut self) {
        let links = &self.links;
        let freed = self.held.extract_if(.., |p| !links.between(p.from, p.to).held);
        for packet in freed.collect::<Vec<_>>() {
            self.launch(packet, clock::now());
        }
    }

    #[inline(always)]
    pub fn has_immediate(&self) -> bool {
        !self.immediate.is_empty()
    }

    #[inline]
    pub fn next_immediate(&mut self) -> Option<Packet> {
        let packet = self.immediate.pop_front();
        self.on_loopback = packet.as_ref().is_some_and(|packet| packet.from == packet.to);
        packet
    }

    /// How long it takes to wake whoever waits for the packet being delivered. Over loopback the
    /// data is there when the sender's call returns, and the latency is all in the wake.
    pub fn wake_delay(&self) -> Duration {
        if self.on_loopback && cpu::mode() != Cpu::Free {
            cpu::costs().loopback_latency
        } else {
            Duration::ZERO
        }
    }

    /// Whether a packet that has reached the end of its link gets in.
    #[inline(always)]
    fn admits(&self, from: HostId, to: HostId) -> bool {
        let link = self.links.between(from, to);
        !link.partitioned && !link.held && host::is_powered(to)
    }

    #[cold]
    fn turn_away(&mut self, packet: Packet) {
        self.lose(&packet);
        let is_held =
            !self.links.between(packet.from, packet.to).partitioned && host::is_powered(packet.to);
        if is_held && self.held.len() < MOST_HELD {
            self.held.push(packet);
        }
    }

    fn limit(&self, host: HostId) -> Option<&Limit> {
        self.machines.get(host.index())?.limit.as_deref()
    }

    fn sweep_queues(&mut self) {
        if self.queues.len() >= self.sweep_at {
            let now = clock::now();
            self.queues.retain(|_, queue| queue.empty_at > now);
            self.sweep_at = 2 * self.queues.len() + 64;
        }
    }
}
