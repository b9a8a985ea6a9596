//! The entry point of a simulated test.

use std::pin::Pin;
use std::process::{ExitCode, Termination};
use std::{env, panic};

use sim_kernel::{ambient, inside, outside};

use crate::board::Board;
use crate::check::is_a_difference;
use crate::error::Error;
use crate::explore::Explorer;
use crate::jobs::sweep;
use crate::libtest::{Call, Test};
use crate::output::{Transcript, warn};
use crate::plan::Plan;
use crate::process::child::{self, Isolation};
use crate::process::{ForkServer, Role, become_child, is_debugged};
use crate::run::{RETURNED_ERROR, Run};
use crate::shrink::shrink;
use crate::spec::Spec;
use crate::{command, report, saved, sometimes};

/// Runs `body` in a fresh process for each seed. To be called from a `#[test]`.
///
/// # Panics
///
/// With the failure of the lowest seed that fails, or if a setting is not valid.
#[track_caller]
pub fn test<F: Future<Output: Termination>>(spec: Spec, body: impl FnOnce() -> F) {
    let mut body = Some(body);
    test_boxed(spec, &mut || {
        let body = body.take().expect("it is called once");
        Box::pin(async { judge(body().await) })
    });
}

/// This is compiled once, and not for each test.
#[track_caller]
fn test_boxed<'a>(spec: Spec, body: &mut dyn FnMut() -> Pin<Box<dyn Future<Output = ()> + 'a>>) {
    assert!(
        !inside() || ambient::is_current(),
        "a simulated test cannot be called inside a simulation"
    );
    let inherited = match outside(|| Role::of(Call::begin(&spec.origin))) {
        Role::Launcher => return outside(|| launch(&spec)),
        Role::Passing => return,
        Role::Server(inherited) => inherited,
    };
    let board = outside(|| inherited.serve(&spec));
    child::run(&spec, board, Isolation::Test, body);
    outside(
        || if inherited.is_in_place() { child::report_and_leave(board) } else { child::leave(0) },
    )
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
    if plan.settings.debug {
        if !env::args_os().any(|argument| argument == *test.name) {
            return Err(Error::DebugSuite(command::quote(&test.name)));
        }
        let (board, file) = Board::new()?;
        board.prepare(&plan, &plan.draws(*plan.seeds.start()));
        return Err(become_child(&test, &file).into());
    }
    if test.arguments.by_name && is_debugged() {
        warn("breakpoints in a seed are hit only with SIM_DEBUG=1");
    }
    let spawn = &|| ForkServer::spawn(&test);
    let attempt = |plan: &Plan, is_live| {
        Ok(report::unless_failed(plan, sweep(plan, Transcript::new(is_live), spawn)?))
    };
    let saved = if spec.should_panic { None } else { saved::run(&plan, &|it| attempt(it, false))? };
    let (plan, run) = if let Some(failed) = saved {
        failed
    } else if let Some(run) = attempt(&plan, test.arguments.live_output)? {
        (plan, run)
    } else {
        if !plan.is_one_seed() {
            sometimes::report_at_exit();
        }
        return Ok(None);
    };
    let run = if spec.should_panic { run } else { shrink(&plan, run, spawn)? };
    let command = command::for_test(&spec.origin, &test, plan.settings.command.as_deref());
    let expected = spec.should_panic.then(|| for_should_panic(spec, &run));
    let failure = report::failure(&plan, run, &command);
    Ok(expected.unwrap_or(Some(failure)))
}

/// What libtest is to take for the test's panic: the cause, with none of our words around it.
fn for_should_panic(spec: &Spec, run: &Run) -> Option<String> {
    if run.failure.as_deref().is_some_and(is_a_difference) {
        return None;
    }
    if !run.panicked && !spec.names_cause {
        warn("the failure below is no panic; `#[should_panic(expected = \"..\")]` can name it");
        return None;
    }
    let first_line = run.failure.as_deref().and_then(|failure| failure.lines().next());
    Some(first_line.filter(|_| run.digest.is_none()).unwrap_or(&run.gist).to_owned())
}
