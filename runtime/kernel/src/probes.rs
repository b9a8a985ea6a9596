//! What `buggify!` and `always!` do in a simulation.

use std::collections::BTreeMap;
use std::fmt;

use sim_probes::__private::{self as probes, Kind, Place, Probe, Simulator};

use crate::digest::Digest;
use crate::trace::{self, Mark};
use crate::{Rng, Subsystem, cpu, fail, host, process, with};

/// The share of `buggify!`s that a seed switches on. With all on, some paths would hide others.
const SWITCHED_ON: f64 = 0.5;

#[derive(Default)]
struct Buggify {
    is_off: bool,
    /// The dice of each probe that has been reached, if it is switched on.
    dice: BTreeMap<(&'static str, Place), Option<Box<Rng>>>,
}

impl Subsystem for Buggify {}

pub(crate) fn install() {
    probes::install(&Simulator { is_active: crate::inside, buggify, violated });
}

/// Switches every `buggify!` off, or on again.
pub fn set_buggify(on: bool) {
    cpu::catch_up();
    with(|state: &mut Buggify| state.is_off = !on);
}

fn buggify(probe: &'static Probe, probability: f64) -> bool {
    let (file, line, column) = probe.place;
    if !(0.0..=1.0).contains(&probability) {
        fail(format!("buggify! at {file}:{line}:{column} needs 0 to 1, not {probability}"));
        return false;
    }
    let fires = with(|state: &mut Buggify| {
        let dice = state.dice.entry((probe.module, probe.place)).or_insert_with(|| dice(probe));
        !state.is_off && dice.as_mut().is_some_and(|dice| dice.chance(probability))
    });
    if fires {
        let text = format_args!("buggify! at {file}:{line}:{column}");
        trace::mark(&Mark::Note { host: host::current(), text });
    }
    fires
}

/// A probe is known by its rank in its module, so that a seed survives edits that move lines.
fn dice(probe: &Probe) -> Option<Box<Rng>> {
    let is_earlier = |other: &&Probe| other.module == probe.module && other.place < probe.place;
    let mut identity = Digest::START;
    probe.module.bytes().for_each(|byte| identity.fold(byte.into()));
    identity.fold(probes::all(Kind::Buggify).filter(is_earlier).count() as u64);
    let mut dice = Rng::stream("buggify", identity.0);
    dice.chance(SWITCHED_ON).then(|| Box::new(dice))
}

/// What the destructors of a dead process find is no state that a real one would have been in.
fn violated((file, line, column): Place, message: fmt::Arguments<'_>) {
    if !process::is_dead() {
        fail(format!("always! failed at {file}:{line}:{column}: {message}"));
    }
}
