//! Plays random socket calls on Linux and in simulation, and compares every result.
//!
//! The calls never block, and over loopback Linux finishes each before it returns, so a script
//! has one right outcome.

use std::collections::BTreeSet;
use std::io;
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, Shutdown, SocketAddr};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::time::Duration;

use socket2::{Domain, SockAddr, Socket, Type};

use crate::support::{Random, millis};

const SLOTS: usize = 4;
const PORTS: usize = 2;
const CALLS: usize = 60;

#[test]
fn short_scripts_agree() {
    compare(0..1000);
}

#[test]
#[ignore = "takes minutes"]
fn many_scripts_agree() {
    compare(1000..21_000);
}

fn compare(seeds: Range<u64>) {
    if !sim_tests::has_loopback() {
        return;
    }
    let mut judge = Judge { port: free_ports(), plays: 0 };
    let mut differences = BTreeSet::new();
    for mut script in seeds.map(Script::random) {
        // Linux's answer varies now and then: a busy kernel puts a delivery off, or another test
        // forks and so holds a socket open. A fault in the model shows at every pace.
        let paces = [None, Some(millis(1)), Some(millis(5)), Some(millis(25))];
        if paces.into_iter().all(|pause| judge.difference(&script, pause).is_some()) {
            judge.shrink(&mut script);
            differences.extend(judge.difference(&script, Some(millis(1))));
        }
        if differences.len() == 20 {
            break;
        }
    }
    assert!(differences.is_empty(), "{}", Vec::from_iter(differences).join("\n\n"));
}

struct Judge {
    port: u16,
    plays: u32,
}

impl Judge {
    /// The script up to the first call on which Linux and the simulation differ.
    fn difference(&mut self, script: &Script, pause: Option<Duration>) -> Option<String> {
        // Each play has an address of its own, so that nothing is left over from the last.
        self.plays += 1;
        let address = (Ipv4Addr::from_bits(0x7f40_0000 + self.plays), self.port).into();
        let (real, copy) = (script.play(address, pause), script.clone());
        let simulated = sim::Builder::new().run(move || async move { copy.play(address, None) });
        let simulated = simulated.unwrap();
        let at = real.iter().zip(&simulated).position(|(real, simulated)| real != simulated)?;
        Some(format!(
            "{:?} {:?}\n{}\nbut simulated: {}",
            script.domain,
            script.kind,
            real[..=at].join("\n"),
            simulated[at],
        ))
    }

    fn shrink(&mut self, script: &mut Script) {
        for at in (0..script.calls.len()).rev() {
            let call = script.calls.remove(at);
            if self.difference(script, None).is_none() {
                script.calls.insert(at, call);
            }
        }
    }
}

/// The first of two ports on which no other program listens. It differs from one process to the
/// next, because connections of the last run may still be in TIME_WAIT.
fn free_ports() -> u16 {
    let is_free = |port| {
        let address = (Ipv4Addr::new(127, 63, 0, 1), port);
        std::net::TcpListener::bind(address).is_ok() && std::net::UdpSocket::bind(address).is_ok()
    };
    let start = 10_000 + (std::process::id() % 10_000) as u16 * 2;
    (start..).step_by(2).find(|&first| (first..first + 2).all(is_free)).unwrap()
}

#[derive(Clone, Copy, Debug)]
enum Call {
    /// Closes what is in the slot, and opens a new socket there.
    Reopen,
    Bind(usize),
    Listen(i32),
    Connect(usize),
    /// Puts the accepted socket in this slot.
    Accept(usize),
    Send(usize),
    SendTo(usize, usize),
    Receive(usize),
    Peek(usize),
    Shutdown(Shutdown),
    ReuseAddress,
    ZeroLinger,
    TakeError,
    HasPeer,
    Available,
    Poll,
}

impl Call {
    fn random(random: &mut Random) -> Self {
        let (port, size) = (random.below(PORTS), [0, 1, 5, 300][random.below(4)]);
        match random.below(26) {
            0 | 1 => Self::Reopen,
            2 => Self::Bind(port),
            3 => Self::Listen(1 + random.below(2) as i32),
            4..=6 => Self::Connect(port),
            7 | 8 => Self::Accept(random.below(SLOTS)),
            9..=11 => Self::Send(size),
            12 => Self::SendTo(size, port),
            13..=15 => Self::Receive(size.max(1)),
            16 => Self::Peek(size.max(1)),
            17 => {
                Self::Shutdown([Shutdown::Read, Shutdown::Write, Shutdown::Both][random.below(3)])
            }
            18 => Self::ReuseAddress,
            19 => Self::ZeroLinger,
            20 => Self::TakeError,
            21 => Self::HasPeer,
            22 => Self::Available,
            _ => Self::Poll,
        }
    }
}

/// Calls on sockets of one kind, each with the slot of its socket.
#[derive(Clone)]
struct Script {
    domain: Domain,
    kind: Type,
    calls: Vec<(usize, Call)>,
}

impl Script {
    fn random(seed: u64) -> Self {
        let (domain, kind) = match seed % 8 {
            0..=3 => (Domain::IPV4, Type::STREAM),
            4 => (Domain::IPV4, Type::DGRAM),
            5 => (Domain::UNIX, Type::STREAM),
            6 => (Domain::UNIX, Type::DGRAM),
            _ => (Domain::UNIX, Type::SEQPACKET),
        };
        let mut random = Random(seed);
        let opening =
            [(0, Call::Bind(0)), (0, Call::Listen(2)), (1, Call::Connect(0)), (0, Call::Accept(2))];
        let opening = opening.into_iter().take(random.below(12));
        let rest = (0..CALLS).map(|_| (random.below(SLOTS), Call::random(&mut random)));
        // Versions of Linux disagree on whether an empty packet counts as unread at a close.
        let rest = rest.filter(|(_, call)| {
            kind != Type::SEQPACKET || !matches!(call, Call::Send(0) | Call::SendTo(0, _))
        });
        Self { domain, kind, calls: opening.chain(rest).collect() }
    }

    fn play(&self, first: SocketAddr, pause: Option<Duration>) -> Vec<String> {
        let Self { domain, kind, .. } = *self;
        let addresses =
            [first, (first.ip(), first.port() + 1).into()].map(|address| match domain {
                Domain::UNIX => SockAddr::unix(format!("\0{address}")).unwrap(),
                _ => address.into(),
            });
        let sockets = [(); SLOTS].map(|()| open(domain, kind));
        let mut stage = Stage { domain, kind, addresses, sockets, roles: [None; SLOTS], sent: 0 };
        let make = |&(slot, call)| {
            let outcome = stage.make(slot, call).unwrap_or_else(|error| error.to_string());
            if let Some(pause) = pause {
                std::thread::sleep(pause);
            }
            format!("{slot} {call:?}: {outcome}")
        };
        self.calls.iter().map(make).collect()
    }
}

fn open(domain: Domain, kind: Type) -> Socket {
    let socket = Socket::new(domain, kind.nonblocking(), None).unwrap();
    if (domain, kind) == (Domain::IPV4, Type::STREAM) {
        socket.set_tcp_nodelay(true).unwrap();
    }
    socket
}

struct Stage {
    domain: Domain,
    kind: Type,
    addresses: [SockAddr; PORTS],
    sockets: [Socket; SLOTS],
    roles: [Option<Role>; SLOTS],
    sent: u8,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Client,
    Server,
}

impl Stage {
    /// Versions of Linux disagree on whether a used TCP socket can be put to another use.
    fn keeps_role(&mut self, slot: usize, call: Call) -> bool {
        let role = &mut self.roles[slot];
        match call {
            _ if (self.domain, self.kind) != (Domain::IPV4, Type::STREAM) => true,
            Call::Reopen => {
                *role = None;
                true
            }
            Call::Bind(_) => *role != Some(Role::Client),
            Call::Connect(_) => *role.get_or_insert(Role::Client) == Role::Client,
            Call::Listen(_) => *role.get_or_insert(Role::Server) == Role::Server,
            _ => true,
        }
    }

    fn make(&mut self, slot: usize, call: Call) -> io::Result<String> {
        if !self.keeps_role(slot, call) {
            return Ok("skipped".to_owned());
        }
        self.sent += 1;
        let (socket, data) = (&self.sockets[slot], [self.sent; 300]);
        let quietly = libc::MSG_NOSIGNAL;
        match call {
            Call::Reopen => self.sockets[slot] = open(self.domain, self.kind),
            Call::Bind(port) => socket.bind(&self.addresses[port])?,
            // Listening without an address would open a port to the outside.
            Call::Listen(_) if socket.local_addr()?.as_socket().is_some_and(is_wildcard) => {}
            Call::Listen(backlog) => socket.listen(backlog)?,
            Call::Connect(port) => socket.connect(&self.addresses[port])?,
            Call::Accept(into) => {
                self.sockets[into] = socket.accept4(libc::SOCK_NONBLOCK)?.0;
                self.roles[into] = Some(Role::Client);
            }
            Call::Send(size) => {
                return Ok(socket.send_with_flags(&data[..size], quietly)?.to_string());
            }
            Call::SendTo(size, port) => {
                let to = &self.addresses[port];
                return Ok(socket.send_to_with_flags(&data[..size], to, quietly)?.to_string());
            }
            Call::Receive(size) => return receive(socket, size, 0),
            Call::Peek(size) => return receive(socket, size, libc::MSG_PEEK),
            Call::Shutdown(how) => socket.shutdown(how)?,
            Call::ReuseAddress => socket.set_reuse_address(true)?,
            Call::ZeroLinger => socket.set_linger(Some(Duration::ZERO))?,
            Call::TakeError => socket.take_error()?.map_or(Ok(()), Err)?,
            Call::HasPeer => _ = socket.peer_addr()?,
            Call::Available => return available(socket),
            Call::Poll => return Ok(poll(socket)),
        }
        Ok("done".to_owned())
    }
}

fn is_wildcard(address: SocketAddr) -> bool {
    address.ip().is_unspecified()
}

fn receive(socket: &Socket, size: usize, flags: i32) -> io::Result<String> {
    let mut buffer = vec![MaybeUninit::new(0); size];
    let count = socket.recv_with_flags(&mut buffer, flags)?;
    // SAFETY: all of it was initialised.
    let mut bytes: Vec<u8> =
        buffer[..count].iter().map(|byte| unsafe { byte.assume_init() }).collect();
    bytes.dedup();
    Ok(format!("{count} bytes of {bytes:?}"))
}

fn available(socket: &Socket) -> io::Result<String> {
    let mut count = 0;
    // SAFETY: `FIONREAD` writes one `int`.
    match unsafe { libc::ioctl(socket.as_raw_fd(), libc::FIONREAD, &raw mut count) } {
        0 => Ok(i32::to_string(&count)),
        _ => Err(io::Error::last_os_error()),
    }
}

fn poll(socket: &Socket) -> String {
    let events = libc::POLLIN | libc::POLLOUT | libc::POLLRDHUP;
    let mut entry = libc::pollfd { fd: socket.as_raw_fd(), events, revents: 0 };
    // SAFETY: there is one entry.
    unsafe { libc::poll(&mut entry, 1, 0) };
    format!("{:#x}", entry.revents)
}
