//! What `buggify!`, `always!` and `sometimes!` do in a simulation.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::{fmt, mem};

use sim_image::Single;
use sim_probes::__private::{self as probes, Kind, Place, Probe, Simulator};

use crate::base::Digest;
use crate::context::sim;
use crate::layer::{Layer, Owner, with};
use crate::trace::{self, Mark};
use crate::{Rng, cpu, fail, fault, host, process};

/// The share of `buggify!`s that a seed switches on. With all on, some paths would hide others.
const SWITCHED_ON: f64 = 0.5;

/// Keeps the ids of these faults apart from those of chaos.
const FAULT_IDS: u64 = 1 << 63;

#[derive(Default)]
struct Buggify {
    is_off: bool,
    /// Each probe that has been reached, if it is switched on.
    probes: BTreeMap<(&'static str, Place), Option<Box<Switched>>>,
}

struct Switched {
    id: u64,
    dice: Rng,
    has_fired: bool,
}

#[derive(Default)]
struct Probes(RefCell<Buggify>);

impl Owner for Probes {
    const LAYER: Layer = Layer::Probes;
}

pub(crate) fn install() {
    probes::install(&Simulator { is_active: crate::inside, buggify, observe, violated });
}

/// Switches every `buggify!` off, or on again.
pub fn set_buggify(on: bool) {
    cpu::catch_up();
    with(|Probes(state)| state.borrow_mut().is_off = !on);
}

/// Says that the run has got to a landmark, which is any number that means the same in every run:
/// a `sometimes!` that holds, or a block of instrumented code. Guided search goes on from those
/// that few runs reach. Call it only the first time, and from the user's own code.
pub fn reach(landmark: u64) {
    cpu::uncharged(|| {
        let mut world = sim().world();
        let now = world.now();
        world.journal.reach(landmark, now);
    });
    sim().follow_branches();
}

fn buggify(probe: &'static Probe, probability: f64) -> bool {
    let (file, line, column) = probe.place;
    if !(0.0..=1.0).contains(&probability) {
        fail(format!("buggify! at {file}:{line}:{column} needs 0 to 1, not {probability}"));
        return false;
    }
    with(|Probes(state)| {
        let state = &mut *state.borrow_mut();
        let slot = state.probes.entry((probe.module, probe.place)).or_insert_with(|| draw(probe));
        let Some(switched) = slot.as_mut().filter(|_| !state.is_off) else { return false };
        if !switched.dice.chance(probability) {
            return false;
        }
        let (host, text) = (host::current(), format_args!("buggify! at {file}:{line}:{column}"));
        // A probe may fire millions of times, so shrinking keeps it or removes it as a whole.
        if mem::replace(&mut switched.has_fired, true) {
            trace::mark(&Mark::Note { host, text });
        } else if fault::begin(switched.id, &[host], text) {
            fault::end(switched.id);
        } else {
            *slot = None;
        }
        slot.is_some()
    })
}

/// A probe is known by its rank in its module, so that a seed survives edits that move lines.
fn draw(probe: &Probe) -> Option<Box<Switched>> {
    let is_earlier = |other: &&Probe| other.module == probe.module && other.place < probe.place;
    let mut identity = Digest::START;
    probe.module.bytes().for_each(|byte| identity.fold(byte.into()));
    identity.fold(probes::all(Kind::Buggify).filter(is_earlier).count() as u64);
    let (id, mut dice) = (identity.0 | FAULT_IDS, Rng::fault_stream("buggify", identity.0));
    dice.chance(SWITCHED_ON).then(|| Box::new(Switched { id, dice, has_fired: false }))
}

/// The harness reads the original's probes.
fn observe(probe: &'static Probe, holds: bool) {
    // SAFETY: the macros make each probe a static.
    unsafe { Single::original(probe) }.observe(holds, reach);
}

/// What the destructors of a dead process find is no state that a real one would have been in.
fn violated((file, line, column): Place, message: fmt::Arguments<'_>) {
    if !process::is_dead() {
        fail(format!("always! failed at {file}:{line}:{column}: {message}"));
    }
}
