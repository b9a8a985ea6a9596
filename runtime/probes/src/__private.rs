//! What the macros expand to, and the simulator's side of them. Not part of the API.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU8};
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
    seen: AtomicU8,
}

impl Probe {
    pub const REACHED: u8 = 1;
    pub const HELD: u8 = 2;

    pub const fn new(kind: Kind, name: &'static str, module: &'static str, place: Place) -> Self {
        Self { kind, name, module, place, seen: AtomicU8::new(0) }
    }

    #[inline]
    pub fn observe(&self, holds: bool) {
        let seen = if holds { Self::REACHED | Self::HELD } else { Self::REACHED };
        if self.seen() & seen != seen {
            self.seen.fetch_or(seen, Relaxed);
        }
    }

    /// What this process has seen of it: `REACHED` and `HELD`.
    #[inline]
    pub fn seen(&self) -> u8 {
        self.seen.load(Relaxed)
    }
}

/// Every probe of one kind in the program, in the linker's order.
#[cfg(target_os = "linux")]
pub fn all(kind: Kind) -> impl Iterator<Item = &'static Probe> {
    type Entry = Option<&'static Probe>;

    /// Without an entry there would be no section, and no symbols for its ends.
    #[used]
    #[unsafe(link_section = "sim_probes_v1")]
    static FILLER: Entry = None;

    unsafe extern "Rust" {
        static __start_sim_probes_v1: [Entry; 0];
        static __stop_sim_probes_v1: [Entry; 0];
    }
    let start = (&raw const __start_sim_probes_v1).cast::<Entry>();
    let count = ((&raw const __stop_sim_probes_v1).addr() - start.addr()) / size_of::<Entry>();
    // SAFETY: the linker puts the symbols at the ends of the section, which holds only entries.
    let entries = unsafe { core::slice::from_raw_parts(start, count) };
    entries.iter().flatten().copied().filter(move |probe| probe.kind == kind)
}
