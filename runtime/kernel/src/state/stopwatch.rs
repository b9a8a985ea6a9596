//! Measures the CPU time of the user's code.
//!
//! The thread's CPU clock is the truth, but takes a system call to read. So stretches are
//! timed with the processor's counter, and the CPU clock is consulted after a long one, to take
//! off the time for which the OS ran something else.

use std::sync::OnceLock;
use std::time::Duration;

use sim_image::Single;

use crate::outside;

/// A stretch longer than this may have been preempted.
const SUSPICIOUS_NANOS: u64 = 20_000;
/// The two clocks are compared at least this often, so that time lost outside a stretch is
/// not taken off it.
const CHECKPOINT_NANOS: u64 = 200_000;

/// One of the real machine's clocks, in nanoseconds.
pub(crate) fn read_clock(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for writes.
    outside(|| unsafe { libc::clock_gettime(clock, &mut time) });
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

#[inline]
fn ticks() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    return read_clock(libc::CLOCK_MONOTONIC_RAW);
}

/// Nanoseconds per tick, with 32 binary places.
fn tick_length() -> u64 {
    /// Both clocks at one instant: the tightest of a few tries, in case one is interrupted.
    fn both() -> (u64, u64) {
        let try_once = |_| {
            let (before, nanos, after) = (ticks(), read_clock(libc::CLOCK_MONOTONIC_RAW), ticks());
            (after.wrapping_sub(before), before.midpoint(after), nanos)
        };
        let (_, ticks, nanos) = (0..5).map(try_once).min().expect("there are five");
        (ticks, nanos)
    }
    static LENGTH: Single<OnceLock<u64>> = Single::new(OnceLock::new());
    *outside(|| {
        LENGTH.get_or_init(|| {
            let first = both();
            while read_clock(libc::CLOCK_MONOTONIC_RAW) < first.1 + 50_000 {}
            let last = both();
            ((u128::from(last.1 - first.1) << 32) / u128::from(last.0 - first.0)) as u64
        })
    })
}

pub(super) struct Stopwatch {
    tick_length: u64,
    overhead_nanos: u64,
    /// Each real thread has its own CPU clock, so no checkpoint outlives a stretch.
    changes_threads: bool,
    checkpoint_ticks: u64,
    checkpoint_cpu_nanos: u64,
    started_ticks: u64,
    total_nanos: u64,
}

impl Stopwatch {
    pub(super) fn new(overhead_nanos: u64, changes_threads: bool) -> Stopwatch {
        Stopwatch {
            tick_length: tick_length(),
            overhead_nanos,
            changes_threads,
            checkpoint_ticks: 0,
            checkpoint_cpu_nanos: 0,
            started_ticks: 0,
            total_nanos: 0,
        }
    }

    #[inline]
    fn nanos_between(&self, earlier: u64, later: u64) -> u64 {
        ((u128::from(later.saturating_sub(earlier)) * u128::from(self.tick_length)) >> 32) as u64
    }

    #[inline]
    pub(super) fn start(&mut self) {
        self.started_ticks = ticks();
        let age = self.nanos_between(self.checkpoint_ticks, self.started_ticks);
        if age > CHECKPOINT_NANOS || self.changes_threads {
            self.checkpoint();
            self.started_ticks = self.checkpoint_ticks;
        }
    }

    #[inline]
    pub(super) fn pause(&mut self) {
        let now = ticks();
        let mut stretch = self.nanos_between(self.started_ticks, now);
        if stretch > SUSPICIOUS_NANOS {
            let passed = self.nanos_between(self.checkpoint_ticks, now);
            let lost = passed.saturating_sub(self.checkpoint());
            stretch = stretch.saturating_sub(lost);
        }
        self.total_nanos += stretch.saturating_sub(self.overhead_nanos);
    }

    /// Returns the CPU time used since the last checkpoint.
    #[cold]
    fn checkpoint(&mut self) -> u64 {
        let cpu = read_clock(libc::CLOCK_THREAD_CPUTIME_ID);
        self.checkpoint_ticks = ticks();
        cpu.saturating_sub(std::mem::replace(&mut self.checkpoint_cpu_nanos, cpu))
    }

    /// All that was measured since the last call.
    #[inline]
    pub(super) fn take_nanos(&mut self) -> u64 {
        std::mem::take(&mut self.total_nanos)
    }
}

/// The CPU time of the calling real thread. Works outside a simulation.
pub fn thread_time() -> Duration {
    Duration::from_nanos(read_clock(libc::CLOCK_THREAD_CPUTIME_ID))
}

/// What the stopwatch reads on this machine when nothing runs. Works outside a simulation.
pub fn measure_timer_overhead() -> Duration {
    const BATCH: u64 = 100;
    let mut stopwatch = Stopwatch::new(0, false);
    let mut batch = |_| {
        for _ in 0..BATCH {
            std::hint::black_box(&mut stopwatch).start();
            std::hint::black_box(&mut stopwatch).pause();
        }
        stopwatch.take_nanos() / BATCH
    };
    let mut readings: Vec<u64> = (0..1001).map(&mut batch).collect();
    Duration::from_nanos(*readings.select_nth_unstable(500).1)
}
