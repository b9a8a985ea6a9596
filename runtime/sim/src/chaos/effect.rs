//! Doing what a fault says, and undoing it.
//!
//! The test may change the same thing meanwhile. Its word stands: a setting is put back only if it
//! is still as the fault left it.

use sim_kernel::{End, HostId, host};
use sim_os::clock;
use sim_os::fs::{self, Settings};
use sim_os::net::{self, Disturbance, Group};

use super::fault::{Direction, HostFault, LinkFault, Links, Request, Target};
use crate::Host;

/// A host is not slowed below the least speed that a test can set.
const MIN_SPEED: f64 = 1e-6;

pub(super) type Undo = Box<dyn FnOnce()>;

pub(super) fn apply(id: u64, target: &Target) -> Undo {
    match target {
        Target::Host(host, fault) => hit_host(host.id, *fault),
        Target::Links(links, fault) => hit_links(id, links, *fault),
    }
}

fn hit_host(id: HostId, fault: HostFault) -> Undo {
    match fault {
        HostFault::Crash => kill(id, End::Crash),
        HostFault::PowerCut => kill(id, End::PowerCut),
        HostFault::Pause => {
            host::pause(id);
            Box::new(move || host::resume(id))
        }
        HostFault::SlowCpu { times } => slow_down(id, times),
        HostFault::ClockJump { by, ahead } => {
            let nanos = by.as_nanos() as i128 * if ahead { 1 } else { -1 };
            clock::step(id, nanos);
            Box::new(move || clock::step(id, -nanos))
        }
        HostFault::DiskError { request, percent } => {
            let chance: fn(&mut Settings) -> &mut f64 = match request {
                Request::Read => |settings| &mut settings.read_errors,
                Request::Write => |settings| &mut settings.write_errors,
                Request::Sync => |settings| &mut settings.sync_errors,
            };
            worsen_disks(id, chance, |chance| chance.max(percent as f64 / 100.0))
        }
        HostFault::SlowDisk { by } => {
            worsen_disks(id, |settings| &mut settings.sync_cost, |cost| cost.saturating_add(by))
        }
    }
}

fn kill(id: HostId, how: End) -> Undo {
    host::stop(id, how);
    Box::new(move || host::start(id))
}

fn slow_down(id: HostId, times: u64) -> Undo {
    let before = host::speed(id);
    host::set_speed(id, (before / times as f64).max(MIN_SPEED));
    let during = host::speed(id);
    Box::new(move || {
        if host::speed(id) == during {
            host::set_speed(id, before);
        }
    })
}

fn worsen_disks<T: Copy + PartialEq + 'static>(
    id: HostId,
    field: fn(&mut Settings) -> &mut T,
    worsen: impl Fn(T) -> T,
) -> Undo {
    let mut changes = Vec::new();
    for disk in fs::disks_of(id).iter() {
        disk.configure(|settings| {
            let before = *field(settings);
            *field(settings) = worsen(before);
            changes.push((disk.clone(), before, worsen(before)));
        });
    }
    Box::new(move || {
        for (disk, before, during) in changes {
            disk.configure(|settings| {
                if *field(settings) == during {
                    *field(settings) = before;
                }
            });
        }
    })
}

fn hit_links(id: u64, links: &Links, fault: LinkFault) -> Undo {
    let group = |hosts: &[Host]| Group::Hosts(hosts.iter().map(|host| host.id).collect());
    let (near, far) = (group(&links.near), links.far.as_deref().map_or(Group::All, group));
    let disturbance = match fault {
        LinkFault::Cut => Disturbance::Cut,
        LinkFault::Delay(most) => Disturbance::Delay(most),
        LinkFault::Loss { percent } => Disturbance::Loss(percent as f64 / 100.0),
    };
    if links.direction != Direction::Inward {
        net::disturb(id, &near, &far, disturbance);
    }
    if links.direction != Direction::Outward {
        net::disturb(id, &far, &near, disturbance);
    }
    Box::new(move || net::calm(id))
}
