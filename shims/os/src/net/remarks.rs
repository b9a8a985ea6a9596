//! What a failure report should say about the network: names and addresses that led nowhere.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use sim_kernel::{HostId, host};

use super::protocol::Common;

#[derive(Default)]
pub struct Remarks {
    lines: BTreeSet<String>,
    refused_on_loopback: BTreeSet<(HostId, SocketAddr)>,
    ever_listened: BTreeSet<(HostId, u16)>,
}

impl Remarks {
    /// A scanner could make any number, and the first few tell the story.
    const LIMIT: usize = 16;

    pub fn all(&self) -> Vec<String> {
        let unheard = self
            .refused_on_loopback
            .iter()
            .filter(|(host, address)| !self.ever_listened.contains(&(*host, address.port())));
        let describe = |&(host, address): &(HostId, SocketAddr)| {
            format!(
                "host {:?} was refused at {address}, where nothing has listened. A host's loopback \
                 is its own, and never reaches the real machine (to run a real server as a host, \
                 see `HostBuilder::exec` and docs/programs.md)",
                host::name(host),
            )
        };
        self.lines.iter().cloned().chain(unheard.map(describe)).collect()
    }

    pub fn listens(&mut self, host: HostId, port: u16) {
        self.ever_listened.insert((host, port));
    }

    pub fn refused_on_loopback(&mut self, host: HostId, address: SocketAddr) {
        if self.refused_on_loopback.len() < Self::LIMIT {
            self.refused_on_loopback.insert((host, address));
        }
    }

    pub fn add(&mut self, remark: impl FnOnce() -> String) {
        if self.lines.len() < Self::LIMIT {
            self.lines.insert(remark());
        }
    }

    pub fn only_on_loopback(&mut self, host: HostId, port: u16) {
        self.add(|| {
            format!(
                "host {:?} refused another on port {port}, which it has bound only on loopback \
                 (bind 0.0.0.0 or [::] to be reached from other hosts)",
                host::name(host),
            )
        });
    }

    pub fn out_of_hops(&mut self, from: HostId, to: HostId) {
        self.add(|| {
            format!(
                "a packet from host {:?} did not reach {:?}: its time to live ran out (there is a \
                 router between regions, which passes no broadcasts)",
                host::name(from),
                host::name(to),
            )
        });
    }

    pub fn led_nowhere(&mut self, socket: &Common, address: SocketAddr) {
        let from = socket.host;
        self.add(|| {
            if !socket.scope(address.ip()).covers(address.ip()) {
                let host = host::name(from);
                return format!("host {host:?} tried to reach {address} by the wrong interface");
            }
            format!(
                "host {:?} tried to reach {address}, an address that no host has \
                 (to stand a fake in for it, see `HostBuilder::address`)",
                host::name(from),
            )
        });
    }
}
