//! The entry point of a simulated program.

use std::process::{self, ExitStatus};
use std::sync::OnceLock;
use std::{env, fs, mem, panic};

use crate::error::Error;
use crate::output::{Output, Transcript};
use crate::plan::Plan;
use crate::process::child::{self, Venue};
use crate::process::{Board, Forked, Shared, Worker, leave};
use crate::report::{self, warn};
use crate::run::{PANIC_STATUS, Run};
use crate::settings::VARIABLES;
use crate::spec::Spec;
use crate::trace::{self, Trace};
use crate::{command, sometimes, sweep};

/// The seed of the simulation that has had this process to itself, if one has.
static SEED: OnceLock<u64> = OnceLock::new();

/// Runs `body` in a simulation and returns what it does, for `cargo sim run`.
///
/// A program's first simulation runs in a copy of the process, where this function returns and
/// the program goes on. The original stays behind to report a failure, and exits as the copy does.
/// There is a copy for each seed of a sweep.
///
/// Once there are other threads a process cannot be copied, so the simulation runs in place, on
/// one seed, and a failure is a panic. Inside a simulation this just waits for the future.
#[track_caller]
pub fn main<F: Future>(spec: Spec, body: impl FnOnce() -> F) -> F::Output {
    if sim_kernel::inside() {
        let output = sim_kernel::thread::block_on("a nested `main`", None, body());
        return output.expect("there is no deadline");
    }
    try_main(&spec, body).unwrap_or_else(|error| {
        eprintln!("sim: {error}");
        process::exit(PANIC_STATUS)
    })
}

#[track_caller]
fn try_main<F: Future>(spec: &Spec, body: impl FnOnce() -> F) -> Result<F::Output, Error> {
    let is_alone = SEED.get().is_none() && fs::read_dir("/proc/self/task")?.count() == 1;
    let plan = Plan::new(spec, spec.origin.function(), is_alone)?;
    if !is_alone {
        if !plan.is_one_seed() || plan.settings.check {
            warn(format_args!("{} runs once: it starts after a thread does", spec.origin.path()));
        }
        return run_in_place(&plan, Venue::Crowded, body);
    }
    for name in VARIABLES {
        // SAFETY: there is no other thread.
        unsafe { env::remove_var(name) };
    }
    if plan.settings.debug {
        SEED.get_or_init(|| *plan.seeds.start());
        return run_in_place(&plan, Venue::Program, body);
    }
    let board = supervise(&plan)?;
    SEED.get_or_init(|| board.order().seed);
    Ok(child::run(board, Venue::Program, body).unwrap_or_else(|| child::leave(0)))
}

/// Returns in each process that is to run a seed, and never in this one.
fn supervise(plan: &Plan) -> Result<&'static Shared, Error> {
    let captured = !plan.is_one_seed() || plan.settings.check;
    let mut workers = Vec::new();
    for _ in 0..sweep::max_jobs(plan) {
        match Worker::fork(captured)? {
            Forked::Launcher(worker) => workers.push(worker),
            Forked::Child(board) => {
                // They are the launcher's to dismiss.
                mem::forget(workers);
                return Ok(board);
            }
        }
    }
    let mut hire = || Ok(workers.pop().expect("a sweep keeps to `max_jobs`"));
    let failed = sweep::sweep(plan, Transcript::new(true), &mut hire)?;
    drop(workers);
    let Some(run) = failed else {
        if !plan.is_one_seed() {
            sometimes::report();
        }
        leave(0)
    };
    let status = run.status;
    report_failure(plan, run);
    leave(status)
}

#[track_caller]
fn run_in_place<F: Future>(
    plan: &Plan,
    venue: Venue,
    body: impl FnOnce() -> F,
) -> Result<F::Output, Error> {
    let (board, _) = Board::new()?;
    board.post(plan.order(SEED.get().copied().unwrap_or(*plan.seeds.start()), &board));
    let output = child::run(&board, venue, body);
    let mut run = Run::read(&board, ExitStatus::default(), Output::default());
    run.trace = Trace::keep(plan, &run, &board);
    if let Some(output) = output {
        trace::write_passed(plan, run.trace);
        return Ok(output);
    }
    run.keep_tape(plan, &board);
    panic::resume_unwind(Box::new(report_failure(plan, run)))
}

fn report_failure(plan: &Plan, run: Run) -> String {
    report::failure(plan, run, &command::for_main(plan.settings.command.as_deref()))
}
