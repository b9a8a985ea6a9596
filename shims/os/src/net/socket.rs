//! A socket as its descriptor sees it: the calls, with their blocking, timeouts and CPU cost.

use std::io::IoSlice;
use std::net::Shutdown;
use std::os::fd::RawFd;
use std::rc::Rc;

use libc::{SOL_SOCKET, c_int, pid_t};
use sim_kernel::{End, cpu, process};

use super::address::{Address, Family, UnixName};
use super::buffers::{Sink, Source};
use super::options::{self, Name, Value};
use super::protocol::{Common, Handle, Kind, Outgoing, Protocol, Received};
use super::{Net, netlink, tcp, udp, unix, visit};
use crate::fd::{self, Closing, Description, Errno, Readiness, Ready, Result, Status, Wait};
use crate::fs;

/// `net.core.somaxconn`.
const LONGEST_BACKLOG: usize = 4096;

/// How one send or receive behaves.
#[derive(Clone, Copy, Debug, Default)]
pub struct Flags {
    /// `MSG_DONTWAIT`, or `O_NONBLOCK` on the file.
    pub nonblocking: bool,
    /// `MSG_PEEK`.
    pub peek: bool,
    /// `MSG_WAITALL`.
    pub wait_for_all: bool,
}

impl From<Status> for Flags {
    fn from(status: Status) -> Self {
        Self { nonblocking: status.nonblocking(), ..Self::default() }
    }
}

/// An open socket. Begin each call that has an effect with [`fd::OpenFile::enter`].
pub struct Socket {
    handle: Handle,
    family: Family,
    kind: Kind,
    readiness: Rc<Readiness>,
}

impl Socket {
    /// `socket`. `flags` may hold `O_NONBLOCK` and `O_CLOEXEC`.
    pub fn open(family: Family, kind: Kind, flags: c_int) -> Result<RawFd> {
        let common = Common::new(process::current().host, family, kind);
        let handle = visit(|net| match (family, kind) {
            (Family::Unix, _) => Ok(Handle::Unix(unix::open(net, common))),
            (Family::Netlink, _) => Ok(Handle::Netlink(netlink::open(net, common))),
            (_, Kind::Stream) => Ok(Handle::Tcp(tcp::open(net, common))),
            (_, Kind::Datagram) => Ok(Handle::Udp(udp::open(net, common))),
            (_, Kind::SeqPacket) => Err(Errno(libc::ESOCKTNOSUPPORT)),
        })?;
        Ok(Self::describe(handle, flags))
    }

    /// `socketpair` of Unix sockets.
    pub fn pair(kind: Kind, flags: c_int) -> [RawFd; 2] {
        let ends = visit(|net| unix::pair(net, process::current().host, kind));
        ends.map(|end| Self::describe(Handle::Unix(end), flags))
    }

    fn describe(handle: Handle, flags: c_int) -> RawFd {
        let socket = visit(|net| {
            handle.protocol().refresh(net);
            let common = handle.protocol().common(net);
            let readiness = common.readiness.clone().expect("a new socket has not been closed");
            Self { handle, family: common.family, kind: common.kind, readiness }
        });
        fd::open(Rc::new(socket), libc::O_RDWR | flags)
    }

    /// The address family.
    pub fn family(&self) -> Family {
        self.family
    }

    /// Whether the next call will report an error.
    pub fn has_error(&self) -> bool {
        self.readiness.level().intersects(Ready::ERR)
    }

    /// `SIOCOUTQ`.
    pub fn bytes_unsent(&self) -> Result<usize> {
        self.call(|protocol, net| Ok(protocol.bytes_unsent(net)))
    }

    /// The process that made the other end of a Unix socket: `SO_PEERCRED`.
    pub fn peer_process(&self) -> Option<pid_t> {
        let Handle::Unix(id) = self.handle else { return None };
        visit(|net| unix::peer_process(net, id))
    }

    /// The type.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// `bind`.
    pub fn bind(&self, address: &Address) -> Result<()> {
        self.look_up(address, fs::bind_socket)?;
        self.call(|protocol, net| protocol.bind(net, address))
    }

    /// `listen`.
    pub fn listen(&self, backlog: c_int) -> Result<()> {
        let backlog = usize::try_from(backlog).unwrap_or(usize::MAX).min(LONGEST_BACKLOG);
        self.call(|protocol, net| protocol.listen(net, backlog))
    }

    /// `accept4`: a descriptor with `flags`, and the peer's address.
    pub fn accept(&self, status: Status, flags: c_int) -> Result<(RawFd, Address)> {
        let wait = self.wait(status.nonblocking(), options::RECEIVE_TIMEOUT);
        let attempt = || match self.call(|protocol, net| protocol.accept(net)) {
            Err(Errno::AGAIN) if self.would_wait_in_vain(wait) => Err(Errno::INVAL),
            outcome => outcome,
        };
        let (handle, peer) = self.readiness.retry_in_turn("accept", wait, attempt)?;
        Ok((Self::describe(handle, flags), peer))
    }

    /// `connect`.
    pub fn connect(&self, address: &Address, status: Status) -> Result<()> {
        self.look_up(address, fs::find_socket)?;
        let wait = self.wait(status.nonblocking(), options::SEND_TIMEOUT);
        // If the wait runs out, the answer is that of the first attempt.
        let mut unfinished = None;
        let attempt = || match self.call(|protocol, net| protocol.connect(net, address)) {
            Err(errno @ Errno(libc::EINPROGRESS | libc::EALREADY)) => {
                unfinished.get_or_insert(errno);
                Err(Errno::AGAIN)
            }
            outcome => outcome,
        };
        match self.readiness.retry("connect", Ready::OUT, wait, attempt) {
            Err(Errno::AGAIN) => Err(unfinished.unwrap_or(Errno::AGAIN)),
            outcome => outcome,
        }
    }

    /// `sendmsg`.
    pub fn send(&self, buffers: &[IoSlice<'_>], message: &Outgoing, flags: Flags) -> Result<usize> {
        message.to.iter().try_for_each(|to| self.look_up(to, fs::find_socket))?;
        let data = Source::new(buffers);
        let outcome = match self.wait(flags.nonblocking, options::SEND_TIMEOUT) {
            Wait::Never => self.send_once(data, message),
            wait => self.send_all(data, message, wait),
        };
        outcome.inspect(|&sent| account_for(data.take(sent)))
    }

    fn send_once(&self, data: Source<'_>, message: &Outgoing) -> Result<usize> {
        self.call(|protocol, net| protocol.send(net, data, message))
    }

    #[inline(never)]
    fn send_all(&self, data: Source<'_>, message: &Outgoing, wait: Wait) -> Result<usize> {
        let (mut sent, rest) = (0, Outgoing { files: Vec::new(), ..message.clone() });
        let outcome = self.readiness.transfer("send", Ready::OUT, wait, || {
            // An error is left for the next call to report.
            if sent > 0 && self.has_error() {
                return Ok(true);
            }
            sent += self.send_once(data.skip(sent), if sent == 0 { message } else { &rest })?;
            Ok(sent == data.len())
        });
        if sent == 0 { outcome.map(|()| 0) } else { Ok(sent) }
    }

    /// `recvmsg`.
    pub fn receive(&self, sink: &mut Sink<'_, '_>, flags: Flags) -> Result<Received> {
        let wait = self.wait(flags.nonblocking, options::RECEIVE_TIMEOUT);
        let outcome = if wait == Wait::Never {
            self.call(|protocol, net| protocol.receive(net, sink, flags.peek))
        } else if flags.wait_for_all && self.kind == Kind::Stream {
            self.receive_all(sink, flags.peek, wait)
        } else {
            let attempt = || self.receive_once(sink, flags.peek, wait);
            match self.kind {
                Kind::Stream => self.readiness.retry("receive", Ready::IN, wait, attempt),
                _ => self.readiness.retry_in_turn("receive", wait, attempt),
            }
        };
        if let Ok(received) = &outcome {
            cpu::charge_receive(received.copied);
        }
        outcome
    }

    /// `recvmsg` with `MSG_ERRQUEUE`, which never blocks.
    pub fn receive_error(&self, sink: &mut Sink<'_, '_>) -> Result<Received> {
        self.call(|protocol, net| protocol.receive_error(net, sink))
    }

    #[inline(never)]
    fn receive_once(&self, sink: &mut Sink<'_, '_>, peek: bool, wait: Wait) -> Result<Received> {
        match self.call(|protocol, net| protocol.receive(net, sink, peek)) {
            Err(Errno::AGAIN) if self.would_wait_in_vain(wait) => Ok(Received::bytes(0)),
            outcome => outcome,
        }
    }

    /// Datagram sockets and Unix listeners go on answering `EAGAIN` after a shutdown, but nobody
    /// blocks on them.
    fn would_wait_in_vain(&self, wait: Wait) -> bool {
        wait != Wait::Never && self.readiness.level().intersects(Ready::RDHUP)
    }

    /// Fills `sink` from a stream, unless the stream or the wait ends first.
    #[inline(never)]
    fn receive_all(&self, sink: &mut Sink<'_, '_>, peek: bool, wait: Wait) -> Result<Received> {
        let (mut copied, mut last) = (0, Received::bytes(0));
        let outcome = self.readiness.transfer("receive", Ready::IN, wait, || {
            // An error is left for the next call to report.
            if copied > 0 && self.has_error() && self.bytes_to_read() == Ok(0) {
                return Ok(true);
            }
            if peek {
                sink.rewind();
                copied = 0;
            }
            last = self.receive_once(sink, peek, wait)?;
            copied += last.copied;
            let ended = last.copied == 0 || peek && self.readiness.level().intersects(Ready::RDHUP);
            let is_done = ended || sink.room() == 0 || !last.files.is_empty();
            if peek && !is_done { Err(Errno::AGAIN) } else { Ok(is_done) }
        });
        if copied == 0 {
            outcome?;
        }
        Ok(Received { copied, size: copied, ..last })
    }

    /// `shutdown`.
    pub fn shutdown(&self, how: Shutdown) -> Result<()> {
        self.call(|protocol, net| protocol.shutdown(net, how))
    }

    /// `getsockname`.
    pub fn local_address(&self) -> Result<Address> {
        self.call(|protocol, net| Ok(protocol.local_address(net)))
    }

    /// `getpeername`.
    pub fn peer_address(&self) -> Result<Address> {
        self.call(|protocol, net| protocol.peer_address(net))
    }

    /// `setsockopt`.
    pub fn set_option(&self, name: Name, value: Value) -> Result<()> {
        self.call(|protocol, net| protocol.set_option(net, name, value))
    }

    /// `getsockopt`.
    pub fn option(&self, name: Name) -> Result<Value> {
        self.call(|protocol, net| {
            if let Some(value) = protocol.state_option(net, name) {
                return Ok(value);
            }
            Ok(Value::Int(match name {
                (SOL_SOCKET, libc::SO_ERROR) => {
                    let error = protocol.common(net).error.take();
                    protocol.refresh(net);
                    error.map_or(0, c_int::from)
                }
                (SOL_SOCKET, libc::SO_ACCEPTCONN) => 0,
                options::MTU_V6 => return Err(Errno(libc::ENOTCONN)),
                (SOL_SOCKET, libc::SO_DOMAIN) => match self.family {
                    Family::V4 => libc::AF_INET,
                    Family::V6 => libc::AF_INET6,
                    Family::Unix => libc::AF_UNIX,
                    Family::Netlink => libc::AF_NETLINK,
                },
                (SOL_SOCKET, libc::SO_TYPE) => match self.kind {
                    Kind::Stream => libc::SOCK_STREAM,
                    Kind::Datagram => libc::SOCK_DGRAM,
                    Kind::SeqPacket => libc::SOCK_SEQPACKET,
                },
                (SOL_SOCKET, libc::SO_PROTOCOL) => match self.handle {
                    Handle::Tcp(_) => libc::IPPROTO_TCP,
                    Handle::Udp(_) => libc::IPPROTO_UDP,
                    Handle::Unix(_) | Handle::Netlink(_) => 0,
                },
                _ => return protocol.common(net).options.get(name, self.family, self.kind),
            }))
        })
    }

    #[inline]
    fn call<T>(&self, f: impl FnOnce(&dyn Protocol, &mut Net) -> Result<T>) -> Result<T> {
        if self.readiness.level().intersects(Ready::NVAL) {
            return Err(Errno::BADF);
        }
        let outcome = visit(|net| f(self.handle.protocol(), net));
        self.release_passed(End::Crash);
        outcome
    }

    /// Closing a file takes a visit of its own, so those that a call has dropped wait for this.
    #[inline]
    fn release_passed(&self, how: End) {
        if self.family == Family::Unix {
            unix::release_passed(how);
        }
    }

    #[inline]
    fn wait(&self, nonblocking: bool, timeout: Name) -> Wait {
        if nonblocking {
            return Wait::Never;
        }
        let timeout = self.call(|protocol, net| Ok(protocol.common(net).options.timeout(timeout)));
        timeout.map_or(Wait::Never, Wait::at_most)
    }

    /// Finds the file of a Unix socket's path. That may block, so no visit can do it.
    fn look_up(&self, address: &Address, how: fn(&[u8]) -> Result<fs::FileId>) -> Result<()> {
        if let (Family::Unix, Address::Unix(UnixName::Path(path, file))) = (self.family, address) {
            file.set(Some(how(path.as_os_str().as_encoded_bytes())?));
        }
        Ok(())
    }

    /// With `SO_LINGER`, closing waits for the peer to acknowledge everything.
    fn linger(&self, id: tcp::TcpId) {
        let Some(limit) = visit(|net| tcp::begin_linger(net, id)) else { return };
        let attempt = || visit(|net| tcp::is_flushed(net, id)).then_some(()).ok_or(Errno::AGAIN);
        let _ = self.readiness.retry("close", Ready::OUT, Wait::at_most(Some(limit)), attempt);
    }
}

#[inline(always)]
fn account_for(sent: Source<'_>) {
    sent.fold_into_digest();
    cpu::charge_send(sent.len());
}

impl Description for Socket {
    fn file_type(&self) -> libc::mode_t {
        libc::S_IFSOCK
    }

    fn read(&self, sink: &mut Sink<'_, '_>, status: Status) -> Result<usize> {
        match self.handle {
            _ if sink.room() == 0 => Ok(0),
            // The commonest call of all needs nothing else of `receive`.
            Handle::Tcp(id) if status.nonblocking() => {
                visit(|net| tcp::receive(net, id, sink, false)).inspect(|&n| cpu::charge_receive(n))
            }
            _ => Ok(self.receive(sink, status.into())?.copied),
        }
    }

    fn write(&self, buffers: &[IoSlice<'_>], status: Status) -> Result<usize> {
        match self.handle {
            Handle::Tcp(id) if status.nonblocking() => {
                let data = Source::new(buffers);
                visit(|net| tcp::send(net, id, data, false))
                    .inspect(|&sent| account_for(data.take(sent)))
            }
            _ => self.send(buffers, &Outgoing::default(), status.into()),
        }
    }

    fn readiness(&self) -> Option<&Rc<Readiness>> {
        Some(&self.readiness)
    }

    fn bytes_to_read(&self) -> Result<usize> {
        self.call(|protocol, net| protocol.bytes_to_read(net))
    }

    fn close(&self, why: Closing) {
        if let (Handle::Tcp(id), Closing::Asked) = (self.handle, why)
            && !process::is_dead()
        {
            self.linger(id);
        }
        visit(|net| self.handle.protocol().close(net, why));
        self.release_passed(if let Closing::Ended(how) = why { how } else { End::Crash });
    }
}
