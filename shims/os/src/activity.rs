//! What hosts do that others can come to rely on, for whoever aims faults at such moments.

use sim_kernel::HostId;

use crate::with;

/// Something that a host has just done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Act {
    /// It has sent a datagram, or data on a connection, to another host.
    Sent {
        /// That host.
        to: HostId,
        /// The length of the payload.
        bytes: usize,
    },
    /// One of its disks has finished a sync.
    Synced,
}

pub(crate) type Watcher = fn(HostId, Act);

/// Has `watcher` told of every act in this run from now on. It must not use the network or block.
pub fn watch(watcher: Watcher) {
    with(|os| {
        os.watcher.set(Some(watcher));
        os.net.borrow_mut().report_sends();
    });
}

pub(crate) fn report(host: HostId, act: Act) {
    if let Some(watcher) = with(|os| os.watcher.get()) {
        watcher(host, act);
    }
}
