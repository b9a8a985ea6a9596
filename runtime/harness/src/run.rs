//! What came of one seed.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::Ordering::Relaxed;

use crate::board::{Shared, Verdict};
use crate::faults::Struck;
use crate::output::Output;
use crate::plan::Plan;
use crate::record::Trace;

/// What Rust programs exit with after a panic.
pub(crate) const PANIC_STATUS: i32 = 101;

pub(crate) const RETURNED_ERROR: &str = "the test returned an error";

pub(crate) struct Run {
    pub(crate) seed: u64,
    pub(crate) output: Output,
    pub(crate) verdict: Verdict,
    /// Only a run that came to an orderly end has one.
    pub(crate) digest: Option<u64>,
    pub(crate) steps: u64,
    /// Why it did not pass.
    pub(crate) failure: Option<String>,
    /// The status for a program to exit with, if the run failed.
    pub(crate) status: i32,
    /// The measured costs of a new failure, if they all fitted.
    pub(crate) tape: Option<Vec<u8>>,
    /// The faults that the seed drew and that struck, if the run failed.
    pub(crate) faults: Vec<Struck>,
    pub(crate) shrunk: Option<Shrunk>,
    /// What it saw of each `sometimes!`.
    pub(crate) sometimes: Vec<u8>,
    pub(crate) trace: Option<Trace>,
}

/// What shrinking did.
#[derive(Clone, Copy)]
pub(crate) struct Shrunk {
    /// How many faults there were.
    pub(crate) from: usize,
    pub(crate) trials: usize,
    pub(crate) ran_out_of_time: bool,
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
            seed: board.order().seed,
            output,
            verdict,
            digest: is_orderly.then(|| board.digest.load(Relaxed)),
            steps: board.step_count.load(Relaxed),
            faults: if failure.is_some() { Struck::read(board) } else { Vec::new() },
            shrunk: None,
            sometimes: board.sometimes.bytes().to_vec(),
            trace: None,
            failure,
            status: status.code().filter(|&code| code != 0).unwrap_or(PANIC_STATUS),
            tape: None,
        }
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
        // The kernel notices a departure while the tape lasts. This notices one at the very end.
        if self.digest.is_some() && plan.replay.as_ref().is_some_and(|it| it.digest != self.digest)
        {
            self.fail(format!(
                "the replay departs from the record by step {}, its last: the code has changed, \
                 or depends on something outside the simulation",
                self.steps
            ));
        }
        let Shared { tape, trace, .. } = board;
        let has_failed = self.failure.is_some();
        if has_failed && plan.is_recording() && tape.is_whole() {
            self.tape = Some(tape.bytes().to_vec());
        }
        if plan.settings.trace.is_some() && (has_failed || self.seed == *plan.seeds.start()) {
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
