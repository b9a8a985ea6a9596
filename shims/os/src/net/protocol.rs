//! What TCP, UDP and Unix sockets have in common.

use std::net::{IpAddr, Shutdown};
use std::rc::Rc;

use libc::pid_t;
use sim_kernel::{HostId, Time, event, wake_later};

use super::address::{Address, Family, Scope};
use super::buffers::{Sink, Source};
use super::options::{self, Name, Options, Value};
use super::wire::Wire;
use super::{Net, netlink, tcp, udp, unix};
use crate::fd::{Closing, Errno, Held, OpenFile, Readiness, Ready, Result};

/// The type of a socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// `SOCK_STREAM`.
    Stream,
    /// `SOCK_DGRAM`.
    Datagram,
    /// `SOCK_SEQPACKET`.
    SeqPacket,
}

/// Everything about a message to be sent but its bytes.
#[derive(Clone, Default)]
pub struct Outgoing {
    /// Where it goes, if not to the socket's peer.
    pub to: Option<Address>,
    /// The address to send it from: `IP_PKTINFO`.
    pub source: Option<IpAddr>,
    /// Its type of service and ECN bits: `IP_TOS`.
    pub traffic_class: Option<u8>,
    /// Its time to live: `IP_TTL`.
    pub hops: Option<u8>,
    /// The size of the datagrams to cut it into: `UDP_SEGMENT`.
    pub segment_size: Option<u16>,
    /// Whether to wait for more to send with it: `MSG_MORE`.
    pub expects_more: bool,
    /// The files to pass along with it: `SCM_RIGHTS`.
    pub files: Vec<Rc<OpenFile>>,
}

/// The outcome of a receive.
pub struct Received {
    /// The bytes put in the buffers.
    pub copied: usize,
    /// The size of the message. It is more than `copied` if a datagram did not fit.
    pub size: usize,
    /// The sender, if the protocol tells.
    pub from: Option<Address>,
    /// How a UDP datagram arrived.
    pub arrival: Option<Arrival>,
    /// The files that came with it.
    pub files: Vec<Held>,
    /// The process that sent it, if the socket has `SO_PASSCRED`.
    pub sender: Option<pid_t>,
}

impl Received {
    pub(super) fn bytes(count: usize) -> Self {
        Self {
            copied: count,
            size: count,
            from: None,
            arrival: None,
            files: Vec::new(),
            sender: None,
        }
    }
}

/// What control messages can tell about a datagram.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    /// The address it was sent to.
    pub destination: IpAddr,
    /// When it arrived.
    pub time: Time,
    /// Its type of service and ECN bits.
    pub traffic_class: u8,
    /// What is left of its time to live.
    pub hops: u8,
    /// The size of its parts, if `UDP_GRO` has merged several.
    pub segment_size: Option<u16>,
}

/// The state that every socket has.
pub struct Common {
    pub host: HostId,
    pub family: Family,
    pub kind: Kind,
    pub options: Options,
    /// The error that the next call reports: `SO_ERROR`.
    pub error: Option<Errno>,
    pub shut_read: bool,
    pub shut_write: bool,
    /// `None` while no descriptor refers to the socket.
    pub readiness: Option<Rc<Readiness>>,
}

impl Common {
    pub fn new(host: HostId, family: Family, kind: Kind) -> Self {
        Self { readiness: Some(Rc::default()), ..Self::detached(host, family, kind) }
    }

    /// For a socket that has no descriptor until it is accepted.
    pub fn detached(host: HostId, family: Family, kind: Kind) -> Self {
        Self {
            host,
            family,
            kind,
            options: Options::default(),
            error: None,
            shut_read: false,
            shut_write: false,
            readiness: None,
        }
    }

    pub fn scope(&self, ip: IpAddr) -> Scope {
        Scope { ip, v6_only: self.options.is_on(options::V6_ONLY), device: self.options.device() }
    }

    pub fn take_error(&mut self) -> Result<()> {
        self.error.take().map_or(Ok(()), Err)
    }

    pub fn shut(&mut self, how: Shutdown) {
        self.shut_read |= how != Shutdown::Write;
        self.shut_write |= how != Shutdown::Read;
    }

    /// The events that follow from errors and shutdowns.
    pub fn level(&self) -> Ready {
        if let Self { error: None, shut_read: false, .. } = self {
            return Ready::NONE;
        }
        Ready::ERR.when(self.error.is_some())
            | (Ready::IN | Ready::RDHUP).when(self.shut_read)
            | Ready::HUP.when(self.shut_read && self.shut_write)
    }

    #[inline(always)]
    pub fn publish(&self, wire: &Wire, level: Ready, renewed: Ready) {
        let Some(readiness) = &self.readiness else { return };
        readiness.set_and_wake(level, renewed, |waker| match wire.wake_delay() {
            delay if delay.is_zero() => wake_later(waker),
            delay => {
                wire.has_woken_locally.set(true);
                event::schedule(delay, move || waker.wake());
            }
        });
    }

    pub fn set_option(&mut self, name: Name, value: Value) -> Result<()> {
        self.options.set(name, value, self.family, self.kind)
    }
}

/// The socket calls of one protocol, on the id of a socket that has a descriptor. None blocks:
/// `EAGAIN` promises an edge on the socket's readiness when it is worth trying again.
pub trait Protocol {
    fn common<'a>(&self, net: &'a mut Net) -> &'a mut Common;
    fn bind(&self, net: &mut Net, address: &Address) -> Result<()>;
    fn connect(&self, net: &mut Net, address: &Address) -> Result<()>;
    fn send(&self, net: &mut Net, data: Source<'_>, message: &Outgoing) -> Result<usize>;
    fn receive(&self, net: &mut Net, into: &mut Sink<'_, '_>, peek: bool) -> Result<Received>;
    fn shutdown(&self, net: &mut Net, how: Shutdown) -> Result<()>;
    fn local_address(&self, net: &Net) -> Address;
    fn peer_address(&self, net: &Net) -> Result<Address>;
    fn bytes_to_read(&self, net: &mut Net) -> Result<usize>;
    fn set_option(&self, net: &mut Net, name: Name, value: Value) -> Result<()>;
    fn close(&self, net: &mut Net, why: Closing);
    /// Brings the readiness up to date after a change to the common state.
    fn refresh(&self, net: &mut Net);

    fn listen(&self, _net: &mut Net, _backlog: usize) -> Result<()> {
        Err(Errno(libc::EOPNOTSUPP))
    }

    fn accept(&self, _net: &mut Net) -> Result<(Handle, Address)> {
        Err(Errno(libc::EOPNOTSUPP))
    }

    /// Takes a message that was refused from the error queue. It is `from` whoever refused it.
    fn receive_error(&self, _net: &mut Net, _into: &mut Sink<'_, '_>) -> Result<Received> {
        Err(Errno::AGAIN)
    }

    /// The options whose value is the protocol's own state.
    fn state_option(&self, _net: &mut Net, _name: Name) -> Option<Value> {
        None
    }

    /// The bytes written that the peer has not acknowledged.
    fn bytes_unsent(&self, _net: &mut Net) -> usize {
        0
    }
}

/// The id of a socket of any protocol.
#[derive(Clone, Copy)]
pub enum Handle {
    Tcp(tcp::TcpId),
    Udp(udp::UdpId),
    Unix(unix::UnixId),
    Netlink(netlink::NetlinkId),
}

impl Handle {
    pub fn protocol(&self) -> &dyn Protocol {
        match self {
            Self::Tcp(id) => id,
            Self::Udp(id) => id,
            Self::Unix(id) => id,
            Self::Netlink(id) => id,
        }
    }
}
