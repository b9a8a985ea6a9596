//! Doing what a fault says, and undoing it.
//!
//! The test may change the same thing meanwhile. Its word stands: it either overrules the fault, or
//! the setting is put back only if it is still as the fault left it.

use std::time::Duration;

use sim_kernel::{End, HostId, event, host, process};
use sim_os::fs::{self, Settings};
use sim_os::net::{self, Disturbance, Group, LookupTrouble};
use sim_os::{clock, signal};

use super::fault::{Direction, HostFault, LinkFault, Links, Request, Target};
use crate::{Host, Signal};

/// A host is not slowed below the least speed that a test can set.
const MIN_SPEED: f64 = 1e-6;

pub(super) type Undo = Box<dyn FnOnce()>;

pub(super) fn apply(id: u64, target: &Target) -> Undo {
    match target {
        Target::Host(host, fault) => hit_host(id, host.id, *fault),
        Target::Links(links, fault) => hit_links(id, links, *fault),
    }
}

fn hit_host(fault_id: u64, id: HostId, fault: HostFault) -> Undo {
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
            // No test sets this very number, so a setting of its own is never taken for the fault's.
            worsen_disks(id, chance, |chance| chance.max((percent as f64 / 100.0).next_down()))
        }
        HostFault::SlowDisk { by } => {
            worsen_disks(id, |settings| &mut settings.sync_cost, |cost| cost.saturating_add(by))
        }
        HostFault::Terminate { grace } => terminate(id, grace),
        HostFault::FailingLookups => hit_lookups(fault_id, id, LookupTrouble::Failure),
        HostFault::SlowLookups { by } => hit_lookups(fault_id, id, LookupTrouble::Delay(by)),
        HostFault::FullDisk => worsen_disks(id, |settings| &mut settings.is_full, |_| true),
        HostFault::NewAddress => {
            let restart = kill(id, End::PowerCut);
            net::renumber(id);
            restart
        }
        HostFault::NoDescriptors => {
            sim_os::process::exhaust_descriptors(id, true);
            Box::new(move || sim_os::process::exhaust_descriptors(id, false))
        }
    }
}

/// A process that has exited by itself is not killed, nor is its successor.
fn terminate(id: HostId, grace: Duration) -> Undo {
    let victim = process::of(id);
    let kill = move || {
        if victim.is_some_and(process::is_alive) {
            host::stop(id, End::Crash);
        }
    };
    signal::send(id, Signal::Terminate as i32);
    event::schedule(grace, kill);
    // The victim itself may be what stops chaos, and would not outlive a kill.
    Box::new(move || match victim.is_some_and(process::is_alive) {
        true => host::restart(id),
        false => host::start(id),
    })
}

fn hit_lookups(fault_id: u64, id: HostId, trouble: LookupTrouble) -> Undo {
    net::disturb_lookups(fault_id, id, trouble);
    Box::new(move || net::calm(fault_id))
}

fn kill(id: HostId, how: End) -> Undo {
    host::stop(id, how);
    Box::new(move || host::start(id))
}

fn slow_down(id: HostId, times: u64) -> Undo {
    let before = host::speed(id);
    host::set_speed(id, (before / times as f64).max(MIN_SPEED));
    Box::new(move || host::set_speed(id, before))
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
        LinkFault::NoRoute => Disturbance::NoRoute,
        LinkFault::Delay(most) => Disturbance::Delay(most),
        LinkFault::Loss { percent } => Disturbance::Loss(percent as f64 / 100.0),
        LinkFault::Reset => {
            net::reset_connections(&near, &far);
            return Box::new(|| {});
        }
    };
    if links.direction != Direction::Inward {
        net::disturb(id, &near, &far, disturbance);
    }
    if links.direction != Direction::Outward {
        net::disturb(id, &far, &near, disturbance);
    }
    Box::new(move || net::calm(id))
}
