//! A host's place in the network.

use std::net::IpAddr;

use sim_os::net;

use super::Region;
use super::link::checked_bandwidth;
use crate::{Host, HostBuilder};

impl HostBuilder {
    /// Gives it this address in place of its own of the same family, so that it can stand in for
    /// a service that is configured by address.
    ///
    /// # Panics
    /// If another host has the address, if it is not that of a single machine, or if it is in
    /// `10.192.0.0/10` or `fd00:0:0:c0::/64`, from which hosts are numbered.
    #[track_caller]
    pub fn address(self, ip: impl Into<IpAddr>) -> HostBuilder {
        let ip = ip.into();
        let refuse = move |reason| format!("a host cannot have the address {ip}: {reason}");
        if let Err(reason) = net::check_address(ip) {
            panic!("{}", refuse(reason));
        }
        self.setup(move |id| {
            net::set_address(id, ip).unwrap_or_else(|reason| panic!("{}", refuse(reason)));
        })
    }

    /// Puts it in a [region](super::region).
    pub fn region(self, region: Region) -> HostBuilder {
        self.setup(move |id| net::set_region(id, region.0))
    }

    /// Limits its traffic. See [`Host::set_bandwidth`].
    #[track_caller]
    pub fn bandwidth(self, bytes_per_second: u64) -> HostBuilder {
        let rate = checked_bandwidth(bytes_per_second);
        self.setup(move |id| net::set_bandwidth(id, rate))
    }
}

impl Host {
    /// Its IPv4 address, which its name resolves to. An ordinary restart keeps it.
    #[track_caller]
    pub fn ip(&self) -> IpAddr {
        net::addresses(self.id_for("`Host::ip`")).0.into()
    }

    /// Its IPv6 address.
    #[track_caller]
    pub fn ipv6(&self) -> IpAddr {
        net::addresses(self.id_for("`Host::ipv6`")).1.into()
    }

    /// Cuts its power and boots it at new addresses, as when a pod is replaced. Its name follows
    /// it, and what is sent to the old addresses vanishes. An [address](HostBuilder::address) that
    /// the test chose stays.
    #[track_caller]
    pub fn restart_at_new_address(&self) {
        self.power_cut();
        net::renumber(self.id_for("`Host::restart_at_new_address`"));
        self.restart();
    }

    /// Waits until it has a TCP listener or a UDP socket on `port`.
    #[track_caller]
    pub fn listening(&self, port: u16) -> impl Future<Output = ()> + Send + use<> {
        assert!(port != 0, "nothing ever listens on port 0");
        net::listening(self.id_for("`Host::listening`"), port)
    }

    /// Limits what it sends over all its links together, and likewise what it receives. There is
    /// no limit by default.
    ///
    /// # Panics
    /// If the limit is zero.
    #[track_caller]
    pub fn set_bandwidth(&self, bytes_per_second: u64) {
        let rate = checked_bandwidth(bytes_per_second);
        net::set_bandwidth(self.id_for("`Host::set_bandwidth`"), rate);
    }
}
