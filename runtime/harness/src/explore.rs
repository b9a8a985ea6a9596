//! A test's side of `cargo sim explore`, which chooses the seeds and gathers the results.
//!
//! They talk over a socket, a line at a time. The test says hello, and then answers in JSON each
//! request: a seed to run with any branches after a space, or `describe` or `shrink` for the
//! failure that it has just had.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::FromRawFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{env, fs, mem};

use miniserde::{Serialize, json};

use crate::board::Blocks;
use crate::draws::{Branches, Draws};
use crate::error::Error;
use crate::jobs::Jobs;
use crate::libtest::Test;
use crate::plan::Plan;
use crate::process::ForkServer;
use crate::run::Run;
use crate::shrink::{cause, shrink};
use crate::spec::Spec;
use crate::{command, report, sometimes};

const PROTOCOL: u32 = 3;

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
        let [descriptor, inode, test] = text.splitn(3, ' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        // What an ordinary test starts inherits the variable too.
        env::args_os().find(|argument| argument == test)?;
        let socket = fs::metadata(format!("/proc/self/fd/{descriptor}")).map(|it| it.ino());
        let is_open = IS_TAKEN.load(Relaxed) || socket.is_ok_and(|it| inode.parse() == Ok(it));
        let descriptor = descriptor.parse().ok().filter(|_| is_open)?;
        // SAFETY: the parent left the descriptor open for this, and it is taken only once.
        Some(Self((!IS_TAKEN.swap(true, Relaxed)).then(|| unsafe {
            libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
            UnixStream::from_raw_fd(descriptor)
        })))
    }

    /// Answers until the explorer hangs up. A test that is meant to panic has nothing to find.
    pub(crate) fn serve(self, spec: &Spec) {
        let Some(mut socket) = self.0 else { return };
        if spec.should_panic {
            // Libtest is about to fail it for not panicking.
            let _ = socket.write_all(b"\"meant_to_panic\"\n");
        } else if let Err(error) = converse(&socket, spec) {
            let _ = say(&socket, "error", &error.to_string());
        }
    }
}

fn converse(socket: &UnixStream, spec: &Spec) -> Result<(), Error> {
    let test = Test::current(&spec.origin);
    let mut plan = Plan::new(spec, &test.name, true)?;
    // The explorer has a session for each of its jobs.
    (plan.settings.jobs, plan.is_explored) = (Some(1), true);
    let plan = &plan;
    let command = &command::for_test(&spec.origin, &test, plan.settings.command.as_deref());
    let spawn = &|| ForkServer::spawn(&test);
    let mut jobs = Jobs::new(plan, spawn, Some(1));
    // The explorer looks for warnings once it is greeted, and starting a server may give one.
    jobs.grow()?;
    let describe = |probe| [("place", sometimes::place(probe)), ("name", probe.name.into())];
    let probes: Vec<_> = sometimes::all().map(describe).map(BTreeMap::from).collect();
    // A measured run cannot be repeated up to a branch.
    let can_branch = !plan.conditions.is_measured();
    let blocks = sim_image::own_blocks();
    let hello = object([
        ("protocol", &PROTOCOL),
        ("sometimes", &probes),
        ("can_branch", &can_branch),
        ("blocks", &blocks),
    ]);
    say(socket, "hello", &hello)?;
    let mut last = None;
    for request in BufReader::new(socket).lines() {
        let request = request?;
        if let Some((seed, Branches(branches))) = Branches::parse_with_seed(&request) {
            let draws = Draws { seed, branches, faults: None };
            let run = jobs.find([draws].into_iter(), |_| true, drop)?;
            say(socket, "ran", &Ran::of(last.insert(run.expect("any run is wanted"))))?;
        } else if let Some(run) = last.take() {
            let run = if request == "shrink" { shrink(plan, run, spawn)? } else { run };
            say(socket, "example", &example(plan, last.insert(run), command))?;
        }
    }
    Ok(())
}

impl Branches {
    /// Reads a run as the explorer writes it: a seed, and any branches after a space.
    pub fn parse_with_seed(text: &str) -> Option<(u64, Self)> {
        let (seed, branches) = text.split_once(' ').unwrap_or((text, ""));
        Some((seed.parse().ok()?, Self::parse(branches)?))
    }
}

#[derive(Serialize)]
struct Ran {
    cause: Option<String>,
    /// For each `sometimes!`, whether it was reached and whether it held.
    sometimes: Vec<(bool, bool)>,
    /// Each with its nanoseconds and its ticks.
    landmarks: Vec<(u64, (u64, u64))>,
    blocks: Blocks,
}

impl Ran {
    fn of(run: &mut Run) -> Self {
        let landmarks = run.landmarks.iter().map(|(&id, at)| (id, (at.time.as_nanos(), at.ticks)));
        let sometimes = sometimes::seen(&run.landmarks).map(Into::into).collect();
        Self {
            cause: cause(run),
            sometimes,
            landmarks: landmarks.collect(),
            blocks: mem::take(&mut run.blocks),
        }
    }
}

fn say(mut socket: &UnixStream, kind: &str, value: &dyn Serialize) -> io::Result<()> {
    socket.write_all((json::to_string(&object([(kind, value)])) + "\n").as_bytes())
}

fn object<'a, const N: usize>(fields: [(&'a str, &'a dyn Serialize); N]) -> impl Serialize {
    BTreeMap::from(fields)
}

#[derive(Serialize)]
struct Example {
    seed: u64,
    is_continued: bool,
    report: String,
    replay: Option<String>,
    output: String,
}

fn example(plan: &Plan, run: &Run, command: &str) -> Example {
    let report::Report { failure, mut details, replay } = report::compose(plan, run, command);
    if let Some(error) = run.returned_error() {
        details.insert_str(0, &format!("\n  {error}"));
    }
    let (report, replay) = match replay {
        Ok(line) => (failure + &details, Some(line)),
        Err(obstacle) => (format!("{failure}{details}\n\nIt cannot be replayed: {obstacle}"), None),
    };
    let output = run.output.text();
    let end = &output[output.ceil_char_boundary(output.len().saturating_sub(MAX_OUTPUT_BYTES))..];
    let is_continued = run.draws.is_continued();
    Example { seed: run.draws.seed, is_continued, report, replay, output: end.to_owned() }
}
