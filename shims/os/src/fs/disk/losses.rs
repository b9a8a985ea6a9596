//! What power cuts took, for the timeline and for the report of a failure.

use std::collections::VecDeque;
use std::fmt::{self, Display, Write};

use sim_kernel::trace::{self, Mark};
use sim_kernel::{HostId, Time, clock, host};

const CUTS_REPORTED: usize = 4;
const LOSSES_REPORTED: usize = 8;

/// What a file lost.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct DataLoss {
    pub sectors: u64,
    pub is_truncation_lost: bool,
    pub size_before: u64,
    pub size_after: u64,
    /// Whether some of the sectors were given up by a sync that failed.
    pub had_failed_sync: bool,
}

/// A change that a power cut undid. `P` shows a path.
pub(super) enum Loss<P> {
    Creation { path: P, directory: P },
    Removal { path: P, directory: P },
    Rename { from: P, to: P, directory: P },
    Data { path: P, lost: DataLoss },
}

impl<P: Display> Display for Loss<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let directory = match self {
            Self::Creation { path, directory } => write!(f, "the name {path}").map(|()| directory),
            Self::Removal { path, directory } => {
                write!(f, "the removal of {path}").map(|()| directory)
            }
            Self::Rename { from, to, directory } => {
                write!(f, "the rename of {from} to {to}").map(|()| directory)
            }
            Self::Data { path, lost } => return lost.describe(path, f),
        }?;
        write!(f, ", for lack of an fsync of the directory {directory}")
    }
}

impl DataLoss {
    pub fn is_none(&self) -> bool {
        self.sectors == 0 && !self.is_truncation_lost && self.size_before == self.size_after
    }

    fn describe(&self, path: &impl Display, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.sectors {
            _ if self.is_truncation_lost => write!(f, "the truncation of {path}"),
            0 => write!(f, "the growth of {path}"),
            1 => write!(f, "1 sector written to {path}"),
            sectors => write!(f, "{sectors} sectors written to {path}"),
        }?;
        if self.size_before != self.size_after {
            write!(f, " (its length went from {} to {})", self.size_before, self.size_after)?;
        }
        f.write_str(match self.had_failed_sync {
            true => ", because an fsync of the file failed and the data was not written again",
            false => ", for lack of an fsync of the file",
        })
    }
}

/// The losses of one power cut.
pub(super) struct Cut {
    host: HostId,
    time: Time,
    lines: String,
    count: usize,
}

impl Cut {
    pub fn new(host: HostId) -> Self {
        Self { host, time: clock::now(), lines: String::new(), count: 0 }
    }

    pub fn add(&mut self, loss: &Loss<impl Display>) {
        let text = format_args!("the power cut discarded {loss}");
        trace::mark(&Mark::Note { host: self.host, text });
        self.count += 1;
        if self.count <= LOSSES_REPORTED {
            let _ = write!(self.lines, "\n  {loss}");
        }
    }
}

/// The last power cuts that took anything.
#[derive(Default)]
pub struct Cuts(VecDeque<Cut>);

impl Cuts {
    pub(super) fn record(&mut self, cut: Cut) {
        if cut.count > 0 {
            self.0.push_back(cut);
            self.0.drain(..self.0.len().saturating_sub(CUTS_REPORTED));
        }
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|Cut { host, time, lines, count }| {
            let (host, time) = (host::name(*host), time.since_start());
            let mut note = format!("the power cut of host {host:?} at {time:?} discarded{lines}");
            if *count > LOSSES_REPORTED {
                let _ = write!(note, "\n  and {} more", count - LOSSES_REPORTED);
            }
            note
        })
    }
}
