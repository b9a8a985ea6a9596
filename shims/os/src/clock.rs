//! The clocks that a host shows its programs.
//!
//! The monotonic clock is the same on every host, so that an `Instant` means the same wherever it
//! is sent. The wall clock is a host's own: it can be off, drift and jump, and it runs on while
//! the host is down.

use std::collections::BTreeMap;
use std::time::Duration;

use sim_kernel::{HostId, Subsystem, Time, ambient, clock, host, with};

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
    pub fn of(id: libc::clockid_t) -> Option<Self> {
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
            Self::Wall => with(|clocks: &mut WallClocks| clocks.reading(host::current(), time)),
        }
    }

    /// The first moment at which this clock shows `reading`, if nobody changes it meanwhile.
    pub fn when(self, reading: Duration) -> Time {
        match self {
            Self::Monotonic => Time::ZERO + reading.saturating_sub(uptime_at_start()),
            Self::Wall => {
                let now = clock::now();
                let left = nanos(reading.saturating_sub(self.at(now)));
                let drift = with(|clocks: &mut WallClocks| clocks.error(host::current()).drift);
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
    with(|clocks: &mut WallClocks| clocks.date_at_start = at_start);
}

/// Moves the wall clock of `host` by `step_nanos`.
pub fn step(host: HostId, step_nanos: i128) {
    with(|clocks: &mut WallClocks| clocks.error_mut(host).offset_nanos += step_nanos);
}

/// From now on the wall clock of `host` gains `nanos_per_second`, which is above minus a second.
pub fn set_drift(host: HostId, nanos_per_second: i64) {
    let now = clock::now();
    with(|clocks: &mut WallClocks| {
        let error = clocks.error_mut(host);
        *error = ClockError { offset_nanos: error.at(now), since: now, drift: nanos_per_second };
    });
}

/// How far one host's wall clock is from the true time.
#[derive(Clone, Copy)]
struct ClockError {
    offset_nanos: i128,
    since: Time,
    /// Nanoseconds gained each second.
    drift: i64,
}

impl ClockError {
    const NONE: Self = Self { offset_nanos: 0, since: Time::ZERO, drift: 0 };

    fn at(self, time: Time) -> i128 {
        let passed = nanos(time.since_start()) - nanos(self.since.since_start());
        self.offset_nanos + passed * i128::from(self.drift) / BILLION
    }
}

struct WallClocks {
    date_at_start: i128,
    errors: BTreeMap<HostId, ClockError>,
}

impl WallClocks {
    fn error(&self, host: HostId) -> ClockError {
        self.errors.get(&host).copied().unwrap_or(ClockError::NONE)
    }

    fn error_mut(&mut self, host: HostId) -> &mut ClockError {
        self.errors.entry(host).or_insert(ClockError::NONE)
    }

    fn reading(&self, host: HostId, time: Time) -> Duration {
        duration(self.date_at_start + nanos(time.since_start()) + self.error(host).at(time))
    }
}

impl Default for WallClocks {
    fn default() -> Self {
        let date = ambient::origin().map_or(DEFAULT_DATE, |origin| origin.date);
        Self { date_at_start: nanos(date), errors: BTreeMap::new() }
    }
}

impl Subsystem for WallClocks {}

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
