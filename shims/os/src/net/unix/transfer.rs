//! Sending and receiving on Unix sockets.

use super::calls::find;
use super::{Message, UnixId, publish, recall};
use crate::fd::{Errno, Held, Ready, Result};
use crate::net::Net;
use crate::net::address::{Address, UnixName};
use crate::net::buffers::{Sink, Source};
use crate::net::options;
use crate::net::protocol::{Kind, Outgoing, Received};

const BROKEN_PIPE: Errno = Errno(libc::EPIPE);
const NOT_CONNECTED: Errno = Errno(libc::ENOTCONN);
/// Linux cuts a write to a stream into pieces, and takes each whole while there is any room.
const LARGEST_PIECE: usize = 36_544;

pub fn send_stream(
    net: &mut Net,
    id: UnixId,
    data: Source<'_>,
    outgoing: &Outgoing,
) -> Result<usize> {
    let (socket, has_address) = (&net.unix.all[id], outgoing.to.is_some());
    let peer = match socket.peer_id() {
        Some(_) if has_address => return Err(Errno(libc::EISCONN)),
        None if has_address => return Err(Errno(libc::EOPNOTSUPP)),
        peer => peer.ok_or(NOT_CONNECTED)?,
    };
    if socket.common.shut_write {
        return Err(BROKEN_PIPE);
    }
    let piece = (socket.send_buffer() / 2 - 64).min(LARGEST_PIECE);
    let room = socket.send_buffer().saturating_sub(socket.unread).next_multiple_of(piece);
    match data.take(room) {
        _ if data.len() == 0 => Ok(0),
        _ if net.unix.all.get(peer).is_none_or(|peer| peer.common.shut_read) => Err(BROKEN_PIPE),
        _ if room == 0 => Err(Errno::AGAIN),
        data => Ok(enqueue(net, id, peer, data, outgoing)),
    }
}

pub fn send_message(
    net: &mut Net,
    id: UnixId,
    data: Source<'_>,
    outgoing: &Outgoing,
) -> Result<usize> {
    let socket = &mut net.unix.all[id];
    let to = outgoing.to.as_ref().filter(|_| socket.common.kind == Kind::Datagram);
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
    if receiver.turns_away(id) {
        return Err(Errno::AGAIN);
    }
    Ok(enqueue(net, id, target, data, outgoing))
}

fn set_peer_gone(net: &mut Net, id: UnixId) {
    net.unix.all[id].peer = None;
    purge(net, id);
}

fn enqueue(
    net: &mut Net,
    from: UnixId,
    to: UnixId,
    data: Source<'_>,
    outgoing: &Outgoing,
) -> usize {
    let sender = &mut net.unix.all[from];
    net.unix.passing.hold(&outgoing.files, sender.common.host, to);
    let message = Message {
        sender: from,
        sender_name: sender.name.clone(),
        process: crate::current_pid(),
        bytes: data.to_boxed(),
        files: outgoing.files.clone(),
        consumed: 0,
    };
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
    let tells_sender = socket.common.options.is_on(options::PASS_CREDENTIALS);
    let sender = tells_sender.then(|| socket.queue[0].process);
    let (mut copied, mut emptied, mut files) = (0, 0, Vec::new());
    // A read ends with the first message that has files, and never mixes senders that it names.
    for message in &mut socket.queue {
        if into.room() == 0 || !files.is_empty() || sender.is_some_and(|pid| pid != message.process)
        {
            break;
        }
        let count = into.put(&message.bytes[message.consumed..]);
        copied += count;
        files.extend(message.files.iter().map(Held::new));
        if !peek {
            net.unix.passing.drop_all(&mut message.files);
            message.consumed += count;
            emptied += usize::from(message.consumed == message.bytes.len());
        }
    }
    (0..emptied).for_each(|_| dequeue(net, id));
    Ok(Received { files, sender, ..Received::bytes(copied) })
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
        size: message.bytes.len(),
        from: is_named.then(|| Address::Unix(message.sender_name.clone())),
        files: message.files.iter().map(Held::new).collect(),
        sender: socket.common.options.is_on(options::PASS_CREDENTIALS).then_some(message.process),
        ..Received::bytes(into.put(&message.bytes))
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
    let Some(mut message) = net.unix.all[id].queue.pop_front() else { return };
    net.unix.passing.drop_all(&mut message.files);
    if let Some(sender) = net.unix.all.get_mut(message.sender) {
        sender.unread -= message.weight();
        publish(net, message.sender, Ready::NONE);
    }
    recall(net, id);
}
