//! `NETLINK_ROUTE` sockets, as far as they tell of a host's interfaces, addresses and routes.

mod route;

use std::collections::VecDeque;
use std::net::Shutdown;

use sim_kernel::slab::Key;

use super::Net;
use super::address::Address;
use super::buffers::{Sink, Source};
use super::options::{Name, Value};
use super::protocol::{Common, Outgoing, Protocol, Received};
use crate::fd::{Closing, Errno, Ready, Result};

const KERNEL: Address = Address::Netlink { port: 0 };

pub type NetlinkId = Key<Netlink>;

pub struct Netlink {
    common: Common,
    /// 0 until it is bound.
    port: u32,
    replies: VecDeque<Vec<u8>>,
}

pub fn open(net: &mut Net, common: Common) -> NetlinkId {
    net.netlink.insert(Netlink { common, port: 0, replies: VecDeque::new() })
}

impl Netlink {
    /// Only the kernel ever writes to a socket, so ports need not differ.
    fn bind(&mut self, wanted: u32) {
        if self.port == 0 {
            self.port = if wanted == 0 { crate::current_pid().cast_unsigned() } else { wanted };
        }
    }
}

impl Protocol for NetlinkId {
    fn common<'a>(&self, net: &'a mut Net) -> &'a mut Common {
        &mut net.netlink[*self].common
    }

    fn bind(&self, net: &mut Net, address: &Address) -> Result<()> {
        let &Address::Netlink { port } = address else { return Err(Errno::INVAL) };
        net.netlink[*self].bind(port);
        Ok(())
    }

    fn connect(&self, net: &mut Net, address: &Address) -> Result<()> {
        if *address == KERNEL { self.bind(net, address) } else { Err(Errno(libc::EPERM)) }
    }

    fn send(&self, net: &mut Net, data: Source<'_>, message: &Outgoing) -> Result<usize> {
        self.connect(net, message.to.as_ref().unwrap_or(&KERNEL))?;
        let socket = &mut net.netlink[*self];
        let interfaces = net.wire.interfaces(socket.common.host);
        socket.replies.extend(route::answer(&data.to_boxed(), socket.port, &interfaces));
        publish(net, *self, Ready::IN);
        Ok(data.len())
    }

    fn receive(&self, net: &mut Net, into: &mut Sink<'_, '_>, peek: bool) -> Result<Received> {
        let replies = &mut net.netlink[*self].replies;
        let reply = replies.front().ok_or(Errno::AGAIN)?;
        let (copied, size) = (into.put(reply), reply.len());
        replies.pop_front_if(|_| !peek);
        self.refresh(net);
        Ok(Received { size, from: Some(KERNEL), ..Received::bytes(copied) })
    }

    fn shutdown(&self, _: &mut Net, _: Shutdown) -> Result<()> {
        Err(Errno(libc::EOPNOTSUPP))
    }

    fn local_address(&self, net: &Net) -> Address {
        Address::Netlink { port: net.netlink[*self].port }
    }

    fn peer_address(&self, _: &Net) -> Result<Address> {
        Ok(KERNEL)
    }

    fn bytes_to_read(&self, _: &mut Net) -> Result<usize> {
        Err(Errno(libc::ENOTTY))
    }

    fn set_option(&self, net: &mut Net, name: Name, value: Value) -> Result<()> {
        self.common(net).set_option(name, value)
    }

    fn close(&self, net: &mut Net, _: Closing) {
        net.netlink.remove(*self);
    }

    fn refresh(&self, net: &mut Net) {
        publish(net, *self, Ready::NONE);
    }
}

fn publish(net: &Net, id: NetlinkId, renewed: Ready) {
    let socket = &net.netlink[id];
    let level = Ready::OUT | Ready::IN.when(!socket.replies.is_empty());
    socket.common.publish(&net.wire, level, renewed);
}
