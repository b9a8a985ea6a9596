//! `SIM_CHECK`: running a seed twice, and naming the first difference.
//!
//! The first child logs its steps on the board, and the second compares its own as it goes. The
//! launcher then compares what steps do not show: the ends of the runs, and what they printed.

use std::{fmt, slice};

use sim_kernel::{Site, SiteName, Step, Time};

use crate::board::{Shared, Verdict};
use crate::run::Run;

const ADVICE: &str = "Something in the test is not simulated. Look for rdrand, real threads, \
                      and files that change between runs.";

/// A step as it is logged. It has no padding.
#[derive(Clone, Copy)]
#[repr(C)]
struct Logged {
    digest: u64,
    end_nanos: u64,
    task: u64,
    /// Both children are forks of one server, so the reference is as good in the second.
    site: Option<Site>,
    /// As much of its name as fits, then zeroes.
    host: [u8; 32],
}

impl Logged {
    fn of(step: &Step) -> Self {
        let mut host = [0; 32];
        let name = &step.host_name[..step.host_name.floor_char_boundary(host.len())];
        host[..name.len()].copy_from_slice(name.as_bytes());
        Self {
            digest: step.digest,
            end_nanos: step.end.as_nanos(),
            task: step.task.map_or(0, |(task, _)| task.get()),
            site: step.task.map(|(_, site)| site),
            host,
        }
    }

    /// The first run's step `number`.
    fn read(board: &Shared, number: u64) -> Option<Self> {
        let bytes = board.steps.bytes().chunks_exact(size_of::<Self>()).nth(number as usize - 1)?;
        // SAFETY: `log` wrote these bytes from a value of this type.
        Some(unsafe { bytes.as_ptr().cast::<Self>().read_unaligned() })
    }
}

pub(crate) fn log(board: &Shared, step: &Step) {
    let logged = Logged::of(step);
    // SAFETY: the range is the value's own, and without padding all of it is initialised.
    let bytes = unsafe { slice::from_raw_parts((&raw const logged).cast(), size_of::<Logged>()) };
    board.steps.push(bytes);
}

/// Compares the second run's step `number` with the first's; `None` is a run that had ended.
/// Says whether they differ, in which case it has given the verdict.
pub(crate) fn differs(board: &Shared, number: u64, step: Option<&Step>) -> bool {
    let (first, second) = (Logged::read(board, number), step.map(Logged::of));
    let is_unknown = first.is_none() && !board.steps.is_whole();
    if is_unknown || first.map(|step| step.digest) == second.map(|step| step.digest) {
        return false;
    }
    let (first, second) = (Side(first), Side(second));
    board.conclude(
        Verdict::Differed,
        format_args!(
            "SIM_CHECK: two runs of this seed first differ at step {number}\n  \
             first run:  {first}\n  second run: {second}\n{ADVICE}"
        ),
    );
    true
}

struct Side(Option<Logged>);

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Some(step) = &self.0 else { return f.write_str("had ended") };
        let host = str::from_utf8(&step.host).unwrap_or_default().trim_end_matches('\0');
        write!(f, "on host {host:?}")?;
        if let Some(site) = step.site {
            write!(f, ", in task {} spawned at {}", step.task, SiteName(site))?;
        }
        let end = Time::from_nanos(step.end_nanos);
        write!(f, ", until virtual time {end} (digest {:016x})", step.digest)
    }
}

/// Whether `failure` is one that the check has found, which no test may expect.
pub(crate) fn is_a_difference(failure: &str) -> bool {
    failure.starts_with("SIM_CHECK:")
}

/// The run to report, given both.
pub(crate) fn compare(mut first: Run, second: Run) -> Run {
    if second.verdict == Verdict::Differed {
        return second;
    }
    if let Some(difference) = difference(&first, &second) {
        first.fail(format!("SIM_CHECK: two runs of this seed {difference}\n{ADVICE}"));
    }
    first
}

fn difference(first: &Run, second: &Run) -> Option<String> {
    let sides = |first: &dyn fmt::Debug, second: &dyn fmt::Debug| {
        format!("\n  first run:  {first:?}\n  second run: {second:?}")
    };
    if first.failure != second.failure {
        let [first, second] = [first, second].map(|run| run.failure.as_deref().unwrap_or("passed"));
        return Some(format!("end differently{}", sides(&first, &second)));
    }
    if first.digest != second.digest {
        return Some(format!("have different digests by step {}, their last", first.steps));
    }
    if !first.output.is_whole() || !second.output.is_whole() {
        return None;
    }
    let (first, second) = (first.output.text(), second.output.text());
    let mut pairs = (1..).zip(lines(&first).zip(lines(&second)));
    let (line, (first, second)) = pairs.find(|(_, (first, second))| first != second)?;
    let sides = sides(&first, &second);
    Some(format!("take the same steps, but differ in line {line} of their output{sides}"))
}

/// The lines of `output`, less the number of the real thread that std puts before a panic.
fn lines(output: &str) -> impl Iterator<Item = &str> {
    let lines =
        output.lines().map(|line| line.find(") panicked at ").map_or(line, |at| &line[at + 2..]));
    lines.chain(["(the end)"])
}
