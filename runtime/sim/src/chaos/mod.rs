//! Faults without a script.
//!
//! Each kind of fault is a *lane* with a stream of the seed to itself, and each fault in it has
//! another. What is drawn never depends on the state of the world, which can only cause a fault to
//! be skipped. So leaving one out, as shrinking does, moves no other.
//!
//! Many bugs need a fault in a window too short to be hit by chance. A *raid* begins at a drawn
//! time too, but is a few *ambushes* in a row, each of which waits for a *cue* from some host and
//! then hits that host. These follow the system when leaving out a fault shifts what it does.

mod cue;
mod draw;
mod effect;
mod fault;
mod raid;
mod storm;

use std::time::Duration;

pub use fault::{Fault, FaultKind};
use sim_kernel::{HostId, require};
use storm::{Settings, StormId};

use crate::Host;

const PACES: std::ops::RangeInclusive<Duration> =
    Duration::from_millis(1)..=Duration::from_secs(365 * 24 * 60 * 60);

/// Turns on faults for `hosts`, until [`Chaos::stop`] or the end of the run.
///
/// The seed decides which [kinds](FaultKind) are on, how often they strike and for how long. Every
/// fault ends by itself: a host that was killed is booted again.
///
/// ```
/// # use std::time::Duration;
/// # sim::Builder::new().run(|| async {
/// let nodes = ["a", "b", "c"].map(|name| sim::host(name).start());
/// let chaos = sim::chaos(&nodes).max_down(1);
/// sim::sleep(Duration::from_secs(60)).await;
/// chaos.stop();
/// assert!(nodes.iter().all(|node| node.is_up()));
/// # }).unwrap();
/// ```
///
/// # Panics
/// If there are no hosts, or one of them is the test's own.
#[track_caller]
pub fn chaos<'a>(hosts: impl IntoIterator<Item = &'a Host>) -> Chaos {
    require("`sim::chaos`");
    let mut hosts: Vec<Host> = hosts.into_iter().cloned().collect();
    hosts.sort();
    hosts.dedup();
    assert!(!hosts.is_empty(), "`sim::chaos` needs at least one host");
    for host in &hosts {
        assert!(
            ![HostId::TEST, HostId::SHARED].contains(&host.id_for("`sim::chaos`")),
            "`sim::chaos` cannot include {host:?}, on which the test itself runs"
        );
    }
    Chaos(storm::start(hosts))
}

/// Faults that are going on. See [`chaos`]. Dropping it stops nothing.
///
/// A setting holds for the faults that come after it. One that is chained to the call of [`chaos`]
/// holds for all.
#[derive(Clone, Debug)]
pub struct Chaos(StormId);

impl Chaos {
    /// Lets the seed choose among these kinds and no others.
    #[track_caller]
    pub fn only(self, kinds: impl IntoIterator<Item = FaultKind>) -> Chaos {
        let kinds = kinds.into_iter().collect();
        self.set(|settings| settings.kinds = kinds)
    }

    /// Lets the seed choose these kinds too, such as those that are off by default.
    #[track_caller]
    pub fn with(self, kinds: impl IntoIterator<Item = FaultKind>) -> Chaos {
        let kinds: Vec<_> = kinds.into_iter().collect();
        self.set(|settings| settings.kinds.extend(kinds))
    }

    /// Rules out these kinds.
    #[track_caller]
    pub fn without(self, kinds: impl IntoIterator<Item = FaultKind>) -> Chaos {
        let kinds: Vec<_> = kinds.into_iter().collect();
        self.set(|settings| settings.kinds.retain(|kind| !kinds.contains(kind)))
    }

    /// Kills or pauses a host only while fewer than `count` of its hosts are down or paused, for
    /// whatever reason.
    #[track_caller]
    pub fn max_down(self, count: usize) -> Chaos {
        self.set(|settings| settings.max_down = count)
    }

    /// Has at most `count` faults going on at a time.
    #[track_caller]
    pub fn max_at_once(self, count: usize) -> Chaos {
        self.set(|settings| settings.max_at_once = count)
    }

    /// The scale of all its times: roughly how long from one fault of a kind to the next. A few
    /// times the system's failure timeout works well. The default is one second.
    ///
    /// # Panics
    /// Unless it is from a millisecond to a year.
    #[track_caller]
    pub fn pace(self, pace: Duration) -> Chaos {
        assert!(PACES.contains(&pace), "the pace of chaos is from 1 ms to a year, not {pace:?}");
        self.set(|settings| settings.pace = pace)
    }

    /// Ends the faults that are going on, and draws no more.
    ///
    /// Hosts that it killed boot again. What the test itself has done to hosts, links and disks
    /// stays as it is.
    #[track_caller]
    pub fn stop(&self) {
        require("`Chaos::stop`");
        storm::stop(self.0);
    }

    /// The faults that have struck so far, in order.
    #[track_caller]
    pub fn faults(&self) -> Vec<Fault> {
        require("`Chaos::faults`");
        storm::history(self.0)
    }

    #[track_caller]
    fn set(self, change: impl FnOnce(&mut Settings)) -> Chaos {
        require("a setting of `Chaos`");
        storm::configure(self.0, change);
        self
    }
}
