//! The entry point of a simulated test.

use std::process::{ExitCode, Termination};
use std::{env, panic};

use sim_kernel::{ambient, inside, outside};

use crate::error::Error;
use crate::explore::Explorer;
use crate::libtest::Test;
use crate::output::Transcript;
use crate::plan::Plan;
use crate::process::child::{self, Venue};
use crate::process::{Board, Role, Worker, become_child, is_debugged};
use crate::shrink::{self, shrink};
use crate::spec::Spec;
use crate::sweep::sweep;
use crate::{command, report, saved, sometimes};

pub(crate) const RETURNED_ERROR: &str = "the test returned an error";

/// Runs `body` in a fresh process for each seed. To be called from a `#[test]`.
///
/// # Panics
///
/// With the failure of the lowest seed that fails, or if a setting is not valid.
#[track_caller]
pub fn test<F: Future<Output: Termination>>(spec: Spec, body: impl FnOnce() -> F) {
    assert!(
        !inside() || ambient::is_current(),
        "a simulated test cannot be called inside a simulation"
    );
    let summons = match outside(|| Role::of(&spec.origin)) {
        Role::Launcher => return outside(|| launch(&spec)),
        Role::Passing => return,
        Role::Worker(summons) => summons,
    };
    let board = outside(|| summons.answer());
    child::run(board, Venue::Test, || async { judge(body().await) });
    outside(|| if summons.is_in_place() { child::report_and_leave(board) } else { child::leave(0) })
}

/// `report` prints an `Err` the way that libtest would.
fn judge(returned: impl Termination) {
    if returned.report() != ExitCode::SUCCESS {
        sim_kernel::fail(RETURNED_ERROR.to_owned());
    }
}

fn launch(spec: &Spec) {
    if let Some(explorer) = Explorer::find() {
        return explorer.serve(spec);
    }
    let failure = match try_launch(spec) {
        Ok(None) => return,
        Ok(Some(failure)) => failure,
        Err(error) => {
            eprintln!("sim: {error}");
            if spec.should_panic {
                return;
            }
            error.to_string()
        }
    };
    // The report has been printed. A `panic!` would add a second, pointing into the harness.
    panic::resume_unwind(Box::new(failure))
}

/// Returns the failure, if there is one.
fn try_launch(spec: &Spec) -> Result<Option<String>, Error> {
    let test = Test::current(&spec.origin);
    let plan = Plan::new(spec, &test.name, test.arguments.by_name)?;
    let arguments = test.alone(&spec.origin);
    if plan.settings.debug {
        if !env::args_os().any(|argument| argument == *test.name) {
            return Err(Error::DebugSuite(command::quote(&test.name)));
        }
        let (board, file) = Board::new()?;
        board.post(plan.order(*plan.seeds.start(), &board));
        return Err(become_child(&spec.origin, &arguments, &file).into());
    }
    if test.arguments.by_name && is_debugged() {
        report::warn(format_args!("breakpoints in a seed are hit only with SIM_DEBUG=1"));
    }
    let transcript = Transcript::new(test.arguments.live_output);
    let hire = &mut || Worker::spawn(&spec.origin, &arguments);
    let saved = if spec.should_panic { None } else { saved::run(&plan, hire)? };
    let (plan, run) = match saved {
        Some(failed) => failed,
        None => match sweep(&plan, transcript, hire)? {
            Some(run) => (plan, run),
            None => {
                if !plan.is_one_seed() {
                    sometimes::report_at_exit();
                }
                return Ok(None);
            }
        },
    };
    let run = if spec.should_panic { run } else { shrink(&plan, run, shrink::jobs(&plan), hire)? };
    let command = command::for_test(&spec.origin, &test, plan.settings.command.as_deref());
    Ok(Some(report::failure(&plan, run, &command)))
}
