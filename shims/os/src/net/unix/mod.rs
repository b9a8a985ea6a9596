//! Unix sockets. They never leave their host, so each call acts on both ends at once.

mod calls;
mod namespace;
mod passing;
mod transfer;

use std::collections::VecDeque;
use std::rc::Rc;

use libc::pid_t;
use sim_kernel::HostId;
use sim_kernel::slab::{Key, Slab};

pub use passing::{purge_host, release_passed};

use super::Net;
use super::address::{Family, UnixName};
use super::options;
use super::protocol::{Common, Kind};
use crate::fd::{OpenFile, Ready};
use namespace::Namespace;
use passing::Passing;

/// `net.unix.max_dgram_qlen`, as systemd sets it.
const LONGEST_QUEUE: usize = 512;

pub type UnixId = Key<Unix>;

#[derive(Default)]
pub struct Sockets {
    all: Slab<Unix>,
    namespace: Namespace,
    passing: Passing,
}

pub struct Unix {
    common: Common,
    name: UnixName,
    /// The process that made it, or last had it listen or connect.
    process: pid_t,
    peer: Option<Peer>,
    listener: Option<Listener>,
    queue: VecDeque<Message>,
    /// The weight of what it has sent and nobody has read yet.
    unread: usize,
    /// Sockets that found the queue or the backlog full.
    turned_away: Vec<UnixId>,
}

/// The name outlasts the socket.
struct Peer {
    id: UnixId,
    name: UnixName,
    process: pid_t,
}

struct Listener {
    backlog: usize,
    queue: VecDeque<UnixId>,
}

struct Message {
    sender: UnixId,
    sender_name: UnixName,
    process: pid_t,
    bytes: Box<[u8]>,
    files: Vec<Rc<OpenFile>>,
    /// How much of it has been read. Only a stream is read in parts.
    consumed: usize,
}

impl Message {
    /// Linux counts its own bookkeeping against the send buffer.
    const OVERHEAD: usize = 768;

    fn weight(&self) -> usize {
        self.bytes.len() + Self::OVERHEAD
    }
}

pub fn open(net: &mut Net, common: Common) -> UnixId {
    net.unix.all.insert(Unix {
        common,
        name: UnixName::Unnamed,
        process: crate::current_pid(),
        peer: None,
        listener: None,
        queue: VecDeque::new(),
        unread: 0,
        turned_away: Vec::new(),
    })
}

pub fn pair(net: &mut Net, host: HostId, kind: Kind) -> [UnixId; 2] {
    let ends = [(); 2].map(|()| open(net, Common::new(host, Family::Unix, kind)));
    join(net, ends[0], ends[1]);
    join(net, ends[1], ends[0]);
    ends
}

fn join(net: &mut Net, socket: UnixId, peer: UnixId) {
    let Unix { name, process, .. } = &net.unix.all[peer];
    net.unix.all[socket].peer = Some(Peer { id: peer, name: name.clone(), process: *process });
}

pub fn peer_process(net: &Net, id: UnixId) -> Option<pid_t> {
    let socket = net.unix.all.get(id)?;
    let own = socket.listener.as_ref().map(|_| socket.process);
    socket.peer.as_ref().map(|peer| peer.process).or(own)
}

/// Updates the readiness of `id`, if it still exists.
fn publish(net: &mut Net, id: UnixId, renewed: Ready) {
    let Some(socket) = net.unix.all.get(id) else { return };
    let peer = socket.peer_id().and_then(|peer| net.unix.all.get_mut(peer));
    let is_turned_away = peer.is_some_and(|peer| peer.turns_away(id));
    let socket = &net.unix.all[id];
    let waiting = socket.listener.as_ref().map_or(socket.queue.len(), |own| own.queue.len());
    let is_unconnected = socket.is_connection_based() && socket.peer.is_none();
    let is_writable =
        socket.listener.is_none() && socket.unread * 4 <= socket.send_buffer() && !is_turned_away;
    let level = socket.common.level()
        | Ready::IN.when(waiting > 0)
        | Ready::OUT.when(is_writable)
        | Ready::HUP.when(is_unconnected && socket.listener.is_none());
    socket.common.publish(&net.wire, level, renewed);
    // A blocked writer fails at once, though `poll` shows nothing.
    if socket.common.shut_write && !is_writable && renewed.contains(Ready::OUT) {
        socket.common.readiness.iter().for_each(|readiness| readiness.nudge(Ready::OUT));
    }
}

/// Lets those whom `id` turned away try again.
fn recall(net: &mut Net, id: UnixId) {
    for waiter in std::mem::take(&mut net.unix.all[id].turned_away) {
        publish(net, waiter, Ready::OUT);
    }
}

impl Unix {
    fn is_connection_based(&self) -> bool {
        self.common.kind != Kind::Datagram
    }

    fn peer_id(&self) -> Option<UnixId> {
        self.peer.as_ref().map(|peer| peer.id)
    }

    fn send_buffer(&self) -> usize {
        self.common.options.buffer(options::SEND_BUFFER)
    }

    /// Only its send buffer holds back a socket's own peer.
    fn turns_away(&mut self, sender: UnixId) -> bool {
        let is_full = self.peer_id() != Some(sender) && self.queue.len() > LONGEST_QUEUE;
        if is_full {
            self.turn_away(sender);
        }
        is_full
    }

    fn turn_away(&mut self, socket: UnixId) {
        if !self.turned_away.contains(&socket) {
            self.turned_away.push(socket);
        }
    }
}
