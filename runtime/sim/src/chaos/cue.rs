//! The moments that an ambush waits for.

use std::time::Duration;

use sim_kernel::{HostId, Time, clock};
use sim_os::activity::Act;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cue {
    /// A host has sent something. The busiest host is the likeliest.
    Send,
    /// A host has made something durable, and has not told anybody yet.
    Sync,
    /// A host has sent something unlike what it has been sending, so its role may have changed.
    Novelty,
}

impl Cue {
    pub(super) fn is_given_by(self, act: Act, is_novel: bool) -> bool {
        match self {
            Cue::Send => act != Act::Synced,
            Cue::Sync => act == Act::Synced,
            Cue::Novelty => is_novel,
        }
    }
}

/// When each sort of message was last sent. With too many sorts it forgets, and more seem novel.
pub(super) struct Habits(Vec<Option<(Sort, Time)>>);

/// Payloads are opaque, so their rough size stands in for their type.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Sort {
    from: usize,
    to: HostId,
    size: usize,
}

impl Habits {
    /// A prime, which spreads the sorts.
    const SLOTS: usize = 1021;

    pub(super) fn new() -> Habits {
        Habits(vec![None; Self::SLOTS])
    }

    /// Whether `act` is a send of a sort that there has not been for as long as `memory`.
    pub(super) fn note(&mut self, from: usize, act: Act, memory: Duration) -> bool {
        let Act::Sent { to, bytes } = act else { return false };
        let (sort, now) = (Sort { from, to, size: to_three_bits(bytes) }, clock::now());
        let slot = (from * 419 + to.index() * 97 + sort.size) % Self::SLOTS;
        let last = self.0[slot].replace((sort, now));
        last.is_none_or(|(other, then)| other != sort || now - then > memory)
    }
}

fn to_three_bits(number: usize) -> usize {
    let dropped = number.max(1).ilog2().saturating_sub(2);
    number >> dropped << dropped
}
