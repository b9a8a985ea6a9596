//! The retransmission timer, which also probes a closed window and the tail of a flight.

use sim_kernel::Time;

use crate::net::delay::Delay;

pub const SHORTEST_TIMEOUT: Delay = Delay::from_millis(200);
const LONGEST_TIMEOUT: Delay = Delay::from_millis(120_000);

/// What Linux's 15 retries come to, and the 8 that it allows a socket that has been closed.
const PATIENCE: Delay = Delay::from_millis(924_600);
const ORPHAN_PATIENCE: Delay = Delay::from_millis(102_200);

/// Linux's timers run out at the tick after they are due, and it usually ticks 250 times a second.
/// That matters for the short ones.
pub fn next_tick(time: Time) -> Time {
    const TICK: Delay = Delay::from_millis(4);
    Time::from_nanos(time.as_nanos() - time.as_nanos() % TICK.0) + TICK
}

/// The estimate of RFC 6298, with Linux's floor under the variation.
pub struct RoundTrip {
    pub smoothed: Delay,
    pub variation: Delay,
}

impl RoundTrip {
    pub fn new(handshake: Delay) -> Self {
        Self { smoothed: handshake, variation: Delay(handshake.0 / 2) }
    }

    #[inline]
    pub fn sample(&mut self, trip: Delay) {
        let error = trip.0.abs_diff(self.smoothed.0);
        self.variation = Delay(self.variation.0 - self.variation.0 / 4 + error / 4);
        self.smoothed = Delay(self.smoothed.0 - self.smoothed.0 / 8 + trip.0 / 8);
    }

    #[inline(always)]
    pub fn timeout(&self) -> Delay {
        (self.smoothed + (self.variation * 4).max(SHORTEST_TIMEOUT)).min(LONGEST_TIMEOUT)
    }

    /// When the tail of a flight that has been quiet `since` is probed (RFC 8985). The answer to a
    /// lone packet may have been delayed.
    pub fn tail_due(&self, since: Time, in_flight: u64) -> Time {
        let expected = since + self.smoothed * 2;
        if in_flight > 1 {
            next_tick(expected + Delay::from_millis(4))
        } else {
            expected + SHORTEST_TIMEOUT
        }
    }

    /// When a packet that was overtaken `at` some time can no longer be merely late.
    pub fn reordering_due(&self, at: Time) -> Time {
        next_tick(at + Delay(self.smoothed.0 / 4) + Delay::from_millis(4))
    }
}

/// How long a sender goes on without progress.
#[derive(Clone, Copy)]
pub enum Patience {
    /// As long as the peer answers that its window is closed, and 15 retries after.
    Usual,
    /// The socket has been closed: 8 retries, and a few minutes of a closed window.
    Orphan,
    /// This long after the first timeout, whatever the peer says: `TCP_USER_TIMEOUT`.
    Chosen(Delay),
}

/// How a connection is given up.
pub enum TimedOut {
    Quietly,
    WithReset,
}

/// What has happened since the sender last made progress.
pub struct Timer {
    since: Time,
    tries: u32,
    has_probed_tail: bool,
    first_timeout: Option<Time>,
    /// When the peer last answered that its window is closed, or else when the wait began.
    answered: Time,
}

impl Timer {
    #[inline(always)]
    pub fn start(at: Time) -> Self {
        Self { since: at, tries: 0, has_probed_tail: false, first_timeout: None, answered: at }
    }

    pub fn since(&self) -> Time {
        self.since
    }

    pub fn may_probe_tail(&self) -> bool {
        !self.has_probed_tail && self.tries == 0
    }

    pub fn probed_tail(&mut self, now: Time) {
        (self.since, self.has_probed_tail) = (now, true);
    }

    pub fn heard_of_closed_window(&mut self, at: Time) {
        self.answered = at;
    }

    pub fn due(&self, round_trip: &RoundTrip) -> Time {
        self.since + self.interval(round_trip)
    }

    pub fn gives_up_at(&self, patience: Patience) -> Option<Time> {
        let Patience::Chosen(limit) = patience else { return None };
        Some(self.first_timeout? + limit)
    }

    /// The timer has run out: gives up, or waits twice as long next time.
    pub fn back_off(
        &mut self,
        now: Time,
        patience: Patience,
        round_trip: &RoundTrip,
    ) -> Result<(), TimedOut> {
        match patience {
            Patience::Usual if now >= self.answered + PATIENCE => Err(TimedOut::Quietly),
            Patience::Orphan if self.interval(round_trip) == LONGEST_TIMEOUT => {
                Err(TimedOut::WithReset)
            }
            Patience::Orphan
                if !self.has_been_answered() && now >= self.answered + ORPHAN_PATIENCE =>
            {
                Err(TimedOut::Quietly)
            }
            _ => Ok(()),
        }?;
        (self.since, self.tries) = (now, self.tries + 1);
        self.first_timeout.get_or_insert(now);
        Ok(())
    }

    fn has_been_answered(&self) -> bool {
        self.first_timeout.is_some_and(|first| self.answered >= first)
    }

    fn interval(&self, round_trip: &RoundTrip) -> Delay {
        (round_trip.timeout() * (1 << self.tries.min(10))).min(LONGEST_TIMEOUT)
    }
}
