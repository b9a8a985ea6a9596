//! The faults of a run, on their way between launcher and child.

use std::fmt::Write;

use sim_kernel::fault::{Fault, Gate};
use sim_kernel::{Branch, Moment, Time};

use crate::board::Shared;
use crate::draws::Permit;

/// A fault that struck.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Struck {
    pub(crate) id: u64,
    pub(crate) time: Time,
    pub(crate) what: String,
}

impl Struck {
    /// Those of the run on `board`, in order. None if there were too many to keep track of.
    pub(crate) fn read(board: &Shared) -> Vec<Self> {
        let parse = |line: &str| {
            let (id, rest) = line.split_once(' ')?;
            let (time, what) = rest.split_once(' ')?;
            Some(Self {
                id: id.parse().ok()?,
                time: Time::from_nanos(time.parse().ok()?),
                what: what.to_owned(),
            })
        };
        let log = if board.struck.is_whole() { board.struck.bytes() } else { &[] };
        String::from_utf8_lossy(log).split_terminator('\0').filter_map(parse).collect()
    }

    pub(crate) fn ids<'a>(faults: impl IntoIterator<Item = &'a Self>) -> Vec<u64> {
        let mut ids: Vec<_> = faults.into_iter().map(|fault| fault.id).collect();
        ids.sort_unstable_by(Ord::cmp);
        ids
    }

    /// The end of the instant at which it struck.
    pub(crate) fn after(&self) -> Moment {
        Moment { time: self.time, ticks: u64::MAX }
    }

    /// Faults of one kind begin with the same word.
    pub(crate) fn kind(&self) -> &str {
        self.what.split(' ').next().unwrap_or_default()
    }

    /// A switch of threads and a spurious wake-up happen at a line of the user's.
    pub(crate) fn has_a_line(&self) -> bool {
        matches!(self.kind(), "switch" | "spurious")
    }

    /// A `buggify!` is listed when it first fires, but goes on for the whole run.
    pub(crate) fn is_standing(&self) -> bool {
        self.kind() == "buggify!"
    }
}

/// Steers a child as it was told, and writes down its faults. It allocates nothing.
pub(crate) struct BoardGate<F> {
    board: &'static Shared,
    branches_taken: usize,
    latest_tick: Moment,
    /// A fault is asked about twice.
    last_asked: Option<u64>,
    /// Leaves a checkpoint. The board may have other draws when it returns.
    stop: F,
    /// Ends the process.
    give_up: fn(&Shared, Moment) -> !,
}

impl<F: Fn(Moment)> BoardGate<F> {
    pub(crate) fn new(board: &'static Shared, stop: F, give_up: fn(&Shared, Moment) -> !) -> Self {
        let latest_tick = Moment { time: Time::ZERO, ticks: 0 };
        Self { board, branches_taken: 0, latest_tick, last_asked: None, stop, give_up }
    }

    fn permit(&mut self, id: u64) -> Option<Permit> {
        if self.board.order().is_trial && self.last_asked.replace(id) != Some(id) {
            if self.board.is_stop(id) {
                (self.stop)(self.latest_tick);
            }
            self.board.ask(id);
        }
        let permits = self.board.permits();
        let place = permits.binary_search_by_key(&id, |bytes| Permit::from_bytes(bytes).id).ok()?;
        Some(Permit::from_bytes(&permits[place]))
    }
}

impl<F: Fn(Moment)> Gate for BoardGate<F> {
    fn admits(&mut self, &Fault { id, time, what, .. }: &Fault) -> bool {
        let admitted = !self.board.order().selective || self.permit(id).is_some();
        if admitted {
            let _ = write!(&self.board.struck, "{id} {} {what}\0", time.as_nanos());
        }
        admitted
    }

    fn halvings(&mut self, id: u64) -> u8 {
        self.permit(id).map_or(0, |permit| permit.halvings)
    }

    fn may_branch(&self) -> bool {
        self.board.order().is_trial || self.board.branch(0).is_some()
    }

    fn branch_due(&mut self, now: Moment) -> Option<Branch> {
        if now.ticks > self.board.order().horizon {
            (self.give_up)(self.board, now);
        }
        self.latest_tick = now;
        let due = self.board.branch(self.branches_taken).filter(|branch| branch.at <= now);
        due.inspect(|_| self.branches_taken += 1)
    }
}
