//! Sending and receiving on Unix sockets.

use super::calls::find;
use super::{Message, UnixId, publish, recall};
use crate::fd::{Errno, Ready, Result};
use crate::net::Net;
use crate::net::address::{Address, UnixName};
use crate::net::buffers::{Sink, Source};
use crate::net::protocol::{Kind, Received};

const BROKEN_PIPE: Errno = Errno(libc::EPIPE);
const NOT_CONNECTED: Errno = Errno(libc::ENOTCONN);

pub fn send_stream(
    net: &mut Net,
    id: UnixId,
    data: Source<'_>,
    has_address: bool,
) -> Result<usize> {
    let socket = &net.unix.all[id];
    let peer = match socket.peer_id() {
        Some(_) if has_address => return Err(Errno(libc::EISCONN)),
        None if has_address => return Err(Errno(libc::EOPNOTSUPP)),
        peer => peer.ok_or(NOT_CONNECTED)?,
    };
    if socket.common.shut_write {
        return Err(BROKEN_PIPE);
    }
    let room = socket.send_buffer().saturating_sub(socket.unread);
    match data.take(room) {
        _ if data.len() == 0 => Ok(0),
        _ if net.unix.all.get(peer).is_none_or(|peer| peer.common.shut_read) => Err(BROKEN_PIPE),
        _ if room == 0 => Err(Errno::AGAIN),
        data => Ok(enqueue(net, id, peer, data)),
    }
}

pub fn send_message(
    net: &mut Net,
    id: UnixId,
    data: Source<'_>,
    to: Option<&Address>,
) -> Result<usize> {
    let socket = &mut net.unix.all[id];
    let to = to.filter(|_| socket.common.kind == Kind::Datagram);
    if socket.common.kind == Kind::SeqPacket {
        socket.common.take_error()?;
    }
    if socket.is_connection_based() && socket.peer.is_none() {
        return Err(NOT_CONNECTED);
    }
    if data.len() > socket.send_buffer() - 32 {
        return Err(Errno(libc::EMSGSIZE));
    }
    socket.common.take_error()?;
    if socket.common.shut_write {
        return Err(BROKEN_PIPE);
    }
    if socket.unread >= socket.send_buffer() {
        return Err(Errno::AGAIN);
    }
    let target = match to {
        Some(address) => find(net, id, address)?,
        None => socket.peer_id().ok_or(NOT_CONNECTED)?,
    };
    let Some(receiver) = net.unix.all.get_mut(target) else {
        set_peer_gone(net, id);
        return Err(Errno(libc::ECONNREFUSED));
    };
    if receiver.peer_id().is_some_and(|peer| peer != id) {
        return Err(Errno(libc::EPERM));
    }
    if receiver.common.shut_read {
        return Err(BROKEN_PIPE);
    }
    if receiver.is_full_for(id) {
        receiver.turn_away(id);
        return Err(Errno::AGAIN);
    }
    let sent = enqueue(net, id, target, data);
    if net.unix.all[target].is_full_for(id) {
        net.unix.all[target].turn_away(id);
    }
    Ok(sent)
}

fn set_peer_gone(net: &mut Net, id: UnixId) {
    net.unix.all[id].peer = None;
    purge(net, id);
}

fn enqueue(net: &mut Net, from: UnixId, to: UnixId, data: Source<'_>) -> usize {
    let sender = &mut net.unix.all[from];
    let sender_name = sender.name.clone();
    let message = Message { sender: from, sender_name, bytes: data.to_boxed(), consumed: 0 };
    sender.unread += message.weight();
    net.unix.all[to].queue.push_back(message);
    publish(net, to, Ready::IN);
    data.len()
}

pub fn receive_stream(
    net: &mut Net,
    id: UnixId,
    into: &mut Sink<'_, '_>,
    peek: bool,
) -> Result<Received> {
    let socket = &mut net.unix.all[id];
    if socket.peer.is_none() {
        return Err(Errno::INVAL);
    }
    if socket.queue.is_empty() {
        socket.common.take_error()?;
        return if socket.common.shut_read { Ok(Received::bytes(0)) } else { Err(Errno::AGAIN) };
    }
    let (mut copied, mut emptied) = (0, 0);
    for message in &mut socket.queue {
        let rest = &message.bytes[message.consumed..];
        let count = into.put(rest);
        copied += count;
        if count < rest.len() {
            message.consumed += if peek { 0 } else { count };
            break;
        }
        emptied += usize::from(!peek);
    }
    (0..emptied).for_each(|_| dequeue(net, id));
    Ok(Received::bytes(copied))
}

pub fn receive_message(
    net: &mut Net,
    id: UnixId,
    into: &mut Sink<'_, '_>,
    peek: bool,
) -> Result<Received> {
    let socket = &mut net.unix.all[id];
    if socket.is_connection_based() && socket.peer.is_none() {
        return Err(NOT_CONNECTED);
    }
    socket.common.take_error()?;
    let Some(message) = socket.queue.front() else {
        let is_at_end = socket.is_connection_based() && socket.common.shut_read;
        return if is_at_end { Ok(Received::bytes(0)) } else { Err(Errno::AGAIN) };
    };
    let is_named = message.sender_name != UnixName::Unnamed;
    let received = Received {
        copied: into.put(&message.bytes),
        size: message.bytes.len(),
        from: is_named.then(|| Address::Unix(message.sender_name.clone())),
        arrival: None,
    };
    if !peek {
        dequeue(net, id);
    }
    Ok(received)
}

/// Drops everything that `id` has not read.
pub fn purge(net: &mut Net, id: UnixId) {
    while !net.unix.all[id].queue.is_empty() {
        dequeue(net, id);
    }
}

/// Drops the first message, and gives its sender the room back.
fn dequeue(net: &mut Net, id: UnixId) {
    let Some(message) = net.unix.all[id].queue.pop_front() else { return };
    if let Some(sender) = net.unix.all.get_mut(message.sender) {
        sender.unread -= message.weight();
        publish(net, message.sender, Ready::NONE);
    }
    recall(net, id);
}
