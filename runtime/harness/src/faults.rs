//! The faults of a run, on their way between launcher and child.

use std::fmt::Write;

use sim_kernel::fault::{Fault, Gate};

use crate::board::Shared;

/// A fault that struck.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Struck {
    pub(crate) id: u64,
    pub(crate) time: String,
    pub(crate) what: String,
}

impl Struck {
    /// Those of the run on `board`, in order. None if there were too many to keep track of.
    pub(crate) fn read(board: &Shared) -> Vec<Self> {
        let parse = |line: &str| {
            let (id, rest) = line.split_once(' ')?;
            let (time, what) = rest.split_once(' ')?;
            Some(Self { id: id.parse().ok()?, time: time.to_owned(), what: what.to_owned() })
        };
        let log = if board.struck.is_whole() { board.struck.bytes() } else { &[] };
        String::from_utf8_lossy(log).split_terminator('\0').filter_map(parse).collect()
    }

    pub(crate) fn ids<'a>(faults: impl IntoIterator<Item = &'a Self>) -> Vec<u64> {
        let mut ids: Vec<_> = faults.into_iter().map(|fault| fault.id).collect();
        ids.sort_unstable();
        ids
    }

    /// Faults of one kind begin with the same word.
    pub(crate) fn kind(&self) -> &str {
        self.what.split(' ').next().unwrap_or_default()
    }

    /// A `buggify!` is listed when it first fires, but goes on for the whole run.
    pub(crate) fn is_standing(&self) -> bool {
        self.kind() == "buggify!"
    }
}

/// Lets a child's faults through as it was told, and writes them down. It allocates nothing.
pub(crate) struct FaultGate(pub(crate) &'static Shared);

impl Gate for FaultGate {
    fn admits(&mut self, &Fault { id, time, what, .. }: &Fault) -> bool {
        let board = self.0;
        let (permitted, _) = board.permitted.bytes().as_chunks();
        let admitted =
            !board.order().selective || permitted.binary_search(&id.to_be_bytes()).is_ok();
        if admitted {
            let _ = write!(&board.struck, "{id} {time} {what}\0");
        }
        admitted
    }
}
