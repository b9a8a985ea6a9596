//! A test's side of `cargo sim explore`, which chooses the seeds and gathers the results.
//!
//! They talk over a socket, a line at a time. The test says hello, and then answers in JSON each
//! request: a seed to run, or `describe` or `shrink` for the failure that it has just had.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::FromRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::parent_id;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{env, fmt};

use crate::error::Error;
use crate::job::Job;
use crate::json::Json;
use crate::libtest::Test;
use crate::plan::Plan;
use crate::process::{Worker, wait_for_any};
use crate::run::Run;
use crate::shrink::{shrink, signature};
use crate::spec::Spec;
use crate::test::RETURNED_ERROR;
use crate::{command, report, sometimes};

const PROTOCOL: u32 = 1;
const TICK: Duration = Duration::from_millis(50);

/// An example comes with so much of the end of its output.
const MAX_OUTPUT_BYTES: usize = 32 << 10;

/// The connection to `cargo sim explore`.
pub(crate) struct Explorer(Option<UnixStream>);

impl Explorer {
    /// The one that started this process, if one did. Should a `#[test]` call several simulated
    /// tests, the first gets the socket.
    pub(crate) fn find() -> Option<Self> {
        static IS_TAKEN: AtomicBool = AtomicBool::new(false);
        let text = env::var("SIM_EXPLORE").ok()?;
        let (descriptor, explorer) = text.split_once(' ')?;
        // What an ordinary test starts inherits the variable too.
        let descriptor = descriptor.parse().ok().filter(|_| explorer.parse() == Ok(parent_id()))?;
        // SAFETY: the parent left the descriptor open for this, and it is taken only once.
        Some(Self((!IS_TAKEN.swap(true, Relaxed)).then(|| unsafe {
            libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
            UnixStream::from_raw_fd(descriptor)
        })))
    }

    /// Answers until the explorer hangs up. A test that is meant to panic has nothing to find.
    pub(crate) fn serve(self, spec: &Spec) {
        let Some(socket) = self.0.filter(|_| !spec.should_panic) else { return };
        if let Err(error) = converse(&socket, spec) {
            let _ = say(&socket, "error", Json(&error.to_string()));
        }
    }
}

fn converse(socket: &UnixStream, spec: &Spec) -> Result<(), Error> {
    let test = Test::current(&spec.origin);
    let plan = &Plan::new(spec, &test.name, true)?;
    let command = &command::for_test(&spec.origin, &test, plan.settings.command.as_deref());
    let hire = &mut || Worker::spawn(&spec.origin, &test.alone(&spec.origin));
    let mut job = Job::new(hire()?);
    while !job.is_idle() {
        wait(&mut job, plan)?;
    }
    say(socket, "hello", hello())?;
    let mut last = None;
    for request in BufReader::new(socket).lines() {
        let request = request?;
        let run = match (request.parse(), last.take()) {
            (Ok(seed), _) => {
                let run = run_seed(&mut job, plan, seed)?;
                let cause = cause(&run).map_or("null".to_owned(), |cause| Json(&cause).to_string());
                say(
                    socket,
                    "ran",
                    format!(r#"{{"cause":{cause},"sometimes":{:?}}}"#, run.sometimes),
                )?;
                run
            }
            (_, Some(run)) => {
                let run = if request == "shrink" { shrink(plan, run, 1, hire)? } else { run };
                say(socket, "example", example(plan, &run, command))?;
                run
            }
            (_, None) => break,
        };
        last = Some(run);
    }
    Ok(())
}

fn say(mut socket: &UnixStream, kind: &str, json: impl fmt::Display) -> io::Result<()> {
    socket.write_all(format!("{{\"{kind}\":{json}}}\n").as_bytes())
}

fn hello() -> String {
    let describe = |probe| {
        format!(r#"{{"place":{},"name":{}}}"#, Json(&sometimes::place(probe)), Json(probe.name))
    };
    let all: Vec<_> = sometimes::all().map(describe).collect();
    format!(r#"{{"protocol":{PROTOCOL},"sometimes":[{}]}}"#, all.join(","))
}

fn run_seed(job: &mut Job, plan: &Plan, seed: u64) -> Result<Run, Error> {
    job.start(plan, seed)?;
    loop {
        if let Some(run) = wait(job, plan)? {
            return Ok(run);
        }
    }
}

fn wait(job: &mut Job, plan: &Plan) -> Result<Option<Run>, Error> {
    if wait_for_any([job.worker()].into_iter(), TICK)?[0] {
        return job.advance(plan);
    }
    job.watch(plan, false).map(|()| None)
}

fn cause(run: &Run) -> Option<String> {
    let cause = signature(run.failure.as_deref()?);
    Some(returned_error(run).map_or(cause, |line| signature(&line)))
}

/// An error that the test returns is not in the failure. It is printed, as libtest would.
fn returned_error(run: &Run) -> Option<String> {
    let output = run.failure.as_ref()?.contains(RETURNED_ERROR).then(|| run.output.text())?;
    output.lines().rfind(|line| line.starts_with("Error: ")).map(str::to_owned)
}

fn example(plan: &Plan, run: &Run, command: &str) -> String {
    let report::Report { failure, mut details, replay } = report::compose(plan, run, command);
    if let Some(error) = returned_error(run) {
        details.insert_str(0, &format!("\n  {error}"));
    }
    let (report, replay) = match replay {
        Ok(line) => (failure + &details, Json(&line).to_string()),
        Err(obstacle) => {
            (format!("{failure}{details}\n\nIt cannot be replayed: {obstacle}"), "null".to_owned())
        }
    };
    let output = run.output.text();
    let end = &output[output.ceil_char_boundary(output.len().saturating_sub(MAX_OUTPUT_BYTES))..];
    let (seed, report, output) = (run.seed, Json(&report), Json(end));
    format!(r#"{{"seed":{seed},"report":{report},"replay":{replay},"output":{output}}}"#)
}
