//! The faults of a run, on their way between launcher and child, and in the report.

use std::fmt::Write;

use sim_kernel::fault::{Fault, Gate};

use super::Shrunk;
use crate::process::Shared;
use crate::run::Run;

/// A report lists this many faults, the last ones.
const MAX_LISTED: usize = 20;

/// A fault that struck.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Struck {
    pub(super) id: u64,
    pub(super) time: String,
    pub(super) what: String,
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
    pub(super) fn kind(&self) -> &str {
        self.what.split(' ').next().unwrap_or_default()
    }

    /// A `buggify!` is listed when it first fires, but goes on for the whole run.
    pub(super) fn is_standing(&self) -> bool {
        self.kind() == "buggify!"
    }
}

/// Tells the next child on `board` which faults may strike. The `ids` are sorted.
pub(crate) fn permit(board: &Shared, ids: &[u64]) {
    board.permitted.clear();
    // Big-endian, so that the bytes sort as the numbers do.
    ids.iter().for_each(|id| board.permitted.push(&id.to_be_bytes()));
}

/// Lets a child's faults through as it was told, and writes them down. It allocates nothing.
pub(crate) struct Referee(pub(crate) &'static Shared);

impl Gate for Referee {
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

/// A paragraph on the faults of a failed run, after an empty line. Empty if it drew none.
pub(crate) fn story(run: &Run) -> String {
    let count = run.faults.len();
    let mut story = match run.shrunk {
        None if count == 0 => return String::new(),
        None => format!("\n\n{} struck:", faults(count)),
        Some(Shrunk { from, .. }) if count == 0 => {
            format!("\n\nShrunk from {} to none: it fails without them.", faults(from))
        }
        Some(Shrunk { from, trials, ran_out_of_time }) => {
            let more = if ran_out_of_time { "; SIM_SHRINK=5m would try for longer" } else { "" };
            format!("\n\nShrunk from {} to {count} (trials: {trials}{more}):", faults(from))
        }
    };
    let hidden = count.saturating_sub(MAX_LISTED);
    if hidden > 0 {
        let _ = write!(story, "\n  ... {hidden} earlier");
    }
    for Struck { time, what, .. } in &run.faults[hidden..] {
        let _ = write!(story, "\n  {time:>12}  {what}");
    }
    story
}

fn faults(count: usize) -> String {
    format!("{count} fault{}", if count == 1 { "" } else { "s" })
}
