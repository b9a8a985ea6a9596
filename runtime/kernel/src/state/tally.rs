//! Rounding counted work, so that a little more of it, such as a log line, rarely changes a run.

use crate::Time;

/// A step with less work than this is charged none. Unoptimised code does some twenty times as much
/// for the same line.
const GRAIN_NANOS: u64 = 50_000;
const UNOPTIMISED_GRAIN_NANOS: u64 = 1_000_000;
/// The rounding grows with the work, up to this.
const COARSEST_NANOS: u64 = 1_000_000;

/// How many grains a host or a task may fall behind through short steps, before those are rounded up.
const CREDIT_GRAINS: u64 = 50;

/// When a host or a task would be done with its work, if none were free.
#[derive(Clone, Copy, Default)]
pub(crate) struct Backlog {
    until_nanos: u64,
}

/// Turns counts into time.
#[derive(Clone, Copy)]
pub(crate) struct Scale {
    nanos_per_thousand: u64,
    grain_nanos: u64,
}

/// The work of a thread's present step.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    instructions: u64,
    charged_nanos: u64,
}

impl Scale {
    pub(crate) fn new(nanos_per_thousand: u64, is_optimised: bool) -> Scale {
        let grain_nanos = if is_optimised { GRAIN_NANOS } else { UNOPTIMISED_GRAIN_NANOS };
        Scale { nanos_per_thousand, grain_nanos }
    }

    #[inline(always)]
    fn exact_nanos(self, instructions: u64) -> u64 {
        instructions.saturating_mul(self.nanos_per_thousand) / 1000
    }

    #[inline(always)]
    pub(crate) fn grain_nanos(self) -> u64 {
        self.grain_nanos
    }

    #[inline]
    fn nanos(self, instructions: u64) -> u64 {
        let exact = self.exact_nanos(instructions);
        if exact < self.grain_nanos {
            return 0;
        }
        let doublings = (exact / self.grain_nanos).ilog2().saturating_sub(2);
        let step = (self.grain_nanos << doublings).min(COARSEST_NANOS);
        exact / step * step + step / 2
    }
}

impl Tally {
    /// Returns how much more the step is to be charged.
    #[inline]
    pub(crate) fn add(&mut self, instructions: u64, scale: Scale) -> u64 {
        self.instructions = self.instructions.saturating_add(instructions);
        let more = scale.nanos(self.instructions).saturating_sub(self.charged_nanos);
        self.charged_nanos += more;
        more
    }

    /// The work of a step that was too short to be charged.
    #[inline(always)]
    pub(crate) fn free_nanos(self, scale: Scale) -> u64 {
        if self.charged_nanos == 0 { scale.exact_nanos(self.instructions) } else { 0 }
    }
}

impl Backlog {
    /// Adds the `share` of one core in a step from `start` to `end`. Returns whether that makes for
    /// an overload, which the rounding must not hide.
    #[inline]
    pub(crate) fn add(&mut self, [start, end]: [Time; 2], share: u64, grain_nanos: u64) -> bool {
        // A long step has been charged, and others may have run meanwhile.
        self.until_nanos =
            self.until_nanos.max(start.as_nanos()).saturating_add(share.min(grain_nanos));
        self.until_nanos.saturating_sub(end.as_nanos()) > CREDIT_GRAINS * grain_nanos
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_work_is_free_and_long_work_is_nearly_exact() {
        let scale = Scale::new(1000, true);
        let micros =
            [49, 50, 99, 399, 400, 5_010, 1_000_100].map(|it| scale.nanos(it * 1000) / 1000);
        assert_eq!(micros, [0, 75, 75, 375, 450, 5_200, 1_000_500]);
        assert_eq!(Scale::new(1000, false).nanos(999_999), 0);
    }

    #[test]
    fn a_long_step_beside_short_ones_leaves_no_backlog() {
        let (mut backlog, at) = (Backlog::default(), |nanos| Time::ZERO.plus_nanos(nanos));
        assert!(!backlog.add([at(9_990), at(9_991)], 5, 10));
        assert!(!backlog.add([at(0), at(10_000)], 10_000, 10));
        assert_eq!((0..200).position(|_| backlog.add([at(10_000); 2], 5, 10)), Some(99));
    }

    #[test]
    fn pieces_are_charged_as_their_sum_is() {
        let (scale, mut tally) = (Scale::new(110, true), Tally::default());
        let charged: u64 = (0..1000).map(|_| tally.add(123_456, scale)).sum();
        assert_eq!(charged, scale.nanos(123_456_000));
    }
}
