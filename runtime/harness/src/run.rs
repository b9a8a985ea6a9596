//! What came of one seed.

use std::process::ExitStatus;
use std::sync::atomic::Ordering::Relaxed;

use crate::output::Output;
use crate::plan::Plan;
use crate::process::{Shared, Verdict, describe_exit};
use crate::replay::Replay;
use crate::shrink::{Shrunk, Struck};
use crate::trace::Trace;

/// What Rust programs exit with after a panic.
pub(crate) const PANIC_STATUS: i32 = 101;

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

    /// The kernel notices a departure while the tape lasts. This notices one at the very end.
    pub(crate) fn compare_with(&mut self, replay: &Replay) {
        if self.digest.is_some() && self.digest != replay.digest {
            self.fail(format!(
                "the replay departs from the record by step {}, its last: the code has changed, \
                 or depends on something outside the simulation",
                self.steps
            ));
        }
    }

    pub(crate) fn keep_tape(&mut self, plan: &Plan, board: &Shared) {
        let is_needed = self.failure.is_some() && plan.is_recording();
        self.tape = (is_needed && board.tape.is_whole()).then(|| board.tape.bytes().to_vec());
    }
}
