//! The receive window, which grows with the pace of the reader.

use sim_kernel::Time;

use crate::net::delay::Delay;
use crate::net::options::{self, Options};

/// The default and the largest size in `net.ipv4.tcp_rmem`.
const INITIAL: u64 = 128 << 10;
const LARGEST: u64 = 6 << 20;
/// What a sender's first flight holds.
const FIRST_FLIGHT: u64 = 14_480;
/// The round trip of loopback.
const SHORTEST_ROUND: Delay = Delay(20_000);

pub struct Window {
    size: u64,
    /// `SO_RCVBUF` ends the tuning.
    is_fixed: bool,
    round_ends: Time,
    read_in_round: u64,
    /// The most that was read in one of the earlier round trips.
    record: u64,
}

impl Default for Window {
    fn default() -> Self {
        Self {
            size: INITIAL,
            is_fixed: false,
            round_ends: Time::ZERO,
            read_in_round: 0,
            record: FIRST_FLIGHT,
        }
    }
}

impl Window {
    #[inline(always)]
    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn configure(&mut self, options: &Options) {
        if let Some(size) = options.chosen(options::RECEIVE_BUFFER) {
            (self.size, self.is_fixed) = (u64::from(size / 2), true);
        }
    }

    /// Makes room for twice what is read in a round trip. While that is rising it allows up to
    /// three times as much, to stay ahead of the sender's slow start.
    pub fn tune(&mut self, read: u64, now: Time, round_trip: Delay) {
        if now >= self.round_ends {
            self.record = self.record.max(std::mem::take(&mut self.read_in_round));
            self.round_ends = now + round_trip.max(SHORTEST_ROUND);
        }
        self.read_in_round += read;
        if self.read_in_round > self.record && !self.is_fixed {
            let steady = (2 * self.read_in_round + 2 * FIRST_FLIGHT).min(LARGEST);
            let rise = (self.read_in_round - self.record).min(self.record);
            self.size = self.size.max(steady + 2 * steady * rise / self.record).min(LARGEST);
        }
    }
}
