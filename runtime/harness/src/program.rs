//! The entry point of a simulated program.

use std::cell::RefCell;
use std::process::{self, ExitStatus};
use std::sync::OnceLock;
use std::{env, fs, mem, panic};

use crate::board::{Board, Shared};
use crate::error::Error;
use crate::jobs::{CORES, sweep};
use crate::output::{Output, Transcript, warn};
use crate::plan::Plan;
use crate::process::child::{self, Isolation};
use crate::process::{ForkServer, Forked, leave};
use crate::run::Run;
use crate::settings::VARIABLES;
use crate::spec::Spec;
use crate::{command, report, sometimes};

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
        process::exit(sim_kernel::End::PANIC_CODE)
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
        return run_in_place(spec, &plan, Isolation::Shared, body);
    }
    for name in VARIABLES {
        // SAFETY: there is no other thread.
        unsafe { env::remove_var(name) };
    }
    if plan.settings.debug {
        SEED.get_or_init(|| *plan.seeds.start());
        return run_in_place(spec, &plan, Isolation::Program, body);
    }
    let board = supervise(&plan)?;
    SEED.get_or_init(|| board.order().seed);
    Ok(child::run(spec, board, Isolation::Program, body).unwrap_or_else(|| child::leave(0)))
}

/// Returns in each process that is to run a seed, and never in this one.
fn supervise(plan: &Plan) -> Result<&'static Shared, Error> {
    let captured = !plan.is_one_seed() || plan.settings.check;
    let mut servers = Vec::new();
    for _ in plan.seeds.clone().take(plan.settings.jobs.unwrap_or(*CORES)) {
        match ForkServer::fork(captured)? {
            Forked::Launcher(server) => servers.push(server),
            Forked::Child(board) => {
                // They are the launcher's to dismiss.
                mem::forget(servers);
                return Ok(board);
            }
        }
    }
    let servers = RefCell::new(servers);
    let spawn = || Ok(servers.borrow_mut().pop().expect("there is one for each seed or job"));
    let run = sweep(plan, Transcript::new(true), &spawn)?;
    drop(servers);
    let Some(run) = report::unless_failed(plan, run) else {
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
    spec: &Spec,
    plan: &Plan,
    isolation: Isolation,
    body: impl FnOnce() -> F,
) -> Result<F::Output, Error> {
    let (board, _) = Board::new()?;
    let seed = SEED.get().copied().unwrap_or(*plan.seeds.start());
    board.prepare(plan, &plan.draws(seed));
    let output = child::run(spec, &board, isolation, body);
    let run = Run::read(&board, ExitStatus::default(), Output::default()).finish(plan, &board);
    match report::unless_failed(plan, run) {
        Some(run) => panic::resume_unwind(Box::new(report_failure(plan, run))),
        None => Ok(output.expect("a run that passed has a value")),
    }
}

fn report_failure(plan: &Plan, run: Run) -> String {
    report::failure(plan, run, &command::for_main(plan.settings.command.as_deref()))
}
