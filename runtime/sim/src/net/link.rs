//! The settings of links.

use std::num::NonZeroU64;
use std::time::Duration;

use sim_kernel::require;
use sim_os::net::{self, Group, Setting};

use super::hosts::{Hosts, group};
use crate::check_probability;

/// Some links, to be changed. See [`link`].
///
/// Each setter applies at once, to packets sent from then on. Where calls overlap, the last wins.
#[derive(Clone, Debug)]
pub struct Link {
    from: Group,
    to: Group,
    both_ways: bool,
}

/// The links between `a` and `b`, in both directions.
///
/// ```
/// # use std::time::Duration;
/// # sim::Builder::new().run(|| async {
/// # let (app, db) = (sim::host("app").start(), sim::host("db").start());
/// sim::net::link(&app, &db).latency(Duration::from_millis(30)).bandwidth(1_000_000).loss(0.01);
/// # }).unwrap();
/// ```
#[track_caller]
pub fn link(a: impl Hosts, b: impl Hosts) -> Link {
    require("`sim::net::link`");
    Link { from: group(a), to: group(b), both_ways: true }
}

/// The links from `from` to `to`, in that direction only.
#[track_caller]
pub fn link_one_way(from: impl Hosts, to: impl Hosts) -> Link {
    require("`sim::net::link_one_way`");
    Link { from: group(from), to: group(to), both_ways: false }
}

/// Every link, also to hosts that are started later. Loopback is not a link.
#[track_caller]
pub fn all_links() -> Link {
    require("`sim::net::all_links`");
    Link { from: Group::All, to: Group::All, both_ways: false }
}

impl Link {
    /// How long a packet takes, one way. The default is 100 µs, with 100 µs of jitter that goes
    /// away once this is set.
    #[track_caller]
    pub fn latency(&self, latency: Duration) -> Link {
        self.set(Setting::Latency(latency))
    }

    /// Each packet takes up to this much longer, as the seed decides. That reorders datagrams.
    #[track_caller]
    pub fn jitter(&self, jitter: Duration) -> Link {
        self.set(Setting::Jitter(jitter))
    }

    /// The payload that each link carries in a second, in each direction. What is sent faster
    /// queues. There is no limit by default.
    ///
    /// # Panics
    /// If it is zero.
    #[track_caller]
    pub fn bandwidth(&self, bytes_per_second: u64) -> Link {
        self.set(Setting::Bandwidth(checked_bandwidth(bytes_per_second)))
    }

    /// The size of the largest packet, with its headers. The default is 1,500. A larger datagram
    /// travels in fragments, and a connection keeps the size that it began with.
    ///
    /// # Panics
    /// If it is under 1,280, the least that IPv6 allows.
    #[track_caller]
    pub fn mtu(&self, bytes: u16) -> Link {
        assert!(bytes >= 1280, "an MTU is at least 1280 bytes, not {bytes}");
        self.set(Setting::Mtu(bytes))
    }

    /// The probability that a packet is lost. TCP sends it again, and slows down.
    ///
    /// # Panics
    /// If it is not from 0 to 1.
    #[track_caller]
    pub fn loss(&self, probability: f64) -> Link {
        check_probability("loss", probability);
        self.set(Setting::Loss(probability))
    }

    /// The probability that a datagram arrives twice.
    ///
    /// # Panics
    /// If it is not from 0 to 1.
    #[track_caller]
    pub fn duplicate(&self, probability: f64) -> Link {
        check_probability("duplicate", probability);
        self.set(Setting::Duplicate(probability))
    }

    #[track_caller]
    pub(super) fn set(&self, setting: Setting) -> Link {
        require("`sim::net::Link`");
        net::change_links(&self.from, &self.to, setting);
        if self.both_ways {
            net::change_links(&self.to, &self.from, setting);
        }
        self.clone()
    }
}

#[track_caller]
pub(super) fn checked_bandwidth(bytes_per_second: u64) -> NonZeroU64 {
    NonZeroU64::new(bytes_per_second)
        .expect("a bandwidth is at least 1 byte a second, not 0; to stop traffic, use `partition`")
}
