//! What a fault is, and how it reads.

use std::fmt;
use std::time::Duration;

use crate::Host;

/// A kind of fault that [`chaos`](crate::chaos) can draw.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum FaultKind {
    /// Some links drop every packet, in one direction or both.
    Partition,
    /// As [`Host::crash`], and later a restart.
    Crash,
    /// As [`Host::power_cut`], and later a restart.
    PowerCut,
    /// As [`Host::pause`].
    Pause,
    /// A host's cores are 2 to 1,000 times slower.
    SlowCpu,
    /// Some links take longer, by an amount that varies from packet to packet.
    SlowLink,
    /// Some links drop 5% to 60% of packets.
    LossyLink,
    /// A host's wall clock jumps ahead or back, and later jumps back to where it should be.
    ClockJump,
    /// Some of the reads, writes or syncs on a host's disks get `EIO`.
    DiskError,
    /// Syncs on a host's disks take longer.
    SlowDisk,
    /// As [`net::reset_connections`](crate::net::reset_connections), on some links.
    Reset,
    /// As a partition, but a connect or a datagram over those links gets `EHOSTUNREACH` at once.
    NoRoute,
    /// A host gets `SIGTERM`, then `SIGKILL` if it is slow to exit, and later a restart.
    Terminate,
    /// A host's lookups of other hosts' names fail with `EAI_AGAIN`.
    FailingLookups,
    /// A host's lookups of other hosts' names take longer.
    SlowLookups,
    /// A host's disks have no room left. It is off until [asked for](super::Chaos::with).
    FullDisk,
    /// A host loses power, and later boots [at a new address](Host::restart_at_new_address). It is
    /// off until [asked for](super::Chaos::with).
    NewAddress,
    /// Whatever would give a host a new descriptor gets `EMFILE`. It is off until
    /// [asked for](super::Chaos::with).
    NoDescriptors,
}

impl FaultKind {
    /// A kind's place here names its stream of the seed, so a new one goes at the end.
    pub(super) const ALL: [FaultKind; 18] = [
        FaultKind::Partition,
        FaultKind::Crash,
        FaultKind::PowerCut,
        FaultKind::Pause,
        FaultKind::SlowCpu,
        FaultKind::SlowLink,
        FaultKind::LossyLink,
        FaultKind::ClockJump,
        FaultKind::DiskError,
        FaultKind::SlowDisk,
        FaultKind::Reset,
        FaultKind::NoRoute,
        FaultKind::Terminate,
        FaultKind::FailingLookups,
        FaultKind::SlowLookups,
        FaultKind::FullDisk,
        FaultKind::NewAddress,
        FaultKind::NoDescriptors,
    ];

    /// A correct service may count on room, on descriptors, and on addresses that last.
    pub(super) fn is_on_by_default(self) -> bool {
        !matches!(self, FaultKind::FullDisk | FaultKind::NewAddress | FaultKind::NoDescriptors)
    }

    pub(super) fn takes_down(self) -> bool {
        use FaultKind::*;
        matches!(self, Crash | PowerCut | Pause | Terminate | NewAddress)
    }

    pub(super) fn needs_a_disk(self) -> bool {
        matches!(self, FaultKind::DiskError | FaultKind::SlowDisk | FaultKind::FullDisk)
    }
}

/// A fault that has struck. It displays as one line, such as `crash "db" for 120ms`.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub(super) kind: FaultKind,
    pub(super) start: Duration,
    pub(super) length: Duration,
    pub(super) target: Target,
    /// What sprang it, if it was an ambush.
    pub(super) occasion: Option<Occasion>,
}

impl Fault {
    /// What kind it is.
    pub fn kind(&self) -> FaultKind {
        self.kind
    }

    /// When it began, as [`elapsed`](crate::elapsed) counts.
    pub fn start(&self) -> Duration {
        self.start
    }

    /// The host that it hit, or those at the near end of the links.
    pub fn hosts(&self) -> &[Host] {
        match &self.target {
            Target::Host(host, _) => std::slice::from_ref(host),
            Target::Links(links, _) => &links.near,
        }
    }
}

/// What the first of a fault's [hosts](Fault::hosts) had just done.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Occasion {
    Sent { to: String, bytes: usize },
    Synced,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Target {
    Host(Host, HostFault),
    Links(Links, LinkFault),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum HostFault {
    Crash,
    PowerCut,
    Pause,
    SlowCpu { times: u64 },
    ClockJump { by: Duration, ahead: bool },
    DiskError { request: Request, percent: u64 },
    SlowDisk { by: Duration },
    Terminate { grace: Duration },
    FailingLookups,
    SlowLookups { by: Duration },
    FullDisk,
    NewAddress,
    NoDescriptors,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Request {
    Read,
    Write,
    Sync,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum LinkFault {
    Cut,
    NoRoute,
    Delay(Duration),
    Loss { percent: u64 },
    Reset,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Links {
    pub(super) near: Vec<Host>,
    /// `None` is every other host, those outside the chaos included.
    pub(super) far: Option<Vec<Host>>,
    pub(super) direction: Direction,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Direction {
    Both,
    Outward,
    Inward,
}

/// Each kind begins with a word of its own, by which shrinking tells them apart.
impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.target {
            Target::Host(host, fault) => describe(f, host.name(), *fault),
            Target::Links(links, LinkFault::Cut) => write!(f, "partition {links}"),
            Target::Links(links, LinkFault::NoRoute) => write!(f, "withdraw the routes {links}"),
            Target::Links(links, LinkFault::Delay(most)) => {
                write!(f, "delay {links} by up to {most:?}")
            }
            Target::Links(links, LinkFault::Loss { percent }) => {
                write!(f, "lose {percent}% of {links}")
            }
            Target::Links(links, LinkFault::Reset) => write!(f, "reset the connections {links}"),
        }?;
        if !self.length.is_zero() {
            write!(f, " for {:?}", self.length)?;
        }
        let host = self.hosts()[0].name();
        match &self.occasion {
            Some(Occasion::Sent { to, bytes }) => {
                write!(f, ", just after {host:?} sent {bytes} B to {to:?}")
            }
            Some(Occasion::Synced) => write!(f, ", just after {host:?} synced its disk"),
            None => Ok(()),
        }
    }
}

fn describe(f: &mut fmt::Formatter<'_>, host: &str, fault: HostFault) -> fmt::Result {
    match fault {
        HostFault::Crash => write!(f, "crash {host:?}"),
        HostFault::PowerCut => write!(f, "cut the power of {host:?}"),
        HostFault::Pause => write!(f, "pause {host:?}"),
        HostFault::SlowCpu { times } => write!(f, "slow the CPU of {host:?} {times} times"),
        HostFault::ClockJump { by, ahead } => {
            write!(f, "set the clock of {host:?} {by:?} {}", if ahead { "ahead" } else { "back" })
        }
        HostFault::DiskError { request, percent } => {
            let requests = match request {
                Request::Read => "reads",
                Request::Write => "writes",
                Request::Sync => "syncs",
            };
            write!(f, "fail {percent}% of the disk {requests} of {host:?}")
        }
        HostFault::SlowDisk { by } => write!(f, "stall each disk sync of {host:?} by {by:?}"),
        HostFault::Terminate { grace } => write!(f, "terminate {host:?} (SIGKILL after {grace:?})"),
        HostFault::FailingLookups => write!(f, "break the lookups of {host:?}"),
        HostFault::SlowLookups { by } => write!(f, "hold each lookup of {host:?} by {by:?}"),
        HostFault::FullDisk => write!(f, "fill the disks of {host:?}"),
        HostFault::NewAddress => write!(f, "move {host:?} to a new address, without power"),
        HostFault::NoDescriptors => write!(f, "exhaust the descriptors of {host:?}"),
    }
}

impl fmt::Display for Links {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        list(f, &self.near)?;
        f.write_str(match self.direction {
            Direction::Both => " <-> ",
            Direction::Outward => " -> ",
            Direction::Inward => " <- ",
        })?;
        match &self.far {
            Some(far) => list(f, far),
            None => f.write_str("all"),
        }
    }
}

fn list(f: &mut fmt::Formatter<'_>, hosts: &[Host]) -> fmt::Result {
    const MAX_NAMED: usize = 8;
    for (index, host) in hosts.iter().take(MAX_NAMED).enumerate() {
        write!(f, "{}{:?}", if index > 0 { ", " } else { "" }, host.name())?;
    }
    match hosts.len().saturating_sub(MAX_NAMED) {
        0 => Ok(()),
        more => write!(f, " and {more} more"),
    }
}
