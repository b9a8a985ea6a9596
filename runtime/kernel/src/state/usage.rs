//! How busy a host has been, in bounded memory.

use crate::Time;

/// When the run outgrows this many intervals, they merge in pairs.
const MAX_INTERVALS: usize = 32;
/// An interval is at least 2^20 ns, about a millisecond.
const MIN_SHIFT: u32 = 20;

#[derive(Clone, Default)]
pub(crate) struct Usage {
    /// Busy nanoseconds in each interval, summed over the cores.
    intervals: Vec<u64>,
    merges: u32,
    /// What has yet to be added to the interval that was used last, and a time within that one.
    pending_nanos: u64,
    pending_since: u64,
    pub(crate) queued_nanos: u64,
    pub(crate) longest_queued_nanos: u64,
}

impl Usage {
    #[inline(always)]
    fn shift(&self) -> u32 {
        MIN_SHIFT + self.merges
    }

    pub(crate) fn interval_nanos(&self) -> u64 {
        1 << self.shift()
    }

    pub(crate) fn intervals(&self) -> &[u64] {
        &self.intervals
    }

    pub(crate) fn busy_nanos(&self) -> u64 {
        self.intervals.iter().fold(0, |sum, nanos| sum.saturating_add(*nanos))
    }

    #[inline]
    pub(crate) fn add_queued(&mut self, nanos: u64) {
        self.queued_nanos = self.queued_nanos.saturating_add(nanos);
        self.longest_queued_nanos = self.longest_queued_nanos.max(nanos);
    }

    #[inline]
    pub(crate) fn add_busy(&mut self, from: Time, until: Time) {
        let (from, until) = (from.as_nanos(), until.as_nanos());
        if ((from ^ self.pending_since) | (until ^ self.pending_since)) >> self.shift() == 0 {
            self.pending_nanos = self.pending_nanos.saturating_add(until.saturating_sub(from));
        } else if from < until {
            self.flush();
            self.spread(from, until);
            self.pending_since = until;
        }
    }

    /// Must come before the intervals are read.
    pub(crate) fn flush(&mut self) {
        let nanos = std::mem::take(&mut self.pending_nanos);
        if nanos > 0 {
            self.extend_to(Time::from_nanos(self.pending_since));
            let index = (self.pending_since >> self.shift()) as usize;
            self.intervals[index] = self.intervals[index].saturating_add(nanos);
        }
    }

    fn spread(&mut self, mut from: u64, until_nanos: u64) {
        if (until_nanos >> self.shift()) as usize >= self.intervals.len() {
            self.extend_to(Time::from_nanos(until_nanos));
        }
        while from < until_nanos {
            let end = (from | (self.interval_nanos() - 1)).saturating_add(1).min(until_nanos);
            let index = (from >> self.shift()) as usize;
            self.intervals[index] = self.intervals[index].saturating_add(end - from);
            from = end;
        }
    }

    /// Makes the intervals reach `time`. Hosts extended to one time have the same intervals.
    pub(crate) fn extend_to(&mut self, time: Time) {
        while (time.as_nanos() >> self.shift()) as usize >= MAX_INTERVALS {
            let merge = |pair: &[u64]| pair.iter().fold(0, |sum: u64, n| sum.saturating_add(*n));
            self.intervals = self.intervals.chunks(2).map(merge).collect();
            self.merges += 1;
        }
        let needed = (time.as_nanos() >> self.shift()) as usize + 1;
        self.intervals.resize(needed.max(self.intervals.len()), 0);
    }
}
