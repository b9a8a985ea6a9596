//! The clocks that a host shows its programs.
//!
//! The monotonic clock is the same on every host, so that an `Instant` means the same wherever it
//! is sent. The wall clock is a host's own: it can be off, drift and jump, and it runs on while
//! the host is down.

use std::cell::Cell;
use std::time::Duration;

use libc::{clockid_t, timespec, timeval};
use sim_kernel::{HostId, Time, ambient, clock, host};

use crate::errno::{Errno, Result};
use crate::with_clock;

/// The monotonic clock when a run begins. Programs subtract from it, so it is far from zero.
const UPTIME_AT_START: Duration = Duration::from_secs(100_000_000);

/// 2027-01-01 00:00:00 UTC, since the Unix epoch.
const DEFAULT_DATE: Duration = Duration::from_secs(1_798_761_600);

const BILLION: i128 = 1_000_000_000;

/// A clock that a program can read or wait on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// `CLOCK_MONOTONIC` and its kin.
    Monotonic,
    /// `CLOCK_REALTIME` and its kin.
    Wall,
}

impl Clock {
    /// The clock that `id` names, unless it counts CPU time or is unknown.
    pub fn of(id: clockid_t) -> Option<Self> {
        match id {
            libc::CLOCK_MONOTONIC
            | libc::CLOCK_MONOTONIC_RAW
            | libc::CLOCK_MONOTONIC_COARSE
            | libc::CLOCK_BOOTTIME
            | libc::CLOCK_BOOTTIME_ALARM => Some(Self::Monotonic),
            libc::CLOCK_REALTIME
            | libc::CLOCK_REALTIME_COARSE
            | libc::CLOCK_REALTIME_ALARM
            | libc::CLOCK_TAI => Some(Self::Wall),
            _ => None,
        }
    }

    /// What this clock shows on the current host at the moment `time`.
    pub fn at(self, time: Time) -> Duration {
        match self {
            Self::Monotonic => uptime_at_start() + time.since_start(),
            Self::Wall => with_clock(host::current(), |date, clock| {
                duration(date.0.get() + nanos(time.since_start()) + clock.0.get().at(time))
            }),
        }
    }

    /// The first moment at which this clock shows `reading`, if nobody changes it meanwhile.
    pub fn when(self, reading: Duration) -> Time {
        match self {
            Self::Monotonic => Time::ZERO + reading.saturating_sub(uptime_at_start()),
            Self::Wall => {
                let now = clock::now();
                let left = nanos(reading.saturating_sub(self.at(now)));
                let drift = with_clock(host::current(), |_, clock| clock.0.get().drift);
                let rate = BILLION + i128::from(drift);
                now + duration((left * BILLION + rate - 1) / rate)
            }
        }
    }
}

/// The current host's wall clock, since the Unix epoch.
pub fn wall() -> Duration {
    Clock::Wall.at(clock::now())
}

/// Makes `date`, since the Unix epoch, the true time. Each host keeps its error.
pub fn set_date(date: Duration) {
    let at_start = nanos(date) - nanos(clock::now().since_start());
    with_clock(host::current(), |date, _| date.0.set(at_start));
}

/// Moves the wall clock of `host` by `step_nanos`.
pub fn step(host: HostId, step_nanos: i128) {
    let step = |old: ClockError| ClockError { offset_nanos: old.offset_nanos + step_nanos, ..old };
    with_clock(host, |_, clock| clock.0.update(step));
}

/// From now on the wall clock of `host` gains `drift` nanoseconds a second, and never stops.
pub fn set_drift(host: HostId, drift: i64) {
    let now = clock::now();
    let change = |old: ClockError| ClockError { offset_nanos: old.at(now), since: now, drift };
    with_clock(host, |_, clock| clock.0.update(change));
}

/// The length that a `timespec` gives.
pub fn from_timespec(length: timespec) -> Result<Duration> {
    match (u64::try_from(length.tv_sec), u32::try_from(length.tv_nsec)) {
        (Ok(seconds), Ok(nanos @ 0..1_000_000_000)) => Ok(Duration::new(seconds, nanos)),
        _ => Err(Errno::INVAL),
    }
}

/// `duration` as C has it.
pub fn to_timespec(duration: Duration) -> timespec {
    timespec { tv_sec: duration.as_secs() as i64, tv_nsec: duration.subsec_nanos().into() }
}

/// `duration` in whole microseconds.
pub fn to_timeval(duration: Duration) -> timeval {
    timeval { tv_sec: duration.as_secs() as i64, tv_usec: duration.subsec_micros().into() }
}

/// The same time in the finer unit.
pub fn finer(time: timeval) -> timespec {
    timespec { tv_sec: time.tv_sec, tv_nsec: time.tv_usec.saturating_mul(1000) }
}

/// The moment at which the clock `id` shows `reading`. No reading, or the end of time, is never.
pub fn deadline(id: clockid_t, reading: Option<timespec>) -> Result<Option<Time>> {
    let clock = Clock::of(id).ok_or(Errno::INVAL)?;
    Ok(match reading {
        None => None,
        Some(reading) if reading.tv_sec < 0 => Some(Time::ZERO),
        Some(reading) => Some(clock.when(from_timespec(reading)?)).filter(|&at| at != Time::MAX),
    })
}

pub(crate) fn time_left(deadline: Time) -> Duration {
    deadline.since_start().saturating_sub(clock::now().since_start())
}

/// One host's wall clock.
#[derive(Default)]
pub(crate) struct HostClock(Cell<ClockError>);

/// How far one host's wall clock is from the true time.
#[derive(Clone, Copy, Default)]
struct ClockError {
    offset_nanos: i128,
    since: Time,
    /// Nanoseconds gained each second.
    drift: i64,
}

impl ClockError {
    fn at(self, time: Time) -> i128 {
        let passed = nanos(time.since_start()) - nanos(self.since.since_start());
        self.offset_nanos + passed * i128::from(self.drift) / BILLION
    }
}

/// The true time at the start of the run, in nanoseconds since the Unix epoch.
pub(crate) struct Date(Cell<i128>);

impl Default for Date {
    fn default() -> Self {
        Self(Cell::new(nanos(ambient::origin().map_or(DEFAULT_DATE, |origin| origin.date))))
    }
}

fn uptime_at_start() -> Duration {
    ambient::origin().map_or(UPTIME_AT_START, |origin| origin.uptime)
}

fn nanos(duration: Duration) -> i128 {
    duration.as_nanos() as i128
}

/// Stops at the epoch, which Linux's clock never goes behind, and at the end of `time_t`.
fn duration(nanos: i128) -> Duration {
    let nanos = nanos.clamp(0, i128::from(i64::MAX) * BILLION);
    Duration::new((nanos / BILLION) as u64, (nanos % BILLION) as u32)
}
