//! Every random decision of chaos. None of them looks at the world.

use std::time::Duration;

use sim_kernel::{Rng, clock};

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
        let mut gaps = Rng::stream("chaos lane", first_id);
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
        let rng = &mut Rng::stream("chaos fault", id);
        let longest = thousandths(pace, self.longest);
        let length = round(if rng.below(3) == 0 {
            thousandths(longest, any_scale(rng, 4, 8))
        } else {
            rng.duration(longest / 8..=longest)
        });
        let (kind, start) = (self.kind, clock::now().since_start());
        Fault { kind, start, length, target: target(rng, kind, hosts, pace) }
    }
}

fn target(rng: &mut Rng, kind: FaultKind, hosts: &[Host], pace: Duration) -> Target {
    let share_of_pace =
        |rng: &mut Rng, least, octaves| round(thousandths(pace, any_scale(rng, least, octaves)));
    let fault = match kind {
        FaultKind::Partition => return Target::Links(links(rng, hosts), LinkFault::Cut),
        FaultKind::SlowLink => {
            return Target::Links(links(rng, hosts), LinkFault::Delay(share_of_pace(rng, 8, 7)));
        }
        FaultKind::LossyLink => {
            return Target::Links(
                links(rng, hosts),
                LinkFault::Loss { percent: 5 + rng.below(56) },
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
    };
    Target::Host(hosts[rng.pick(hosts.len())].clone(), fault)
}

/// One host and the whole world, one host and its peers, a single link, or any split of the peers.
fn links(rng: &mut Rng, hosts: &[Host]) -> Links {
    let direction = match rng.below(6) {
        0 => Direction::Outward,
        1 => Direction::Inward,
        _ => Direction::Both,
    };
    let mut others = hosts.to_vec();
    let mut take = |rng: &mut Rng| others.remove(rng.pick(others.len()));
    let mut near = vec![take(rng)];
    let far = match if hosts.len() == 1 { 0 } else { rng.below(5) } {
        0 => None,
        1 => Some(others),
        2 => Some(vec![take(rng)]),
        _ => {
            near.extend((0..rng.pick(hosts.len() - 1)).map(|_| take(rng)));
            near.sort();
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
fn round(duration: Duration) -> Duration {
    let nanos = duration.as_nanos().max(1);
    Duration::from_nanos_u128(nanos - nanos % 10_u128.pow(nanos.ilog10().saturating_sub(2)))
}
