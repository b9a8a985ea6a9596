//! Every random decision of chaos. None of them looks at the world.

use std::iter::repeat_n;
use std::ops::Range;
use std::time::Duration;

use sim_kernel::{Rng, clock};

use super::cue::Cue;
use super::fault::{Direction, Fault, FaultKind, HostFault, LinkFault, Links, Request, Target};
use crate::Host;

/// The faults of one kind, in one call of [`chaos`](super::chaos).
pub(super) struct Lane {
    pub(super) kind: FaultKind,
    /// Even lanes are on. Should there be none, the lowest is.
    pub(super) ticket: u64,
    /// The mean time between faults, in thousandths of the pace.
    mean_gap: u64,
    /// The longest fault, in the same unit.
    longest: u64,
    last_id: u64,
    gaps: Rng,
}

impl Lane {
    pub(super) fn new(storm: usize, kind: FaultKind) -> Lane {
        let first_id = (storm as u64) << 40 | (kind as u64) << 32;
        let mut gaps = Rng::fault_stream("chaos lane", first_id);
        let ticket = gaps.next_u64();
        let (mean_gap, longest) = (any_scale(&mut gaps, 125, 5), any_scale(&mut gaps, 125, 5));
        Lane { kind, ticket, mean_gap, longest, last_id: first_id, gaps }
    }

    /// How long until the next fault. One in four is hard on the heels of the one before, for
    /// the worst moment to fail is while recovering.
    pub(super) fn gap(&mut self, pace: Duration) -> Duration {
        let mean = thousandths(pace, self.mean_gap);
        let most = if self.gaps.below(4) == 0 { mean / 4 } else { mean * 5 / 2 };
        self.gaps.duration(most / 100..=most)
    }

    pub(super) fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// The fault that `id` names, beginning now.
    pub(super) fn fault(&self, id: u64, hosts: &[Host], pace: Duration) -> Fault {
        let rng = &mut Rng::fault_stream("chaos fault", id);
        let longest = thousandths(pace, self.longest);
        let length = round(if rng.below(3) == 0 {
            thousandths(longest, any_scale(rng, 4, 8))
        } else {
            rng.duration(longest / 8..=longest)
        });
        let victim = rng.pick(hosts.len());
        fault(rng, self.kind, length, hosts, victim, pace)
    }
}

/// Where a seed's faults come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    Lanes,
    Raids,
    Both,
}

impl Style {
    pub(super) fn new(storm: usize) -> Style {
        let styles = [Style::Lanes, Style::Raids, Style::Both];
        styles[Rng::fault_stream("chaos style", storm as u64).pick(styles.len())]
    }
}

/// When the raids of one call of [`chaos`](super::chaos) begin, and how long each is.
pub(super) struct Raids {
    next_id: u64,
    rng: Rng,
}

impl Raids {
    pub(super) fn new(storm: usize) -> Raids {
        // In the place of a kind that will never be.
        let next_id = (storm as u64) << 40 | 0xff << 32;
        Raids { next_id, rng: Rng::fault_stream("chaos raids", next_id) }
    }

    pub(super) fn first_gap(&mut self, pace: Duration) -> Duration {
        self.rng.duration(Duration::ZERO..=pace * 2)
    }

    /// A raid, and how long until the next. That mostly leaves time to recover, for a system that
    /// is always down has nothing to lose.
    pub(super) fn next(&mut self, pace: Duration) -> (Raid, Duration) {
        let (first, repeats) = (self.next_id, self.rng.chance(0.5));
        self.next_id += 2 + self.rng.below(if repeats { 9 } else { 3 });
        let raid = Raid { first, left: first..self.next_id, repeats };
        (raid, self.rng.duration(pace..=pace * 4))
    }
}

/// Ambushes in a row. The first finds the system at its usual work, and the rest its reaction.
#[derive(Default)]
pub(super) struct Raid {
    first: u64,
    left: Range<u64>,
    /// All but the first are alike, so that one sort of fault gets tried at moment after moment.
    repeats: bool,
}

impl Raid {
    pub(super) fn next(&mut self, has_disks: bool, pace: Duration) -> Option<Ambush> {
        let id = self.left.next()?;
        let like = if self.repeats { id.min(self.first + 1) } else { id };
        let mut rng = Rng::fault_stream("chaos fault", like);
        let on_the_network = if id == self.first { Cue::Send } else { Cue::Novelty };
        let cue = if rng.below(3) == 0 && has_disks { Cue::Sync } else { on_the_network };
        let skips = any_scale(&mut rng, 1, if self.repeats { 2 } else { 3 }) - 1;
        let lag = if rng.below(4) == 0 { any_scale(&mut rng, 1, 7) } else { 0 };
        // The first has to be noticed. Half of the others are over before anybody could.
        let length = round(if id != self.first && rng.chance(0.5) {
            thousandths(pace, any_scale(&mut rng, 1, 6))
        } else {
            rng.duration(pace / 4..=pace * 2)
        });
        let (lag, patience) = (thousandths(pace, lag), pace * 2);
        Some(Ambush { id, cue, skips, lag, patience, length, rng })
    }
}

/// A fault that waits for its moment, and hits the host that brings it about.
pub(super) struct Ambush {
    pub(super) id: u64,
    pub(super) cue: Cue,
    /// How many cues it lets go by.
    pub(super) skips: u64,
    /// From the cue to the fault.
    pub(super) lag: Duration,
    /// If there is no cue for this long, it strikes without.
    pub(super) patience: Duration,
    length: Duration,
    rng: Rng,
}

impl Ambush {
    /// Its fault, beginning now. It is of one of `kinds`, and hits `hosts[victim]` if there is one.
    pub(super) fn fault(
        mut self,
        kinds: &[FaultKind],
        hosts: &[Host],
        victim: Option<usize>,
        pace: Duration,
    ) -> Option<Fault> {
        let rng = &mut self.rng;
        // The moment matters most to a fault that takes effect at once.
        let is_sudden = |kind: FaultKind| kind.takes_down() || kind == FaultKind::Partition;
        let tickets = |&kind: &FaultKind| repeat_n(kind, if is_sudden(kind) { 8 } else { 1 });
        // A saved failure names an ambush but not its kind, so the draw among these must not change.
        let main = kinds.partition_point(|&kind| kind <= FaultKind::SlowDisk);
        let kinds = if main > 0 { &kinds[..main] } else { kinds };
        let tickets: Vec<_> = kinds.iter().flat_map(tickets).collect();
        let kind = *tickets.get(rng.pick(tickets.len()))?;
        let anyone = rng.pick(hosts.len());
        Some(fault(rng, kind, self.length, hosts, victim.unwrap_or(anyone), pace))
    }
}

fn fault(
    rng: &mut Rng,
    kind: FaultKind,
    length: Duration,
    hosts: &[Host],
    victim: usize,
    pace: Duration,
) -> Fault {
    let (start, target) = (clock::now().since_start(), target(rng, kind, hosts, victim, pace));
    let length = match target {
        Target::Links(_, LinkFault::Reset) => Duration::ZERO,
        Target::Host(_, HostFault::Terminate { grace }) => round(length.max(grace * 2)),
        _ => length,
    };
    Fault { kind, start, length, target, occasion: None }
}

fn target(rng: &mut Rng, kind: FaultKind, hosts: &[Host], victim: usize, pace: Duration) -> Target {
    let links = |rng: &mut Rng| links(rng, hosts, victim);
    let share_of_pace =
        |rng: &mut Rng, least, octaves| round(thousandths(pace, any_scale(rng, least, octaves)));
    let fault = match kind {
        FaultKind::Partition => return Target::Links(links(rng), LinkFault::Cut),
        FaultKind::NoRoute => return Target::Links(links(rng), LinkFault::NoRoute),
        FaultKind::SlowLink => {
            return Target::Links(links(rng), LinkFault::Delay(share_of_pace(rng, 8, 7)));
        }
        FaultKind::LossyLink => {
            return Target::Links(links(rng), LinkFault::Loss { percent: 5 + rng.below(56) });
        }
        FaultKind::Reset => {
            return Target::Links(
                Links { direction: Direction::Both, ..links(rng) },
                LinkFault::Reset,
            );
        }
        FaultKind::Crash => HostFault::Crash,
        FaultKind::PowerCut => HostFault::PowerCut,
        FaultKind::Pause => HostFault::Pause,
        FaultKind::SlowCpu => HostFault::SlowCpu { times: any_scale(rng, 2, 9).min(1000) },
        FaultKind::ClockJump => {
            HostFault::ClockJump { by: share_of_pace(rng, 10, 14), ahead: rng.chance(0.5) }
        }
        FaultKind::DiskError => HostFault::DiskError {
            request: [Request::Read, Request::Write, Request::Sync][rng.pick(3)],
            percent: any_scale(rng, 1, 7).min(100),
        },
        FaultKind::SlowDisk => HostFault::SlowDisk { by: share_of_pace(rng, 4, 7) },
        FaultKind::Terminate => HostFault::Terminate { grace: share_of_pace(rng, 4, 8) },
        FaultKind::FailingLookups => HostFault::FailingLookups,
        FaultKind::SlowLookups => HostFault::SlowLookups { by: share_of_pace(rng, 16, 8) },
        FaultKind::FullDisk => HostFault::FullDisk,
        FaultKind::NewAddress => HostFault::NewAddress,
        FaultKind::NoDescriptors => HostFault::NoDescriptors,
    };
    Target::Host(hosts[victim].clone(), fault)
}

/// One host and the whole world, one host and its peers, a single link, or any split of the peers.
fn links(rng: &mut Rng, hosts: &[Host], victim: usize) -> Links {
    let direction = match rng.below(6) {
        0 => Direction::Outward,
        1 => Direction::Inward,
        _ => Direction::Both,
    };
    let mut others = hosts.to_vec();
    let mut near = vec![others.remove(victim)];
    let mut take = |rng: &mut Rng| others.remove(rng.pick(others.len()));
    let far = match if hosts.len() == 1 { 0 } else { rng.below(5) } {
        0 => None,
        1 => Some(others),
        2 => Some(vec![take(rng)]),
        _ => {
            near.extend((0..rng.pick(hosts.len() - 1)).map(|_| take(rng)));
            near[1..].sort();
            Some(others)
        }
    };
    Links { near, far, direction }
}

/// A number from `least` up that is as likely to be in any one of `octaves` doublings.
fn any_scale(rng: &mut Rng, least: u64, octaves: u64) -> u64 {
    let low = least << rng.below(octaves);
    low + rng.below(low)
}

fn thousandths(whole: Duration, count: u64) -> Duration {
    whole / 1000 * count as u32
}

/// To three digits, so that a report is both short and exact.
pub(super) fn round(duration: Duration) -> Duration {
    let nanos = duration.as_nanos().max(1);
    Duration::from_nanos_u128(nanos - nanos % 10_u128.pow(nanos.ilog10().saturating_sub(2)))
}
