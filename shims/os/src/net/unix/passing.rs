//! Files on their way through Unix sockets. Each stays open while a message holds it.

use std::collections::BTreeSet;
use std::rc::Rc;

use sim_kernel::{End, HostId};

use super::{UnixId, transfer};
use crate::fd::OpenFile;
use crate::net::Net;

#[derive(Default)]
pub struct Passing {
    /// The sockets that have been sent files.
    receivers: BTreeSet<(HostId, UnixId)>,
    /// Files that no message holds any more, and that have yet to hear of it.
    dropped: Vec<Rc<OpenFile>>,
}

impl Passing {
    pub fn hold(&mut self, files: &[Rc<OpenFile>], host: HostId, receiver: UnixId) {
        for file in files {
            file.retain();
            self.receivers.insert((host, receiver));
        }
    }

    pub fn drop_all(&mut self, files: &mut Vec<Rc<OpenFile>>) {
        self.dropped.append(files);
    }

    pub fn closed(&mut self, host: HostId, socket: UnixId) {
        self.receivers.remove(&(host, socket));
    }
}

/// Lets go of the files that were dropped. No visit may be going on, since this can close sockets.
pub fn release_passed(how: End) {
    while let Some(file) = crate::with(|os| os.net.borrow_mut().unix.passing.dropped.pop()) {
        file.let_go(how);
    }
}

/// Empties the sockets of `host` that outlive its processes because they hold each other.
pub fn purge_host(net: &mut Net, host: HostId) {
    let receivers = net.unix.passing.receivers.range((host, UnixId::MIN)..=(host, UnixId::MAX));
    for (_, socket) in Vec::from_iter(receivers.copied()) {
        transfer::purge(net, socket);
    }
}
