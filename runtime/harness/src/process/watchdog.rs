//! Stops a run that stands still.
//!
//! A loop that never yields, and has no atomic to be preempted at, would hold the simulation for
//! ever, and virtual time limits nothing while it does not pass. A real timer therefore interrupts
//! the child now and then. Ticks are counted rather than time read, so that a suspended process
//! is not blamed for the pause. Nor is one that waits for a processor on a busy machine.

use std::fs::File;
use std::io::{self, Read};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use std::{fmt, mem, ptr};

use super::checked;
use crate::board::Shared;

/// Debuggers pass this one on without stopping.
pub(super) const SIGNAL: libc::c_int = libc::SIGALRM;

/// How the failure of a run that stood still begins.
pub(crate) const REASON: &str = "the watchdog stopped the run";

/// How many ticks the watchdog's length is divided into.
const TICKS: u32 = 8;

/// Only such ticks go on while the process waits for a processor.
static IS_BY_WALL_CLOCK: AtomicBool = AtomicBool::new(false);

fn tick_of(length: Duration) -> Duration {
    (length / TICKS).max(Duration::from_millis(1))
}

/// Ticks by `clock` until the result is dropped.
pub(super) fn start(length: Duration, clock: libc::clockid_t) -> io::Result<Option<impl Sized>> {
    if length == Duration::MAX {
        return Ok(None);
    }
    IS_BY_WALL_CLOCK.store(clock == libc::CLOCK_MONOTONIC, Relaxed);
    let tick = tick_of(length);
    let tick = libc::timespec { tv_sec: tick.as_secs() as _, tv_nsec: tick.subsec_nanos().into() };
    let period = libc::itimerspec { it_interval: tick, it_value: tick };
    // SAFETY: all zeroes is a valid `sigevent`, each pointer is to a live local, and only the
    // guard knows the timer.
    unsafe {
        let (mut event, mut timer): (libc::sigevent, _) = (mem::zeroed(), ptr::null_mut());
        event.sigev_notify = libc::SIGEV_SIGNAL;
        event.sigev_signo = SIGNAL;
        checked(libc::timer_create(clock, &mut event, &mut timer))?;
        checked(libc::timer_settime(timer, 0, &period, ptr::null_mut()))?;
        Ok(Some(scopeguard::guard(timer, |timer| _ = libc::timer_delete(timer))))
    }
}

/// A number that should keep changing.
struct Gauge {
    last: AtomicU64,
    still_ticks: AtomicU64,
}

impl Gauge {
    const fn new() -> Self {
        Self { last: AtomicU64::new(u64::MAX), still_ticks: AtomicU64::new(0) }
    }

    /// Takes a reading, and says for how many ticks it has been the same.
    fn read(&self, value: u64) -> u64 {
        let is_still = self.last.swap(value, Relaxed) == value;
        let ticks = if is_still { self.still_ticks.load(Relaxed) + 1 } else { 0 };
        self.still_ticks.store(ticks, Relaxed);
        ticks
    }
}

/// Runs in the signal handler, and allocates nothing unless it has to `stop` the run.
pub(super) fn tick(board: &Shared, stop: &dyn Fn(fmt::Arguments)) {
    static STEPS: Gauge = Gauge::new();
    static TIME: Gauge = Gauge::new();
    let Some(progress) = sim_kernel::progress().filter(|it| it.is_watched) else { return };
    if IS_BY_WALL_CLOCK.load(Relaxed) && is_excused(tick_of(board.order().watchdog)) {
        return;
    }
    let (step_ticks, time_ticks) = (STEPS.read(progress.steps), TIME.read(progress.now.as_nanos()));
    // Events take no steps, and one poll may carry the clock along.
    let still_ticks = if progress.in_step { step_ticks.max(time_ticks) } else { time_ticks };
    if still_ticks < TICKS.into() || is_debugged() {
        return;
    }
    let can_name_task = progress.in_step && !progress.in_kernel;
    if !can_name_task && look_again_soon() {
        return;
    }
    let (what, cause) = if step_ticks >= (TICKS / 2).into() {
        ("code ran without yielding", "a loop that never awaits")
    } else {
        ("virtual time stood still", "tasks that keep yielding and never sleep")
    };
    let length = humantime::format_duration(board.order().watchdog);
    let reason = format_args!(
        "{REASON}: {what} for {length} of real time. Look for {cause}, or \
         allow more with SIM_WATCHDOG."
    );
    stop(reason);
}

/// Whether the process has spent a `tick` waiting for a processor, for which none was let off yet.
fn is_excused(tick: Duration) -> bool {
    static LET_OFF: AtomicU64 = AtomicU64::new(0);
    let mut statistics = [0; 64];
    let mut fields = read("/proc/self/schedstat", &mut statistics).split(|&byte| byte == b' ');
    let waited = fields.nth(1).and_then(|nanos| str::from_utf8(nanos).ok()?.parse().ok());
    let is_excused = waited > Some(tick.as_nanos() * u128::from(LET_OFF.load(Relaxed) + 1));
    LET_OFF.fetch_add(is_excused.into(), Relaxed);
    is_excused
}

/// Asks for an early tick, unless that has been tried often enough.
fn look_again_soon() -> bool {
    const ATTEMPTS: u64 = 1_000;
    static MADE: AtomicU64 = AtomicU64::new(0);
    let after = |tv_usec| libc::timeval { tv_sec: 0, tv_usec };
    let once = libc::itimerval { it_interval: after(0), it_value: after(100) };
    // SAFETY: the pointer is to a live local.
    MADE.fetch_add(1, Relaxed) < ATTEMPTS
        && unsafe { libc::setitimer(libc::ITIMER_REAL, &once, ptr::null_mut()) } == 0
}

/// Allocates nothing.
pub(crate) fn is_debugged() -> bool {
    const FIELD: &[u8] = b"TracerPid:\t";
    let mut status = [0; 512];
    let mut lines = read("/proc/self/status", &mut status).split(|&byte| byte == b'\n');
    lines.find_map(|line| line.strip_prefix(FIELD)).is_some_and(|tracer| tracer != b"0")
}

/// As much of a file as fits, or nothing.
fn read<'a>(path: &str, buffer: &'a mut [u8]) -> &'a [u8] {
    let length = File::open(path).and_then(|mut file| file.read(buffer)).unwrap_or(0);
    &buffer[..length]
}
