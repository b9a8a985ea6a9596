//! What came of one seed.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::Ordering::Relaxed;

use sim_kernel::{Moment, Time};

use crate::board::{Blocks, Shared, Verdict};
use crate::draws::Draws;
use crate::faults::Struck;
use crate::output::Output;
use crate::plan::Plan;
use crate::record::Trace;

pub(crate) const RETURNED_ERROR: &str = "the test returned an error";

pub(crate) struct Run {
    pub(crate) draws: Draws,
    pub(crate) output: Output,
    pub(crate) verdict: Verdict,
    /// Only a run that came to an orderly end has one.
    pub(crate) digest: Option<u64>,
    pub(crate) steps: u64,
    /// Why it did not pass.
    pub(crate) failure: Option<String>,
    /// Whether that was a panic, and what happened, if the kernel says.
    pub(crate) panicked: bool,
    pub(crate) gist: String,
    /// The status for a program to exit with, if the run failed.
    pub(crate) status: i32,
    /// The tape of a new failure, if it all fitted.
    pub(crate) tape: Option<Vec<u8>>,
    /// The faults that the seed drew and that struck, if the run failed.
    pub(crate) faults: Vec<Struck>,
    pub(crate) shrunk: Option<Shrunk>,
    /// Those that it reached, and when.
    pub(crate) landmarks: BTreeMap<u64, Moment>,
    pub(crate) blocks: Blocks,
    /// The real variables that it read, if it failed, as the board has them.
    pub(crate) variables: Vec<u8>,
    /// Where a replay left its record, in words.
    pub(crate) departure: Option<String>,
    pub(crate) trace: Option<Trace>,
}

/// What shrinking did.
#[derive(Clone, Copy)]
pub(crate) struct Shrunk {
    /// How many faults there were.
    pub(crate) from: usize,
    pub(crate) trials: usize,
    /// It has been seen that none of the faults can be left out.
    pub(crate) is_minimal: bool,
}

impl Run {
    /// Reads what a child left on `board`.
    pub(crate) fn read(board: &Shared, status: ExitStatus, output: Output) -> Self {
        let verdict = board.verdict();
        let failure = match verdict {
            Verdict::Passed if status.success() => None,
            Verdict::Passed => Some(format!("the process {}", describe_exit(status))),
            Verdict::Missing => Some(format!("in mid-run, the process {}", describe_exit(status))),
            _ => Some(board.reason()),
        };
        let is_orderly = matches!(verdict, Verdict::Passed | Verdict::Failed);
        Self {
            draws: board.draws(),
            output,
            verdict,
            digest: is_orderly.then(|| board.digest.load(Relaxed)),
            steps: board.step_count.load(Relaxed),
            faults: if failure.is_some() { Struck::read(board) } else { Vec::new() },
            shrunk: None,
            landmarks: board.landmarks(),
            blocks: board.blocks(),
            variables: failure.as_ref().map_or(Vec::new(), |_| board.variables.bytes().to_vec()),
            departure: None,
            trace: None,
            failure,
            panicked: board.panicked.load(Relaxed),
            gist: String::from_utf8_lossy(board.gist.bytes()).into_owned(),
            status: status.code().filter(|&code| code != 0).unwrap_or(sim_kernel::End::PANIC_CODE),
            tape: None,
        }
    }

    /// An error that the test returns is not in the failure. It is printed, as libtest would.
    pub(crate) fn returned_error(&self) -> Option<String> {
        let output = self.failure.as_ref()?.contains(RETURNED_ERROR).then(|| self.output.text())?;
        output.lines().rfind(|line| line.starts_with("Error: ")).map(str::to_owned)
    }

    /// Adds `reason` in front of any that the run has failed for.
    pub(crate) fn fail(&mut self, reason: String) {
        self.failure = Some(match self.failure.take() {
            Some(earlier) => format!("{reason}\n\n{earlier}"),
            None => reason,
        });
    }

    /// Holds the run against a replay's record, and takes from `board` what its report may need.
    pub(crate) fn finish(mut self, plan: &Plan, board: &Shared) -> Self {
        if let Some(replay) = &plan.replay {
            self.departure = match board.departure.each_ref().map(|number| number.load(Relaxed)) {
                [0, _] if replay.digest == self.digest => None,
                [0, _] if self.digest.is_none() => Some("by its end".to_owned()),
                [0, _] => Some(format!("by step {}, its last", self.steps)),
                [step, at] => {
                    Some(format!("at step {step}, virtual time {}", Time::from_nanos(at)))
                }
            };
        }
        let Shared { tape, trace, .. } = board;
        let has_failed = self.failure.is_some();
        if has_failed && plan.replay.is_none() && tape.is_whole() {
            self.tape = Some(tape.bytes().to_vec());
        }
        if plan.settings.trace.is_some() && (has_failed || self.draws.seed == *plan.seeds.start()) {
            self.trace = Some(Trace { bytes: trace.bytes().to_vec(), is_whole: trace.is_whole() });
        }
        self
    }
}

fn describe_exit(status: ExitStatus) -> String {
    match (status.code(), status.signal()) {
        (Some(code), _) => format!("exited with status {code}"),
        (_, Some(libc::SIGKILL)) => "was killed (SIGKILL), perhaps for lack of memory".to_owned(),
        _ => format!("was ended by {status}"),
    }
}
