//! When a receiver acknowledges: at once, or later in the hope of a reply to carry it.
//!
//! A delayed acknowledgement needs no timer. It is handed to the sender with its late time of
//! arrival, and whatever is sent before then overtakes it.

use sim_kernel::Time;

use super::timer::next_tick;
use crate::net::delay::Delay;

const DELAY: Delay = Delay::from_millis(40);
/// So many segments are acknowledged at once at the start, and after a silence.
const QUICK_ACKS: u32 = 16;
/// What a full segment is taken to be until a larger one arrives.
const ASSUMED_SEGMENT: u64 = 536;

pub struct DelayedAck {
    owed: Option<Owed>,
    quick: u32,
    /// Whether replies follow requests closely. Linux calls it ping-pong.
    is_interactive: bool,
    last_data: Option<Time>,
    full_segment: u64,
}

#[derive(Clone, Copy)]
struct Owed {
    due: Time,
    bytes: u64,
    /// Whether a short segment has followed another.
    is_urgent: bool,
}

/// A burst that has arrived.
pub struct Burst {
    pub bytes: u64,
    pub segment_size: u64,
    /// Whether it is new data that follows the last, with no gap before or after.
    pub is_in_order: bool,
}

impl DelayedAck {
    pub fn new() -> Self {
        Self {
            owed: None,
            quick: 0,
            is_interactive: false,
            last_data: None,
            full_segment: ASSUMED_SEGMENT,
        }
    }

    /// Returns when the acknowledgement of `burst` leaves. A gap of `silence` starts over.
    #[inline]
    pub fn received(&mut self, burst: Burst, now: Time, silence: Delay) -> Time {
        self.catch_up(now);
        if self.last_data.replace(now).is_none_or(|last| now > last + silence) {
            self.quick = QUICK_ACKS;
        }
        let is_short = burst.bytes < self.full_segment;
        self.full_segment = self.full_segment.max(burst.bytes.min(burst.segment_size));
        let bytes = burst.bytes + self.owed.map_or(0, |owed| owed.bytes);
        let is_quick = self.quick > 0 && !self.is_interactive;
        if is_quick || !burst.is_in_order || bytes > self.full_segment {
            self.quick = self.quick.saturating_sub(1);
            self.owed = None;
            return now;
        }
        let due = self.owed.map_or_else(|| next_tick(now + DELAY), |owed| owed.due);
        self.owed = Some(Owed { due, bytes, is_urgent: is_short && self.owed.is_some() });
        due
    }

    /// Whether the acknowledgement leaves as soon as the program has read everything.
    #[inline(always)]
    pub fn follows_read(&self) -> bool {
        self.owed.is_some_and(|owed| owed.is_urgent || !self.is_interactive)
    }

    /// An acknowledgement has left ahead of its time.
    #[inline]
    pub fn sent(&mut self, now: Time) {
        self.catch_up(now);
        self.pay();
    }

    /// Data has left, and an acknowledgement with it.
    #[inline]
    pub fn replied(&mut self, now: Time) {
        self.sent(now);
        self.is_interactive |= self.last_data.is_some_and(|last| now < last + DELAY);
    }

    /// `TCP_QUICKACK`. Returns whether to acknowledge now.
    pub fn set_quick(&mut self, is_quick: bool, now: Time) -> bool {
        self.catch_up(now);
        self.is_interactive = !is_quick;
        is_quick && self.owed.is_some()
    }

    /// If the delayed acknowledgement has left by itself, the hope of a reply was wrong.
    #[inline]
    fn catch_up(&mut self, now: Time) {
        if self.owed.is_some_and(|owed| owed.due <= now) {
            self.is_interactive = false;
            self.pay();
        }
    }

    #[inline]
    fn pay(&mut self) {
        if self.owed.take().is_some() {
            self.quick = self.quick.saturating_sub(1);
        }
    }
}
