//! The socket calls of TCP. Checks come in Linux's order, so that the errors are Linux's too.

use std::collections::VecDeque;
use std::net::Shutdown;
use std::rc::Rc;
use std::time::Duration;

use sim_kernel::{End, clock};

use super::{ConnectCall, Listener, State, Tcp, TcpId, binding, handshake, remove, update};
use crate::fd::{Closing, Errno, Ready, Result};
use crate::net::Net;
use crate::net::address::Address;
use crate::net::buffers::{Sink, Source};
use crate::net::options::{self, Name, Value};
use crate::net::protocol::{Common, Handle, Outgoing, Protocol, Received};
use crate::net::wire::Wire;

const NOT_CONNECTED: Errno = Errno(libc::ENOTCONN);
const RESET: Errno = Errno(libc::ECONNRESET);
/// A reader who finds less than this waiting needs no larger window.
const BULK: usize = 512;

impl Protocol for TcpId {
    fn common<'a>(&self, net: &'a mut Net) -> &'a mut Common {
        &mut net.tcp[*self].common
    }

    fn bind(&self, net: &mut Net, address: &Address) -> Result<()> {
        let socket = &net.tcp[*self];
        let local = socket.common.family.read(address)?;
        net.wire.addresses.check_bind(&socket.common, local.ip())?;
        if socket.binding.claim.is_some() {
            return Err(Errno::INVAL);
        }
        binding::bind(net, *self, local)?;
        let binding = &mut net.tcp[*self].binding;
        (binding.chose_ip, binding.chose_port) = (!local.ip().is_unspecified(), local.port() != 0);
        Ok(())
    }

    fn listen(&self, net: &mut Net, backlog: usize) -> Result<()> {
        let socket = &mut net.tcp[*self];
        match &mut socket.state {
            State::Listening(listener) => {
                listener.backlog = backlog;
                return Ok(());
            }
            State::Closed if socket.connect_call == ConnectCall::NotMade => {}
            _ => return Err(Errno::INVAL),
        }
        // Sockets that could share a port while idle cannot both listen, so it is bound anew.
        let port = socket.binding.claim.map_or(0, |claim| claim.port);
        let local = (socket.binding.local.ip(), port).into();
        binding::bind(net, *self, local)?;
        let (host, port) = update(net, *self, |socket, _| {
            socket.state = State::Listening(Listener { backlog, queue: VecDeque::new() });
            (socket.common.host, socket.binding.local.port())
        });
        net.remarks.listens(host, port);
        net.waiters.bound(host, port);
        Ok(())
    }

    fn accept(&self, net: &mut Net) -> Result<(Handle, Address)> {
        let id = update(net, *self, |socket, _| match &mut socket.state {
            State::Listening(listener) => listener.queue.pop_front().ok_or(Errno::AGAIN),
            _ => Err(Errno::INVAL),
        })?;
        let socket = &mut net.tcp[id];
        socket.common.readiness = Some(Rc::default());
        socket.is_queued = false;
        let peer = socket.remote.expect("a queued socket has a peer");
        Ok((Handle::Tcp(id), socket.common.family.show(peer)))
    }

    fn connect(&self, net: &mut Net, address: &Address) -> Result<()> {
        if *address == Address::Unspecified {
            disconnect(net, *self);
            return Ok(());
        }
        let socket = &mut net.tcp[*self];
        match (socket.connect_call, &socket.state) {
            (ConnectCall::NotMade, State::Closed) => {
                let destination = socket.common.family.read(address)?;
                handshake::connect(net, *self, destination)?;
                net.tcp[*self].connect_call = ConnectCall::InProgress;
                Err(Errno(libc::EINPROGRESS))
            }
            (ConnectCall::InProgress, State::Opening(_)) => Err(Errno(libc::EALREADY)),
            (ConnectCall::InProgress, State::Open(_)) => {
                socket.connect_call = ConnectCall::Succeeded;
                Ok(())
            }
            (ConnectCall::InProgress, _) => {
                let error = socket.common.error.take();
                disconnect(net, *self);
                Err(error.unwrap_or(Errno(libc::ECONNABORTED)))
            }
            (ConnectCall::Abandoned, _) => Err(Errno::INVAL),
            _ => Err(Errno(libc::EISCONN)),
        }
    }

    fn send(&self, net: &mut Net, data: Source<'_>, message: &Outgoing) -> Result<usize> {
        send(net, *self, data, message.expects_more)
    }

    fn receive(&self, net: &mut Net, into: &mut Sink<'_, '_>, peek: bool) -> Result<Received> {
        receive(net, *self, into, peek).map(Received::bytes)
    }

    fn shutdown(&self, net: &mut Net, how: Shutdown) -> Result<()> {
        match net.tcp[*self].state {
            State::Listening(_) if how == Shutdown::Write => Ok(()),
            State::Listening(_) | State::Opening(_) => {
                disconnect(net, *self);
                Ok(())
            }
            _ => update(net, *self, |socket, _| socket.shut(how)),
        }
    }

    fn local_address(&self, net: &Net) -> Address {
        let socket = &net.tcp[*self];
        socket.common.family.show(socket.binding.local)
    }

    fn peer_address(&self, net: &Net) -> Result<Address> {
        let socket = &net.tcp[*self];
        let remote = socket.remote.filter(|_| matches!(socket.state, State::Open(_)));
        Ok(socket.common.family.show(remote.ok_or(NOT_CONNECTED)?))
    }

    fn bytes_to_read(&self, net: &mut Net) -> Result<usize> {
        let socket = &net.tcp[*self];
        if matches!(socket.state, State::Listening(_)) {
            return Err(Errno::INVAL);
        }
        Ok(socket.inbox.as_ref().map_or(0, |inbox| inbox.borrow_mut().promise()))
    }

    fn bytes_unsent(&self, net: &mut Net) -> usize {
        update(net, *self, |socket, _| match &socket.state {
            State::Open(connection) => connection.sender.outbox.buffered() as usize,
            _ => 0,
        })
    }

    fn set_option(&self, net: &mut Net, name: Name, value: Value) -> Result<()> {
        update(net, *self, |socket, wire| {
            if name == options::V6_ONLY && socket.binding.claim.is_some() {
                return Err(Errno::INVAL);
            }
            // TIME_WAIT holds the port on the terms that the socket had when it began.
            let is_reuse = [options::REUSE_ADDRESS, options::REUSE_PORT].contains(&name);
            if is_reuse && matches!(socket.state, State::TimeWait { .. }) {
                return Ok(());
            }
            socket.common.set_option(name, value)?;
            socket.apply_option(name, wire);
            Ok(())
        })
    }

    fn state_option(&self, net: &mut Net, name: Name) -> Option<Value> {
        update(net, *self, |socket, _| socket.state_option(name))
    }

    fn refresh(&self, net: &mut Net) {
        update(net, *self, |_, _| {});
    }

    fn close(&self, net: &mut Net, why: Closing) {
        if matches!(why, Closing::Ended(End::PowerCut)) {
            return remove(net, *self);
        }
        stop_listening(net, *self);
        update(net, *self, Tcp::close);
    }
}

#[inline]
pub fn send(net: &mut Net, id: TcpId, data: Source<'_>, expects_more: bool) -> Result<usize> {
    update(net, id, |socket, _| {
        socket.common.take_error()?;
        match &mut socket.state {
            State::Opening(_) => Err(Errno::AGAIN),
            State::Open(connection) if !socket.common.shut_write => {
                let written = connection.sender.outbox.write(data, expects_more);
                socket.renewed |= Ready::OUT.when(written < data.len());
                if written == 0 && data.len() > 0 { Err(Errno::AGAIN) } else { Ok(written) }
            }
            _ => Err(Errno(libc::EPIPE)),
        }
    })
}

#[inline(always)]
pub fn receive(net: &mut Net, id: TcpId, into: &mut Sink<'_, '_>, peek: bool) -> Result<usize> {
    update(net, id, |socket, wire| socket.read(into, peek, wire))
}

/// If `close` has to wait for the peer, sends the FIN and returns how long.
pub fn begin_linger(net: &mut Net, id: TcpId) -> Option<Duration> {
    let socket = &net.tcp[id];
    let limit = socket.common.options.linger().filter(|limit| !limit.is_zero())?;
    if socket.readable() > 0 || !matches!(socket.state, State::Open(_)) {
        return None;
    }
    update(net, id, |socket, _| socket.shut(Shutdown::Both)).ok().map(|()| limit)
}

/// Whether nothing is left for the peer to acknowledge.
pub fn is_flushed(net: &Net, id: TcpId) -> bool {
    !matches!(&net.tcp[id].state, State::Open(connection) if !connection.sender.outbox.is_idle())
}

/// Resets the connections that nobody accepted.
fn stop_listening(net: &mut Net, id: TcpId) {
    let State::Listening(listener) = &mut net.tcp[id].state else { return };
    for unaccepted in std::mem::take(&mut listener.queue) {
        update(net, unaccepted, |socket, wire| {
            socket.is_queued = false;
            socket.abort(None, wire);
        });
    }
}

/// Makes a socket as good as new, but for what `bind` named.
fn disconnect(net: &mut Net, id: TcpId) {
    stop_listening(net, id);
    update(net, id, |socket, wire| {
        let was_connected = matches!(socket.state, State::Open(_) | State::Opening(_));
        socket.abort(was_connected.then_some(RESET), wire);
        (socket.common.shut_read, socket.common.shut_write) = (false, false);
        (socket.remote, socket.inbox, socket.connect_call) = (None, None, ConnectCall::NotMade);
        if !socket.binding.chose_ip {
            socket.binding.local.set_ip(socket.common.family.unbound().ip());
        }
    });
}

impl Tcp {
    #[inline(always)]
    fn read(&mut self, into: &mut Sink<'_, '_>, peek: bool, wire: &mut Wire) -> Result<usize> {
        let Some(inbox) = self.inbox.as_ref().filter(|inbox| inbox.borrow().readable() > 0) else {
            return self.read_nothing();
        };
        let mut inbox = inbox.borrow_mut();
        if peek {
            return Ok(inbox.peek(into));
        }
        // Linux never splits what crossed loopback, and programs count on that.
        let is_remote =
            matches!(&self.state, State::Open(open) if open.line.far.host != self.common.host);
        let count = inbox.read(into, (is_remote && !wire.whole_reads).then_some(&mut self.dice));
        // Readers take a short read to mean that they should wait for the next edge.
        self.renewed |= Ready::IN.when(into.room() > 0 && inbox.readable() > 0);
        let State::Open(connection) = &self.state else { return Ok(count) };
        if count + inbox.readable() >= BULK {
            inbox.window.tune(count as u64, clock::now(), connection.sender.round_trip.smoothed);
        }
        let is_owed = inbox.readable() == 0 && connection.delayed_ack.follows_read();
        if is_owed || inbox.should_advertise() {
            drop(inbox);
            self.acknowledge(wire);
        }
        Ok(count)
    }

    fn apply_option(&mut self, name: Name, wire: &mut Wire) {
        let (State::Open(connection), Some(inbox)) = (&mut self.state, &self.inbox) else { return };
        let options = &self.common.options;
        connection.sender.configure(options);
        inbox.borrow_mut().window.configure(options);
        match name {
            options::NO_DELAY if options.is_on(name) => connection.sender.outbox.push(),
            options::QUICK_ACK
                if connection.delayed_ack.set_quick(options.is_on(name), clock::now()) =>
            {
                self.acknowledge(wire);
            }
            _ => {}
        }
    }

    fn read_nothing(&mut self) -> Result<usize> {
        if matches!(self.state, State::Listening(_)) {
            return Err(NOT_CONNECTED);
        }
        if self.has_peers_fin() {
            return Ok(0);
        }
        self.common.take_error()?;
        match self.state {
            _ if self.common.shut_read => Ok(0),
            State::Closed => Err(NOT_CONNECTED),
            _ => Err(Errno::AGAIN),
        }
    }

    fn shut(&mut self, how: Shutdown) -> Result<()> {
        self.common.shut(how);
        self.renewed |= Ready::IN | Ready::OUT;
        let is_open = matches!(self.state, State::Open(_));
        if self.connect_call == ConnectCall::InProgress {
            self.connect_call =
                if is_open { ConnectCall::Succeeded } else { ConnectCall::Abandoned };
        }
        if !is_open {
            return Err(NOT_CONNECTED);
        }
        if how != Shutdown::Read {
            self.finish();
        }
        Ok(())
    }

    fn close(&mut self, wire: &mut Wire) {
        self.common.readiness = None;
        self.common.shut(Shutdown::Both);
        let is_abrupt = self.readable() > 0 || self.common.options.linger() == Some(Duration::ZERO);
        match &mut self.state {
            State::Open(_) if is_abrupt => self.abort(None, wire),
            State::Open(connection) => {
                connection.orphaned_at = Some(clock::now());
                self.finish();
            }
            State::TimeWait { .. } => {}
            _ => self.end(None, wire),
        }
        if let Some(inbox) = &self.inbox {
            inbox.borrow_mut().discard();
        }
    }
}
