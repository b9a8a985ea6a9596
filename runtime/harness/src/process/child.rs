//! Running one seed, and leaving the result on the board.

use std::borrow::Cow;
use std::io::{self, Write};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{mem, ptr};

use sim_kernel::fault::Fault;
use sim_kernel::trace::Mark;
use sim_kernel::{Cause, Config, End, Failure, Moment, Observer, Step, Time};

use super::checkpoint::{self, Ties};
use super::{or_leave, watchdog};
use crate::board::{Order, Shared, Steps, Verdict};
use crate::check;
use crate::faults::BoardGate;
use crate::record::Recorder;
use crate::spec::Spec;

/// The kind of process that a run takes place in.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Isolation {
    /// One that ends with the run.
    Test,
    /// One that has nothing else going on, and carries on afterwards.
    Program,
    /// One with other threads, or an earlier simulation.
    Shared,
}

/// Does once, in a server, what each of its children would otherwise do. Most of a short run is
/// page faults, and looking up a function of libc costs a dozen.
pub(super) fn prepare() -> io::Result<()> {
    // SAFETY: no other thread runs in this process, and each fork of it runs one simulation.
    unsafe { sim_kernel::heap::activate() };
    // Simulated threads never contend, and glibc would map an arena for each.
    // SAFETY: the call sets a number.
    unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
    sim_kernel::prepare();
    std::hint::black_box(rustix::process::getppid());
    // SAFETY: zeroes are valid hints, and each call reads or fills only what it is given.
    unsafe {
        libc::sigaltstack(ptr::null(), &mut mem::zeroed());
        let hints = libc::addrinfo { ai_flags: libc::AI_NUMERICHOST, ..mem::zeroed() };
        libc::getaddrinfo(c"no number".as_ptr(), ptr::null(), &hints, &mut ptr::null_mut());
    }
    watchdog::start(Duration::from_secs(3600), libc::CLOCK_MONOTONIC).map(drop)
}

/// Carries out the order on `board`. Returns the body's value if the run passed.
///
/// Whatever the order, this allocates the same, for the user may have an allocator of their own.
#[track_caller]
pub(crate) fn run<F: Future>(
    spec: &Spec,
    board: &Shared,
    isolation: Isolation,
    body: impl FnOnce() -> F,
) -> Option<F::Output> {
    let order = board.order();
    let _watchdog = or_leave(|| match isolation {
        Isolation::Test => watchdog::start(order.watchdog, libc::CLOCK_MONOTONIC),
        // A program may rightly wait for its user.
        Isolation::Program => watchdog::start(order.watchdog, libc::CLOCK_PROCESS_CPUTIME_ID),
        Isolation::Shared => Ok(None),
    });
    if isolation != Isolation::Shared {
        // SAFETY: no other thread runs in this process, and no other simulation will.
        unsafe { sim_kernel::heap::activate() };
    }
    // SAFETY: the configuration, which is all that keeps the reference, ends with the run.
    let lasting = unsafe { &*ptr::from_ref(board) };
    let config = Config {
        statics: spec.statics,
        reseed: spec.reseed,
        ..configure(lasting, order, isolation)
    };
    if matches!(order.steps, Steps::Break(0 | 1)) {
        trap();
    }
    let mut outcome = sim_kernel::run(config, body);
    if let Err(failure) = &mut outcome.result {
        failure.notes.extend(unseen_writes(spec));
    }

    board.digest.store(outcome.digest, Relaxed);
    board.step_count.store(outcome.steps, Relaxed);
    if order.traced {
        let end = Time::ZERO + outcome.elapsed;
        Recorder::new(&lasting.trace).end(end, outcome.result.as_ref().err());
    }
    if order.steps == Steps::Compare {
        check::differs(board, outcome.steps + 1, None);
    }
    if let Err(failure) = &outcome.result {
        board.panicked.store(matches!(failure.cause, Cause::Panic(_)), Relaxed);
        board.gist.push(failure.gist().as_bytes());
    }
    match &outcome.result {
        // A program is entitled to exit.
        Err(Failure { cause: Cause::Ended(End::Exit(status)), .. })
            if isolation != Isolation::Test =>
        {
            board.conclude(Verdict::Passed, format_args!(""));
            leave(*status)
        }
        Ok(_) => board.conclude(Verdict::Passed, format_args!("")),
        Err(failure) => board.conclude(Verdict::Failed, format_args!("{failure}")),
    }
    outcome.result.ok()
}

/// A note on the statics of the test's file that hosts have changed in their own copies.
fn unseen_writes(spec: &Spec) -> Option<String> {
    const MOST: usize = 5;
    let written = sim_image::written_statics(spec.origin.file_module());
    let more = if written.len() > MOST { ", and more" } else { "" };
    (!written.is_empty()).then(|| {
        format!(
            "a host wrote to the static `{}`{more}; the test cannot see that, since each boot has \
             statics of its own. Capture an `Arc` or a reference to the static instead, or use \
             `statics = \"shared\"`",
            written[..written.len().min(MOST)].join("`, `")
        )
    })
}

fn configure(board: &'static Shared, order: Order, isolation: Isolation) -> Config {
    let recorder = order.traced.then(|| Recorder::new(&board.trace));
    let writer = BoardWriter { board, steps: order.steps, recorder };
    let ties = order.is_trial.then(Ties::count).and_then(Result::ok);
    let stop = move |moment| ties.iter().for_each(|&it| checkpoint::leave_one(board, moment, it));
    Config {
        seed: order.seed,
        salt: order.salt,
        cpu: order.conditions.cpu,
        time_limit: order.conditions.time_limit,
        watchdog: order.watchdog,
        costs: order.conditions.costs,
        cores: order.cores,
        replay: order.replay.then(|| Cow::Borrowed(board.tape.bytes())),
        // Such a run is named by a file, whose replay can then say where it departs.
        record: order.selective,
        observer: Some(Box::new(writer)),
        locates: order.locates,
        gate: Some(Box::new(BoardGate::new(board, stop, give_up))),
        isolated: isolation != Isolation::Shared,
        ..Config::default()
    }
}

/// Ends a run that has passed its horizon.
fn give_up(board: &Shared, at: Moment) -> ! {
    board.step_count.store(at.ticks, Relaxed);
    board.conclude(Verdict::Passed, format_args!(""));
    super::leave(0)
}

/// Writes to the board as the run goes, so that a crash loses nothing.
struct BoardWriter {
    board: &'static Shared,
    steps: Steps,
    recorder: Option<Recorder>,
}

impl Observer for BoardWriter {
    fn recorded(&mut self, bytes: &[u8]) {
        self.board.tape.push(bytes);
    }

    fn variable(&mut self, name: &[u8], value: Option<&[u8]>) {
        let parts = [Some(name), value.and(Some(b"=")), value, Some(b"\0")];
        parts.into_iter().flatten().for_each(|part| self.board.variables.push(part));
    }

    fn departed(&mut self, step: u64, time: Time) {
        self.board.departure[0].store(step, Relaxed);
        self.board.departure[1].store(time.as_nanos(), Relaxed);
    }

    fn reached(&mut self, landmark: u64, at: Moment) {
        self.board.reach(landmark, at);
    }

    fn wants_coverage(&self) -> bool {
        self.board.order().covers
    }

    fn covered(&mut self, block: usize, at: Moment) {
        self.board.cover(block, at);
    }

    fn wants_steps(&self) -> bool {
        self.steps != Steps::Ignore || self.recorder.is_some()
    }

    fn wants_marks(&self) -> bool {
        self.recorder.is_some()
    }

    fn wants_waiters(&self) -> bool {
        !self.board.order().is_trial
    }

    fn marked(&mut self, time: Time, mark: &Mark) {
        self.recorder.iter().for_each(|recorder| recorder.mark(time, mark));
    }

    fn fault_began(&mut self, fault: &Fault) {
        self.recorder.iter().for_each(|recorder| recorder.injected(fault));
    }

    fn fault_ended(&mut self, id: u64, time: Time) {
        self.recorder.iter().for_each(|recorder| recorder.lifted(id, time));
    }

    fn stepped(&mut self, step: &Step) {
        self.recorder.iter_mut().for_each(|recorder| recorder.step(step));
        match self.steps {
            Steps::Log => check::log(self.board, step),
            Steps::Compare if check::differs(self.board, step.number, Some(step)) => leave(0),
            Steps::Break(number) if step.number + 1 == number => trap(),
            _ => {}
        }
    }
}

/// Stops in the debugger, which can then continue.
fn trap() {
    // SAFETY: the call touches no memory.
    unsafe { libc::raise(libc::SIGTRAP) };
}

/// Tells the result in a process that has no launcher to, and ends it.
pub(crate) fn report_and_leave(board: &Shared) -> ! {
    let (seed, digest) = (board.order().seed, board.digest.load(Relaxed));
    if board.verdict() == Verdict::Passed {
        eprintln!("\nsim: seed {seed} passed (digest {digest:016x})");
        leave(0)
    }
    eprintln!("\nsim: seed {seed} failed (digest {digest:016x}): {}", board.reason());
    leave(End::PANIC_CODE)
}

/// Ends a child, after writing out what `exit` would have.
pub(crate) fn leave(status: i32) -> ! {
    let _ = io::stdout().flush();
    // SAFETY: null stands for every stream.
    unsafe { libc::fflush(ptr::null_mut()) };
    sim_image::write_coverage();
    super::leave(status)
}
