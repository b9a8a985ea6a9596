//! The way in for faults that the seed draws, so that they can be listed, shown and left out.

use std::fmt;

use crate::context::sim;
use crate::{HostId, Time, cpu, outside};

/// A fault that is about to strike.
#[derive(Clone, Copy, Debug)]
pub struct Fault<'a> {
    /// Names it within its seed, whichever other faults strike.
    pub id: u64,
    /// When it begins.
    pub time: Time,
    /// The hosts that it is aimed at.
    pub hosts: &'a [HostId],
    /// What it does, in one line.
    pub what: fmt::Arguments<'a>,
}

/// Decides which faults strike. It is called [`outside`].
pub trait Gate {
    /// Whether `fault` does.
    fn admits(&mut self, fault: &Fault<'_>) -> bool;
}

/// Whether the caller is to inject this fault. Ask last, when nothing else stands in its way.
///
/// Formatting `what` must not call the kernel.
pub fn begin(id: u64, hosts: &[HostId], what: fmt::Arguments<'_>) -> bool {
    cpu::uncharged(|| {
        let world = &mut *sim().world();
        let fault = Fault { id, time: world.local, hosts, what };
        let admitted = outside(|| world.gate.as_mut().is_none_or(|gate| gate.admits(&fault)));
        if admitted {
            world.digest.fold(id);
            outside(|| world.observer.iter_mut().for_each(|observer| observer.fault_began(&fault)));
        }
        admitted
    })
}

/// A fault that [`begin`] let through is over.
pub fn end(id: u64) {
    cpu::uncharged(|| {
        let world = &mut *sim().world();
        if let Some(observer) = &mut world.observer {
            outside(|| observer.fault_ended(id, world.local));
        }
    });
}
