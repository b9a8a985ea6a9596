//! The ways to name one end of a link.

use std::borrow::Borrow;

use sim_kernel::{HostId, require};
use sim_os::net::{self, Group, RegionId};

use crate::Host;

/// One host or several: a [`Host`], an array, slice or vector of hosts, a [`Region`], or a
/// reference to any of these.
pub trait Hosts: sealed::Sealed {}

impl<T: sealed::Sealed> Hosts for T {}

mod sealed {
    pub trait Sealed {
        #[track_caller]
        fn group(&self) -> super::Group;
    }
}

use sealed::Sealed;

#[track_caller]
pub(super) fn group(hosts: impl Hosts) -> Group {
    hosts.group()
}

impl<T: Sealed + ?Sized> Sealed for &T {
    fn group(&self) -> Group {
        T::group(self)
    }
}

impl Sealed for Host {
    fn group(&self) -> Group {
        [self].group()
    }
}

impl<T: Borrow<Host>> Sealed for [T] {
    fn group(&self) -> Group {
        Group::Hosts(ids(self))
    }
}

impl<T: Borrow<Host>, const N: usize> Sealed for [T; N] {
    fn group(&self) -> Group {
        self.as_slice().group()
    }
}

impl<T: Borrow<Host>> Sealed for Vec<T> {
    fn group(&self) -> Group {
        self.as_slice().group()
    }
}

impl Sealed for Region {
    fn group(&self) -> Group {
        Group::Region(self.0)
    }
}

fn ids(hosts: &[impl Borrow<Host>]) -> Vec<HostId> {
    hosts.iter().map(|host| host.borrow().id_for("`sim::net`")).collect()
}

/// The hosts that were started with [`HostBuilder::region`](crate::HostBuilder::region), and those
/// that will be. See [`region`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region(pub(super) RegionId);

/// The region called `name`. It stands for its hosts in [`link`](super::link) and the like.
///
/// ```
/// # use std::time::Duration;
/// # sim::Builder::new().run(|| async {
/// let (eu, us) = (sim::net::region("eu"), sim::net::region("us"));
/// sim::net::link(eu, us).latency(Duration::from_millis(40));
/// let paris = sim::host("paris").region(eu).start();
/// # }).unwrap();
/// ```
#[track_caller]
pub fn region(name: &str) -> Region {
    require("`sim::net::region`");
    Region(net::region(name))
}
