//! The socket calls of Unix sockets.

use std::collections::VecDeque;
use std::net::Shutdown;
use std::rc::Rc;

use libc::SOL_SOCKET;

use super::{Listener, UnixId, join, open, publish, recall, transfer};
use crate::fd::{Closing, Errno, Ready, Result};
use crate::net::Net;
use crate::net::address::{Address, Family, UnixName};
use crate::net::buffers::{Sink, Source};
use crate::net::options::{Name, Value};
use crate::net::protocol::{Common, Handle, Kind, Outgoing, Protocol, Received};

const REFUSED: Errno = Errno(libc::ECONNREFUSED);

impl Protocol for UnixId {
    fn common<'a>(&self, net: &'a mut Net) -> &'a mut Common {
        &mut net.unix.all[*self].common
    }

    fn bind(&self, net: &mut Net, address: &Address) -> Result<()> {
        let Address::Unix(name) = address else { return Err(Errno::INVAL) };
        let socket = &mut net.unix.all[*self];
        match (&socket.name, name) {
            (UnixName::Unnamed, _) => {}
            (_, UnixName::Unnamed) => return Ok(()),
            _ => return Err(Errno::INVAL),
        }
        socket.name = net.unix.namespace.bind(socket.common.host, name, *self)?;
        Ok(())
    }

    fn listen(&self, net: &mut Net, backlog: usize) -> Result<()> {
        let socket = &mut net.unix.all[*self];
        if !socket.is_connection_based() {
            return Err(Errno(libc::EOPNOTSUPP));
        }
        if socket.name == UnixName::Unnamed || socket.peer.is_some() {
            return Err(Errno::INVAL);
        }
        socket.listener.get_or_insert(Listener { backlog, queue: VecDeque::new() }).backlog =
            backlog;
        socket.process = crate::current_pid();
        recall(net, *self);
        self.refresh(net);
        Ok(())
    }

    fn accept(&self, net: &mut Net) -> Result<(Handle, Address)> {
        let socket = &mut net.unix.all[*self];
        if !socket.is_connection_based() {
            return Err(Errno(libc::EOPNOTSUPP));
        }
        let queue = &mut socket.listener.as_mut().ok_or(Errno::INVAL)?.queue;
        let id = queue.pop_front().ok_or(Errno::AGAIN)?;
        net.unix.all[id].common.readiness = Some(Rc::default());
        recall(net, *self);
        self.refresh(net);
        Ok((Handle::Unix(id), id.peer_address(net)?))
    }

    fn connect(&self, net: &mut Net, address: &Address) -> Result<()> {
        if net.unix.all[*self].is_connection_based() {
            connect_to_listener(net, *self, address)?;
        } else {
            set_default_peer(net, *self, address)?;
        }
        self.refresh(net);
        Ok(())
    }

    fn send(&self, net: &mut Net, data: Source<'_>, message: &Outgoing) -> Result<usize> {
        let outcome = match net.unix.all[*self].common.kind {
            Kind::Stream => transfer::send_stream(net, *self, data, message),
            _ => transfer::send_message(net, *self, data, message),
        };
        self.refresh(net);
        outcome
    }

    fn receive(&self, net: &mut Net, into: &mut Sink<'_, '_>, peek: bool) -> Result<Received> {
        let outcome = match net.unix.all[*self].common.kind {
            Kind::Stream => transfer::receive_stream(net, *self, into, peek),
            _ => transfer::receive_message(net, *self, into, peek),
        };
        self.refresh(net);
        outcome
    }

    fn shutdown(&self, net: &mut Net, how: Shutdown) -> Result<()> {
        let socket = &mut net.unix.all[*self];
        socket.common.shut(how);
        let peer = socket.peer_id().filter(|_| socket.is_connection_based());
        publish(net, *self, Ready::IN | Ready::OUT);
        let mirrored = match how {
            Shutdown::Read => Shutdown::Write,
            Shutdown::Write => Shutdown::Read,
            Shutdown::Both => Shutdown::Both,
        };
        if let Some(peer) = peer {
            shut_peer(net, peer, mirrored, None);
        }
        Ok(())
    }

    fn local_address(&self, net: &Net) -> Address {
        Address::Unix(net.unix.all[*self].name.clone())
    }

    fn peer_address(&self, net: &Net) -> Result<Address> {
        let peer = net.unix.all[*self].peer.as_ref().ok_or(Errno(libc::ENOTCONN))?;
        let name = net.unix.all.get(peer.id).map_or(&peer.name, |peer| &peer.name);
        Ok(Address::Unix(name.clone()))
    }

    fn bytes_to_read(&self, net: &mut Net) -> Result<usize> {
        let socket = &net.unix.all[*self];
        let mut sizes = socket.queue.iter().map(|message| message.bytes.len() - message.consumed);
        match socket.common.kind {
            _ if socket.listener.is_some() => Err(Errno::INVAL),
            Kind::Datagram => Ok(sizes.next().unwrap_or(0)),
            _ => Ok(sizes.sum()),
        }
    }

    fn bytes_unsent(&self, net: &mut Net) -> usize {
        net.unix.all[*self].unread
    }

    fn set_option(&self, net: &mut Net, name: Name, value: Value) -> Result<()> {
        self.common(net).set_option(name, value)?;
        self.refresh(net);
        Ok(())
    }

    fn state_option(&self, net: &mut Net, name: Name) -> Option<Value> {
        let listens = net.unix.all[*self].listener.is_some();
        (name == (SOL_SOCKET, libc::SO_ACCEPTCONN)).then_some(Value::Int(listens.into()))
    }

    fn refresh(&self, net: &mut Net) {
        publish(net, *self, Ready::NONE);
    }

    fn close(&self, net: &mut Net, _: Closing) {
        let has_unread = !net.unix.all[*self].queue.is_empty();
        destroy(net, *self, has_unread);
    }
}

/// The living socket that `address` names, if it is of the same kind as `id`.
pub fn find(net: &Net, id: UnixId, address: &Address) -> Result<UnixId> {
    let Address::Unix(name) = address else { return Err(Errno::INVAL) };
    let Common { host, kind, .. } = net.unix.all[id].common;
    let found = net.unix.namespace.find(host, name)?;
    match net.unix.all.get(found) {
        Some(other) if other.common.kind == kind => Ok(found),
        Some(_) if matches!(name, UnixName::Path(..)) => Err(Errno(libc::EPROTOTYPE)),
        _ => Err(REFUSED),
    }
}

fn connect_to_listener(net: &mut Net, id: UnixId, address: &Address) -> Result<()> {
    let target = find(net, id, address)?;
    let server = &mut net.unix.all[target];
    let listener = server.listener.as_ref().filter(|_| !server.common.shut_read).ok_or(REFUSED)?;
    if listener.queue.len() > listener.backlog {
        server.turn_away(id);
        return Err(Errno::AGAIN);
    }
    let (name, process) = (server.name.clone(), server.process);
    let common = Common::detached(server.common.host, Family::Unix, server.common.kind);
    match &net.unix.all[id] {
        client if client.peer.is_some() => return Err(Errno(libc::EISCONN)),
        client if client.listener.is_some() => return Err(Errno::INVAL),
        _ => {}
    }
    let accepted = open(net, common);
    (net.unix.all[accepted].name, net.unix.all[accepted].process) = (name, process);
    net.unix.all[id].process = crate::current_pid();
    join(net, id, accepted);
    join(net, accepted, id);
    if let Some(listener) = &mut net.unix.all[target].listener {
        listener.queue.push_back(accepted);
    }
    publish(net, target, Ready::IN);
    Ok(())
}

fn set_default_peer(net: &mut Net, id: UnixId, address: &Address) -> Result<()> {
    let old = net.unix.all[id].peer_id();
    if *address == Address::Unspecified {
        net.unix.all[id].peer = None;
    } else {
        let target = find(net, id, address)?;
        if net.unix.all[target].peer_id().is_some_and(|peer| peer != id) {
            return Err(Errno(libc::EPERM));
        }
        join(net, id, target);
    }
    // What the old peer sent is dropped, and that peer is told if it thought them connected.
    let socket = &net.unix.all[id];
    if let Some(old) = old.filter(|&old| Some(old) != socket.peer_id() && !socket.queue.is_empty())
    {
        transfer::purge(net, id);
        if let Some(peer) = net.unix.all.get_mut(old).filter(|peer| peer.peer_id() == Some(id)) {
            peer.common.error = Some(Errno(libc::ECONNRESET));
            publish(net, old, Ready::ERR);
        }
    }
    Ok(())
}

fn shut_peer(net: &mut Net, peer: UnixId, how: Shutdown, error: Option<Errno>) {
    let Some(socket) = net.unix.all.get_mut(peer) else { return };
    socket.common.shut(how);
    socket.common.error = error.or(socket.common.error);
    publish(net, peer, Ready::IN | Ready::OUT);
}

fn destroy(net: &mut Net, id: UnixId, resets_peer: bool) {
    net.unix.all[id].common.readiness = None;
    transfer::purge(net, id);
    recall(net, id);
    let Some(socket) = net.unix.all.remove(id) else { return };
    net.unix.namespace.closed(socket.common.host, &socket.name, id);
    net.unix.passing.closed(socket.common.host, id);
    if let Some(peer) = socket.peer_id().filter(|_| socket.is_connection_based()) {
        shut_peer(net, peer, Shutdown::Both, resets_peer.then_some(Errno(libc::ECONNRESET)));
    }
    for unaccepted in socket.listener.into_iter().flat_map(|listener| listener.queue) {
        destroy(net, unaccepted, true);
    }
}
