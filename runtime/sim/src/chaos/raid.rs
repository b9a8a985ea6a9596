//! Running the raids. An ambush is laid as the one before it springs, whether or not that one's
//! fault gets through.

use std::time::Duration;

use sim_kernel::event::{self, EventId};
use sim_kernel::host;
use sim_os::activity::Act;

use super::cue::Habits;
use super::draw::{Ambush, Raid, Raids};
use super::fault::{Fault, Occasion};
use super::storm::{self, Storm, StormId};

pub(super) struct Raider {
    storm: StormId,
    raids: Raids,
    next_raid: EventId,
    raid: Raid,
    laid: Option<Laid>,
    habits: Habits,
}

struct Laid {
    ambush: Ambush,
    /// Who has given the cue, as a place among the storm's hosts, and how.
    cue: Option<(usize, Act)>,
    spring: EventId,
}

impl Raider {
    pub(super) fn start(storm: StormId, pace: Duration) -> Raider {
        let mut raids = Raids::new(storm.0);
        let next_raid = event::schedule(raids.first_gap(pace), move || begin_raid(storm));
        Raider { storm, raids, next_raid, raid: Raid::default(), laid: None, habits: Habits::new() }
    }

    pub(super) fn stop(mut self) {
        event::cancel(self.next_raid);
        self.lift();
    }

    pub(super) fn observe(&mut self, host: usize, act: Act, pace: Duration) {
        let is_novel = self.habits.note(host, act, pace * 2);
        let Some(Laid { ambush, cue: cue @ None, spring: due }) = &mut self.laid else { return };
        if !ambush.cue.is_given_by(act, is_novel) {
            return;
        }
        if let Some(fewer) = ambush.skips.checked_sub(1) {
            ambush.skips = fewer;
            return;
        }
        let storm = self.storm;
        event::cancel(*due);
        (*cue, *due) = (Some((host, act)), event::schedule(ambush.lag, move || spring(storm)));
    }

    fn lay(&mut self, has_disks: bool, pace: Duration) {
        let storm = self.storm;
        self.laid = self.raid.next(has_disks, pace).map(|ambush| {
            let spring = event::schedule(ambush.patience, move || spring(storm));
            Laid { ambush, cue: None, spring }
        });
    }

    fn lift(&mut self) {
        self.laid.take().into_iter().for_each(|laid| event::cancel(laid.spring));
    }
}

/// What is left of the raid before is dropped.
fn begin_raid(id: StormId) {
    storm::visit(id, |storm| {
        let (pace, has_disks) = (storm.settings.pace, storm.has_disks());
        let Some(raider) = &mut storm.raider else { return };
        let (raid, gap) = raider.raids.next(pace);
        raider.next_raid = event::schedule(gap, move || begin_raid(id));
        raider.raid = raid;
        raider.lift();
        raider.lay(has_disks, pace);
    });
}

fn spring(id: StormId) {
    if let Some((fault_id, fault)) = storm::visit(id, take_fault) {
        storm::inflict(id, fault_id, fault);
    }
}

fn take_fault(storm: &mut Storm) -> Option<(u64, Fault)> {
    let (pace, has_disks, kinds) = (storm.settings.pace, storm.has_disks(), storm.kinds());
    let raider = storm.raider.as_mut()?;
    let Laid { ambush, cue, .. } = raider.laid.take()?;
    raider.lay(has_disks, pace);
    let (id, (victim, act)) = (ambush.id, cue.unzip());
    let fault = ambush.fault(&kinds, &storm.hosts, victim, pace)?;
    let occasion = act.map(|act| match act {
        Act::Sent { to, bytes } => Occasion::Sent { to: host::name(to), bytes },
        Act::Synced => Occasion::Synced,
    });
    Some((id, Fault { occasion, ..fault }))
}
