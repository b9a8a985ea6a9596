//! What the macros expand to, and the simulator's side of them. Not part of the API.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};
use core::{fmt, ptr};

/// A file, a line and a column.
pub type Place = (&'static str, u32, u32);

/// What a simulator does for the probes.
pub struct Simulator {
    /// Whether the caller is in a simulation.
    pub is_active: fn() -> bool,
    pub buggify: fn(&'static Probe, f64) -> bool,
    pub observe: fn(&'static Probe, bool),
    pub violated: fn(Place, fmt::Arguments<'_>),
}

static SIMULATOR: AtomicPtr<Simulator> = AtomicPtr::new(ptr::null_mut());

pub fn install(simulator: &'static Simulator) {
    SIMULATOR.store(ptr::from_ref(simulator).cast_mut(), Release);
}

/// The simulator, if the caller is in a simulation.
#[inline]
pub fn simulator() -> Option<&'static Simulator> {
    // SAFETY: the pointer is null, or was made from a `&'static Simulator`.
    unsafe { SIMULATOR.load(Acquire).as_ref() }.filter(|simulator| (simulator.is_active)())
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Buggify,
    Sometimes,
}

/// One use of a macro in the source.
pub struct Probe {
    pub kind: Kind,
    pub name: &'static str,
    pub module: &'static str,
    pub place: Place,
    is_reached: AtomicBool,
    holds: AtomicU32,
}

impl Probe {
    /// Up to here each time that a probe holds is a landmark, and from here each doubling.
    const COUNTED: u32 = 16;

    pub const fn new(kind: Kind, name: &'static str, module: &'static str, place: Place) -> Self {
        let (is_reached, holds) = (AtomicBool::new(false), AtomicU32::new(0));
        Self { kind, name, module, place, is_reached, holds }
    }

    /// Counts one evaluation, and gives any new landmark to `reach`.
    #[inline]
    pub fn observe(&self, holds: bool, reach: fn(u64)) {
        if !self.is_reached.load(Relaxed) {
            self.is_reached.store(true, Relaxed);
            reach(self.landmark(0));
        }
        if holds && let Some(count) = self.holds.load(Relaxed).checked_add(1) {
            self.holds.store(count, Relaxed);
            if count <= Self::COUNTED || count.is_power_of_two() {
                reach(self.landmark(count));
            }
        }
    }

    /// Names the probe's holding for the `count`-th time. With 0, its being reached.
    pub fn landmark(&self, count: u32) -> u64 {
        let (file, line, column) = self.place;
        let texts = [file, self.module, self.name].into_iter().flat_map(str::bytes).map(u32::from);
        let fold = |hash: u64, word: u32| {
            (hash.rotate_left(23) ^ u64::from(word)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        };
        texts.chain([line, column, count]).fold(1, fold)
    }

    /// Whether this process has reached it, and whether it has held.
    pub fn seen(&self) -> [bool; 2] {
        [self.is_reached.load(Relaxed), self.holds.load(Relaxed) > 0]
    }
}

/// Every probe of one kind in the program, in the linker's order.
#[cfg(target_os = "linux")]
pub fn all(kind: Kind) -> impl Iterator<Item = &'static Probe> {
    type Entry = Option<&'static Probe>;

    /// Without an entry there would be no section, and no symbols for its ends.
    #[used]
    #[unsafe(link_section = "sim_probes_v2")]
    static FILLER: Entry = None;

    unsafe extern "Rust" {
        static __start_sim_probes_v2: [Entry; 0];
        static __stop_sim_probes_v2: [Entry; 0];
    }
    let start = (&raw const __start_sim_probes_v2).cast::<Entry>();
    let count = ((&raw const __stop_sim_probes_v2).addr() - start.addr()) / size_of::<Entry>();
    // SAFETY: the linker puts the symbols at the ends of the section, which holds only entries.
    let entries = unsafe { core::slice::from_raw_parts(start, count) };
    entries.iter().flatten().copied().filter(move |probe| probe.kind == kind)
}
