//! How fast a host's clocks run.

use super::time::Time;

const BILLION: i128 = 1_000_000_000;

/// Converts between the run's time and the reading of one host's monotonic clock. Both begin at 0.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    /// When the drift was last changed, and the reading then.
    since: (Time, Time),
    /// Nanoseconds gained each second.
    drift: i64,
}

impl Pace {
    /// The pace that gains `drift` nanoseconds a second from `now` on. It must not stop.
    pub(crate) fn changed(self, now: Time, drift: i64) -> Pace {
        Pace { since: (now, self.reading_at(now)), drift }
    }

    /// What the clock shows at `moment`.
    #[inline(always)]
    pub fn reading_at(self, moment: Time) -> Time {
        if self.is_true() { moment } else { scale(moment, self.since, (self.rate(), BILLION), 0) }
    }

    /// The first moment at which the clock shows `reading`.
    #[inline]
    pub fn moment_of(self, reading: Time) -> Time {
        if self.is_true() {
            return reading;
        }
        scale(reading, (self.since.1, self.since.0), (BILLION, self.rate()), self.rate() - 1)
    }

    #[inline(always)]
    fn is_true(self) -> bool {
        self.drift == 0 && self.since.0 == self.since.1
    }

    fn rate(self) -> i128 {
        BILLION + i128::from(self.drift)
    }
}

/// The end of time stays where it is.
fn scale(time: Time, (from, to): (Time, Time), (times, over): (i128, i128), round: i128) -> Time {
    let nanos = |time: Time| i128::from(time.as_nanos());
    let scaled = nanos(to) + ((nanos(time) - nanos(from)) * times + round).div_euclid(over);
    if time == Time::MAX { time } else { Time::from_nanos(scaled.clamp(0, u64::MAX.into()) as u64) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reading_is_first_shown_at_its_moment() {
        let mut pace = Pace::default();
        for (step, drift) in (1..).zip([-500_000_000, 1_000_000_000, 0, 50_001, -3]) {
            let now = Time::from_nanos(step * 1_234_567_891);
            let before = pace.reading_at(now);
            pace = pace.changed(now, drift);
            assert_eq!(pace.reading_at(now), before);
            for ahead in [1, 2, 999, 7_000_000_001] {
                let reading = before.plus_nanos(ahead);
                let moment = pace.moment_of(reading);
                assert!(pace.reading_at(moment) >= reading);
                assert!(pace.reading_at(Time::from_nanos(moment.as_nanos() - 1)) < reading);
            }
        }
    }
}
