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

/// `rdtsc`, in a form that [`leaves_counter`] does not take for the program's.
#[cfg(target_arch = "x86_64")]
#[inline]
pub(crate) fn counter() -> u64 {
    let (low, high): (u32, u32);
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { std::arch::asm!("rdtsc", "nop", out("eax") low, out("edx") high, options(nostack)) };
    u64::from(high) << 32 | u64::from(low)
}

/// Whether the program reads the processor's counter itself. That must then be trapped, so the
/// stopwatch leaves it alone, and makes a system call for each reading. Only the first
/// call searches the executable.
pub(crate) fn leaves_counter() -> bool {
    cfg_select! {
        target_arch = "x86_64" => {
            /// What LLVM makes of `_rdtsc()`: the instruction, and a shift of its high half.
            static READING: [u8; 6] = [0x0f, 0x31, 0x48, 0xc1, 0xe2, 0x20];
            static IS_FOUND: Single<OnceLock<bool>> = Single::new(OnceLock::new());
            let search = || {
                let code = crate::memory::code::around(leaves_counter as *const () as usize);
                // SAFETY: both ranges can be read.
                !unsafe { libc::memmem(code.start as _, code.len(), READING.as_ptr().cast(), READING.len()) }.is_null()
            };
            *outside(|| IS_FOUND.get_or_init(search))
        }
        _ => { false }
    }
}

#[inline]
fn ticks(leaves_counter: bool) -> u64 {
    if !leaves_counter {
        return cfg_select! {
            target_arch = "x86_64" => counter(),
            _ => read_clock(libc::CLOCK_MONOTONIC_RAW),
        };
    }
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for writes. The vDSO would use the counter.
    outside(|| unsafe {
        libc::syscall(libc::SYS_clock_gettime, libc::CLOCK_MONOTONIC_RAW, &raw mut time)
    });
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Nanoseconds per tick, with 32 binary places.
fn tick_length() -> u64 {
    /// Both clocks at one instant: the tightest of a few tries, in case one is interrupted.
    fn both() -> (u64, u64) {
        let try_once = |_| {
            let (before, nanos, after) =
                (ticks(false), read_clock(libc::CLOCK_MONOTONIC_RAW), ticks(false));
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
    leaves_counter: bool,
    tick_length: u64,
    overhead_nanos: u64,
    /// Each real thread has its own CPU clock, so no checkpoint outlives a stretch.
    changes_threads: bool,
    checkpoint_ticks: u64,
    checkpoint_cpu_nanos: u64,
    started_ticks: u64,
    glance_nanos: u64,
    discount_nanos: u64,
    pub(super) total_nanos: u64,
}

impl Stopwatch {
    pub(super) fn new(overhead_nanos: u64, changes_threads: bool) -> Stopwatch {
        let leaves_counter = leaves_counter();
        let least_between =
            || (0..64).map(|_| ticks(true).abs_diff(ticks(true))).min().unwrap_or(0);
        const MANY: u64 = 32;
        let for_many = |_| {
            let start = ticks(leaves_counter);
            (0..MANY).fold(start, |_, _| ticks(leaves_counter)).abs_diff(start)
        };
        let least_for_many = || (0..5).map(for_many).min().unwrap_or(0);
        let tick_length = if leaves_counter { 1 << 32 } else { tick_length() };
        Stopwatch {
            leaves_counter,
            tick_length,
            overhead_nanos: if leaves_counter { least_between() } else { overhead_nanos },
            changes_threads,
            checkpoint_ticks: 0,
            checkpoint_cpu_nanos: 0,
            started_ticks: 0,
            glance_nanos: ((least_for_many() * tick_length) >> 32) / MANY,
            discount_nanos: 0,
            total_nanos: 0,
        }
    }

    #[inline(always)]
    fn nanos_between(&self, earlier: u64, later: u64) -> u64 {
        ((u128::from(later.saturating_sub(earlier)) * u128::from(self.tick_length)) >> 32) as u64
    }

    #[inline]
    pub(super) fn start(&mut self) {
        self.started_ticks = ticks(self.leaves_counter);
        let age = self.nanos_between(self.checkpoint_ticks, self.started_ticks);
        if age > CHECKPOINT_NANOS || self.changes_threads {
            self.checkpoint();
            self.started_ticks = self.checkpoint_ticks;
        }
    }

    #[inline]
    pub(super) fn pause(&mut self) {
        let now = ticks(self.leaves_counter);
        let mut stretch = self.nanos_between(self.started_ticks, now);
        if stretch > SUSPICIOUS_NANOS {
            let passed = self.nanos_between(self.checkpoint_ticks, now);
            let lost = passed.saturating_sub(self.checkpoint());
            stretch = stretch.saturating_sub(lost);
        }
        let overhead = self.overhead_nanos + std::mem::take(&mut self.discount_nanos);
        self.total_nanos += stretch.saturating_sub(overhead);
    }

    /// The stretch in progress has had this much that is not the user's work.
    #[inline(always)]
    pub(super) fn discount(&mut self, nanos: u64) {
        self.discount_nanos += nanos;
    }

    /// What has been measured so far, roughly, while it runs. Looking is not charged.
    #[inline]
    pub(super) fn glance(&mut self) -> u64 {
        let stretch = self.nanos_between(self.started_ticks, ticks(self.leaves_counter));
        self.discount(self.glance_nanos);
        self.total_nanos + stretch.saturating_sub(self.discount_nanos)
    }

    /// Returns the CPU time used since the last checkpoint.
    #[cold]
    fn checkpoint(&mut self) -> u64 {
        let cpu = read_clock(libc::CLOCK_THREAD_CPUTIME_ID);
        self.checkpoint_ticks = ticks(self.leaves_counter);
        cpu.saturating_sub(std::mem::replace(&mut self.checkpoint_cpu_nanos, cpu))
    }

    /// All that was measured since the last call.
    #[inline(always)]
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
