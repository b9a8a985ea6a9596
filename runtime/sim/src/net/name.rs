//! The name service, and its faults.

use std::time::Duration;

use sim_kernel::require;
use sim_os::net::{self, Group, NameChange};

use super::hosts::{Hosts, group};

/// One name in the name service, to be changed. See [`name`].
#[derive(Clone, Debug)]
pub struct Name(String);

/// The name `name`, which need not be a host's. Case does not matter.
///
/// ```
/// # use std::net::ToSocketAddrs;
/// # sim::Builder::new().run(|| async {
/// let fake = sim::host("fake-db").start();
/// sim::net::name("db.prod.example.com").point_to(&fake);
///
/// let found = "db.prod.example.com:5432".to_socket_addrs().unwrap().next().unwrap();
/// assert_eq!(found.ip(), fake.ip());
/// # }).unwrap();
/// ```
///
/// # Panics
/// If it is something that is never looked up: an address, a URL, or a name with a port.
#[track_caller]
pub fn name(name: &str) -> Name {
    require("`sim::net::name`");
    let is_foreign = |c: char| c.is_whitespace() || c.is_control() || matches!(c, ':' | '/');
    assert!(
        name.parse::<std::net::IpAddr>().is_err(),
        "{name:?} is an address, not a name; give it to a host with `HostBuilder::address`"
    );
    assert!(
        (1..=254).contains(&name.len()) && !name.contains(is_foreign),
        "{name:.300?} is not a name: give 1 to 254 bytes, with no spaces, port or scheme"
    );
    Name(name.to_owned())
}

impl Name {
    /// Makes it resolve to `hosts`, in their order.
    ///
    /// # Panics
    /// If `hosts` is a region.
    #[track_caller]
    pub fn point_to(&self, hosts: impl Hosts) -> Name {
        let Group::Hosts(hosts) = group(hosts) else {
            panic!("the name {:?} can point to hosts, but not to a region", self.0)
        };
        self.change(NameChange::PointTo(hosts))
    }

    /// Makes it a name that does not exist (`EAI_NONAME`), until [`point_to`](Self::point_to).
    #[track_caller]
    pub fn remove(&self) -> Name {
        self.change(NameChange::PointTo(Vec::new()))
    }

    /// Makes looking it up fail for now (`EAI_AGAIN`), until [`heal`](Self::heal).
    #[track_caller]
    pub fn fail(&self) -> Name {
        self.change(NameChange::Fail)
    }

    /// Makes looking it up take `delay`. By default it takes no time.
    #[track_caller]
    pub fn delay(&self, delay: Duration) -> Name {
        self.change(NameChange::Delay(delay))
    }

    /// Undoes [`fail`](Self::fail) and [`delay`](Self::delay).
    #[track_caller]
    pub fn heal(&self) -> Name {
        self.change(NameChange::Heal)
    }

    #[track_caller]
    fn change(&self, how: NameChange) -> Name {
        require("`sim::net::Name`");
        net::change_name(&self.0, how);
        self.clone()
    }
}
