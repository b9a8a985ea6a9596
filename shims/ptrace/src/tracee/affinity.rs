//! Keeps the tracer and the tracee that runs on one real core.
//!
//! They take turns, and waking another core at each turn costs several times the turn itself.
//! Now and then the tracer lets Linux place it anew, so that seeds that run side by side spread
//! out. None of this is more than a hint, so errors are ignored.

use std::cell::Cell;
use std::io;

use super::real::{self, address};

const TURNS_ON_A_CORE: u32 = 1024;

type Cores = [u64; 64];

pub(super) struct Affinity {
    /// Where the tracer could run at first.
    allowed: Cores,
    core: Cell<u32>,
    turns: Cell<u32>,
}

impl Affinity {
    pub(super) fn new() -> io::Result<Self> {
        let mut allowed: Cores = [0; _];
        let arguments = [0, size_of::<Cores>() as u64, address(&raw mut allowed)];
        // SAFETY: the call fills no more than the set.
        unsafe { real::call(libc::SYS_sched_getaffinity, arguments) }?;
        Ok(Self { allowed, core: 0.into(), turns: 0.into() })
    }

    /// Begins a turn of the tracee `pid`, which has been `tied_to` a core or not.
    pub(super) fn share(&self, pid: u64, tied_to: &Cell<Option<u32>>) {
        match self.turns.replace((self.turns.get() + 1) % TURNS_ON_A_CORE) {
            0 => {
                // SAFETY: the call writes the number.
                let _ = unsafe { real::call(libc::SYS_getcpu, [address(self.core.as_ptr())]) };
                tie(0, &only(self.core.get()));
            }
            turn if turn == TURNS_ON_A_CORE - 1 => tie(0, &self.allowed),
            _ => {}
        }
        if tied_to.replace(Some(self.core.get())) != Some(self.core.get()) {
            tie(pid, &only(self.core.get()));
        }
    }
}

impl Drop for Affinity {
    fn drop(&mut self) {
        tie(0, &self.allowed);
    }
}

fn only(core: u32) -> Cores {
    std::array::from_fn(|word| u64::from(word == core as usize / 64) << (core % 64))
}

fn tie(pid: u64, cores: &Cores) {
    let arguments = [pid, size_of::<Cores>() as u64, address(cores)];
    // SAFETY: the call only reads the set.
    let _ = unsafe { real::call(libc::SYS_sched_setaffinity, arguments) };
}
