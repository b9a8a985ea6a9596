//! Running the lanes and the raids: when a fault strikes, when it is skipped, and when it ends.
//!
//! Effects call back into the layers, this one included, so they happen between visits to it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use sim_kernel::event::{self, EventId};
use sim_kernel::layer::{self, Aspect, Layer, Owner};
use sim_kernel::{HostId, ProcessId, cpu, fault as gate, host, process};
use sim_os::activity::{self, Act};
use sim_os::fs;

use super::draw::{Lane, Style, round};
use super::effect::{self, Undo};
use super::fault::{Fault, FaultKind, Target};
use super::raid::Raider;
use crate::Host;

/// One call of [`chaos`](super::chaos).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct StormId(pub(super) usize);

pub(super) struct Settings {
    pub(super) kinds: Vec<FaultKind>,
    pub(super) max_down: usize,
    pub(super) max_at_once: usize,
    pub(super) pace: Duration,
}

pub(super) struct Storm {
    pub(super) hosts: Vec<Host>,
    pub(super) settings: Settings,
    /// One for each kind, with the event of its next fault if the seed's style has lanes.
    lanes: Vec<(Lane, Option<EventId>)>,
    pub(super) raider: Option<Raider>,
    stopped: bool,
    history: Vec<Fault>,
}

struct Active {
    storm: StormId,
    fault: Fault,
    /// `None` once there is nothing left to undo.
    undo: Option<Undo>,
    end: EventId,
}

#[derive(Default)]
struct Storms {
    all: Vec<Storm>,
    active: BTreeMap<u64, Active>,
}

#[derive(Default)]
struct AllStorms(RefCell<Storms>);

fn with<R>(f: impl FnOnce(&mut Storms) -> R) -> R {
    layer::with(|AllStorms(storms)| f(&mut storms.borrow_mut()))
}

impl Owner for AllStorms {
    const LAYER: Layer = Layer::Chaos;

    /// Whoever boots a host has taken it out of the hands of chaos.
    fn process_started(&self, process: ProcessId) {
        self.0.borrow_mut().give_up(process.host, FaultKind::takes_down);
    }

    fn overruled(&self, host: HostId, aspect: Aspect) {
        self.0.borrow_mut().give_up(host, |kind| match aspect {
            Aspect::Life => kind.takes_down(),
            Aspect::Pause => kind == FaultKind::Pause,
            Aspect::Speed => kind == FaultKind::SlowCpu,
        });
    }
}

pub(super) fn visit<R>(StormId(index): StormId, f: impl FnOnce(&mut Storm) -> R) -> R {
    with(|storms: &mut Storms| {
        f(storms.all.get_mut(index).expect("this `Chaos` belongs to another simulation"))
    })
}

pub(super) fn start(hosts: Vec<Host>) -> StormId {
    cpu::catch_up();
    let settings = Settings {
        kinds: FaultKind::ALL.into_iter().filter(|kind| kind.is_on_by_default()).collect(),
        max_down: usize::MAX,
        max_at_once: usize::MAX,
        pace: Duration::from_secs(1),
    };
    let stopped = process::is_dead();
    let id = with(|storms: &mut Storms| {
        let id = StormId(storms.all.len());
        let lanes = FaultKind::ALL.map(|kind| (Lane::new(id.0, kind), None)).into();
        let history = Vec::new();
        storms.all.push(Storm { hosts, settings, lanes, raider: None, stopped, history });
        id
    });
    // By then the settings are in.
    event::schedule(Duration::ZERO, move || visit(id, |storm| storm.open(id)));
    id
}

pub(super) fn configure(id: StormId, change: impl FnOnce(&mut Settings)) {
    visit(id, |storm| change(&mut storm.settings));
}

pub(super) fn history(id: StormId) -> Vec<Fault> {
    cpu::catch_up();
    visit(id, |storm| storm.history.clone())
}

pub(super) fn stop(id: StormId) {
    cpu::uncharged(|| {
        cpu::catch_up();
        if process::is_dead() {
            return;
        }
        visit(id, |storm| {
            storm.stopped = true;
            storm.lanes.drain(..).filter_map(|(_, next)| next).for_each(event::cancel);
            storm.raider.take().into_iter().for_each(Raider::stop);
        });
        let faults: Vec<u64> = with(|storms: &mut Storms| {
            let own = storms.active.iter().filter(|(_, active)| active.storm == id);
            own.map(|(&fault, _)| fault).collect()
        });
        faults.into_iter().for_each(end);
    });
}

impl Storm {
    fn open(&mut self, id: StormId) {
        if self.stopped {
            return;
        }
        let (style, pace) = (Style::new(id.0), self.settings.pace);
        if style != Style::Raids {
            for (index, (lane, next)) in self.lanes.iter_mut().enumerate() {
                *next = Some(event::schedule(lane.gap(pace), move || strike(id, index)));
            }
        }
        if style != Style::Lanes {
            self.raider = Some(Raider::start(id, pace));
            activity::watch(observe);
        }
    }

    /// The kinds that the seed has turned on.
    pub(super) fn kinds(&self) -> Vec<FaultKind> {
        let lanes = self.lanes.iter().map(|(lane, _)| lane);
        lanes.filter(|lane| self.is_on(lane)).map(|lane| lane.kind).collect()
    }

    pub(super) fn has_disks(&self) -> bool {
        self.hosts.iter().any(has_a_disk)
    }

    /// Lanes that are off draw their faults too, so that a change of settings moves none.
    fn advance(&mut self, id: StormId, index: usize) -> Option<(u64, Fault)> {
        let (pace, is_on) = (self.settings.pace, self.is_on(&self.lanes[index].0));
        let (lane, next) = &mut self.lanes[index];
        *next = Some(event::schedule(lane.gap(pace), move || strike(id, index)));
        let fault_id = lane.next_id();
        is_on.then(|| (fault_id, lane.fault(fault_id, &self.hosts, pace)))
    }

    fn is_on(&self, lane: &Lane) -> bool {
        let is_possible = |lane: &&Lane| {
            self.settings.kinds.contains(&lane.kind)
                && (!lane.kind.needs_a_disk() || self.has_disks())
        };
        let possible = self.lanes.iter().map(|(lane, _)| lane).filter(is_possible);
        let first = || possible.min_by_key(|lane| (lane.ticket % 2, lane.ticket));
        is_possible(&lane)
            && (lane.ticket.is_multiple_of(2) || first().is_some_and(|l| l.kind == lane.kind))
    }
}

impl Storms {
    fn give_up(&mut self, host: HostId, kinds: impl Fn(FaultKind) -> bool) {
        for active in self.active.values_mut() {
            if kinds(active.fault.kind) && active.fault.hosts()[0].id == host {
                active.undo = None;
            }
        }
    }

    fn has_room_for(&self, id: StormId, fault: &Fault) -> bool {
        let Storm { hosts, settings, .. } = &self.all[id.0];
        let mut going_on = self.active.values().filter(|active| active.undo.is_some());
        if going_on.clone().filter(|active| active.storm == id).count() >= settings.max_at_once {
            return false;
        }
        let Target::Host(victim, _) = &fault.target else { return true };
        if fault.kind.takes_down() {
            let terminated = going_on.filter(|active| active.fault.kind == FaultKind::Terminate);
            let is_down = |host: &&Host| {
                !is_running(host) || terminated.clone().any(|it| it.fault.hosts()[0] == **host)
            };
            return !is_down(&victim) && hosts.iter().filter(is_down).count() < settings.max_down;
        }
        let is_alike = |other: &Fault| other.kind == fault.kind && other.hosts() == fault.hosts();
        (!fault.kind.needs_a_disk() || has_a_disk(victim))
            && !going_on.any(|active| is_alike(&active.fault))
    }
}

fn is_running(host: &Host) -> bool {
    host::is_up(host.id) && !host::is_paused(host.id)
}

fn has_a_disk(host: &Host) -> bool {
    !fs::disks_of(host.id).is_empty()
}

fn strike(storm: StormId, lane: usize) {
    if let Some((id, fault)) = visit(storm, |state| state.advance(storm, lane)) {
        inflict(storm, id, fault);
    }
}

fn observe(host: HostId, act: Act) {
    with(|storms: &mut Storms| {
        for Storm { hosts, settings, raider, .. } in &mut storms.all {
            if let Some(raider) = raider
                && let Ok(index) = hosts.binary_search_by_key(&host, |host| host.id)
            {
                raider.observe(index, act, settings.pace);
            }
        }
    });
}

/// Begins `fault`, unless a cap or shrinking rules it out.
pub(super) fn inflict(storm: StormId, id: u64, mut fault: Fault) {
    fault.length = round(gate::length(id, fault.length)).min(fault.length);
    // All up to the gate is done whether or not the fault gets through, allocations included.
    let hosts: Vec<_> = fault.hosts().iter().map(|host| host.id).collect();
    if !with(|storms: &mut Storms| storms.has_room_for(storm, &fault))
        || !gate::begin(id, &hosts, format_args!("{fault}"))
    {
        return;
    }
    let undo = Some(effect::apply(id, &fault.target));
    let end = event::schedule(fault.length, move || end(id));
    with(|storms: &mut Storms| {
        storms.all[storm.0].history.push(fault.clone());
        storms.active.insert(id, Active { storm, fault, undo, end });
    });
}

fn end(id: u64) {
    if let Some(active) = with(|storms: &mut Storms| storms.active.remove(&id)) {
        event::cancel(active.end);
        active.undo.into_iter().for_each(|undo| undo());
        gate::end(id);
    }
}
