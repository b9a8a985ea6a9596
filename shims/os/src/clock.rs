//! The clocks that a host shows its programs.
//!
//! Both run at the pace of the host's crystal, which may drift. The wall clock can also be off and
//! jump. They run on while the host is down.

use std::cell::Cell;
use std::time::Duration;

use libc::{clockid_t, timespec, timeval};
use sim_kernel::{HostId, Time, ambient, clock, host};

use crate::errno::{Errno, Result};
use crate::{clock_changed, with_clock};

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
        let passed = clock::pace().reading_at(time).since_start();
        match self {
            Self::Monotonic => uptime_at_start() + passed,
            Self::Wall => duration(wall_at_start() + nanos(passed)),
        }
    }

    /// The first moment at which this clock shows `reading`, if nobody changes it meanwhile.
    pub fn when(self, reading: Duration) -> Time {
        let passed = match self {
            Self::Monotonic => reading.saturating_sub(uptime_at_start()),
            Self::Wall => duration(nanos(reading) - wall_at_start()),
        };
        clock::pace().moment_of(Time::ZERO + passed)
    }
}

/// Where the current host's wall clock would have stood, had it never jumped since the run began.
fn wall_at_start() -> i128 {
    with_clock(host::current(), |date, clock| date.0.get() + clock.0.get())
}

/// The current host's wall clock, since the Unix epoch.
pub fn wall() -> Duration {
    Clock::Wall.at(clock::now())
}

/// Makes `date`, since the Unix epoch, the true time. Each host keeps its error.
pub fn set_date(date: Duration) {
    let at_start = nanos(date) - nanos(clock::now().since_start());
    with_clock(host::current(), |date, _| date.0.set(at_start));
    (0..host::count()).map(HostId::from_index).for_each(clock_changed);
}

/// Moves the wall clock of `host` by `step_nanos`.
pub fn step(host: HostId, step_nanos: i128) {
    with_clock(host, |_, clock| clock.0.update(|jumps| jumps + step_nanos));
    clock_changed(host);
}

/// From now on the clocks of `host` gain `drift` nanoseconds a second. They must not stop.
pub fn set_drift(host: HostId, drift: i64) {
    clock::set_drift(host, drift);
    clock_changed(host);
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

/// When a wait gives up. It follows its clock, should that jump or change its pace meanwhile.
#[derive(Clone, Copy, Debug)]
pub struct Deadline(Option<(Clock, Duration)>);

impl Deadline {
    /// When `clock` shows `reading`.
    pub fn at(clock: Clock, reading: Duration) -> Self {
        Self(Some((clock, reading)))
    }

    /// As things stand. The end of time is never.
    pub(crate) fn moment(self) -> Option<Time> {
        self.0.map(|(clock, reading)| clock.when(reading)).filter(|&moment| moment != Time::MAX)
    }
}

impl From<Option<Time>> for Deadline {
    fn from(moment: Option<Time>) -> Self {
        Self(moment.map(|moment| (Clock::Monotonic, Clock::Monotonic.at(moment))))
    }
}

/// When the clock `id` shows `reading`. No reading is never.
pub fn deadline(id: clockid_t, reading: Option<timespec>) -> Result<Deadline> {
    let clock = Clock::of(id).ok_or(Errno::INVAL)?;
    Ok(match reading {
        None => Deadline(None),
        Some(reading) if reading.tv_sec < 0 => Deadline::at(clock, Duration::ZERO),
        Some(reading) => Deadline::at(clock, from_timespec(reading)?),
    })
}

/// What is left until `deadline`, by the current host's clock.
pub(crate) fn time_left(deadline: Time) -> Duration {
    let pace = clock::pace();
    pace.reading_at(deadline) - pace.reading_at(clock::now())
}

/// The sum of the jumps of one host's wall clock, in nanoseconds.
#[derive(Default)]
pub(crate) struct HostClock(Cell<i128>);

/// The true time at the start of the run, in nanoseconds since the Unix epoch.
pub(crate) struct Date(Cell<i128>);

impl Default for Date {
    fn default() -> Self {
        Self(Cell::new(nanos(ambient::origin().map_or(DEFAULT_DATE, |origin| origin.date))))
    }
}

/// The monotonic clock when the run began.
pub fn uptime_at_start() -> Duration {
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
