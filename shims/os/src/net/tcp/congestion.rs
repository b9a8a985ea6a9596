//! How many packets may be on their way: slow start, and CUBIC (RFC 9438) with Linux's constants.

use sim_kernel::Time;

use crate::net::delay::Delay;

const INITIAL_WINDOW: u64 = 10;

/// Windows count packets, however small. Positions are those of the stream.
pub struct Congestion {
    window: u64,
    /// Slow start ends here.
    threshold: u64,
    /// The most packets that were on their way at once. A window that holds nothing back grows
    /// to twice that.
    peak: u64,
    /// What was sent before this position had to wait for the window, which may therefore grow.
    limited_until: u64,
    /// Whether the sender is waiting for it now.
    is_full: bool,
    recovery: Option<Recovery>,
    /// The window at the last loss, on which the curve levels out.
    plateau: u64,
    curve: Option<Curve>,
}

/// All losses before `end` count as one.
#[derive(Clone, Copy)]
struct Recovery {
    end: u64,
    after_timeout: bool,
}

/// The growth of the window from one loss to the next.
struct Curve {
    /// When the window is to be back at `plateau`.
    level_at: Time,
    plateau: u64,
    /// The window that Reno would have, which is larger on short round trips.
    reno: u64,
    reno_credit: u64,
    credit: u64,
}

impl Congestion {
    pub fn new() -> Self {
        Self {
            window: INITIAL_WINDOW,
            threshold: u64::MAX,
            peak: 0,
            limited_until: 0,
            is_full: false,
            recovery: None,
            plateau: 0,
            curve: None,
        }
    }

    pub fn window(&self) -> u64 {
        self.window
    }

    pub fn is_full(&self) -> bool {
        self.is_full
    }

    pub fn is_recovering(&self) -> bool {
        self.recovery.is_some()
    }

    /// The sender has stopped at position `sent`, with `in_flight` packets on their way.
    #[inline]
    pub fn note_use(&mut self, in_flight: u64, sent: u64, wants_more: bool) {
        self.peak = self.peak.max(in_flight);
        let is_full = in_flight >= self.window || wants_more;
        if std::mem::replace(&mut self.is_full, is_full) || is_full {
            self.limited_until = sent;
        }
    }

    /// `packets` have arrived, and the acknowledged position has moved from `before` to `after`.
    #[inline]
    pub fn delivered(&mut self, packets: u64, [before, after]: [u64; 2], at: Time, trip: Delay) {
        let is_frozen = self.recovery.is_some_and(|recovery| !recovery.after_timeout);
        self.recovery.take_if(|recovery| after >= recovery.end);
        if is_frozen {
            return;
        }
        let was_limited = before < self.limited_until;
        if self.window < self.threshold {
            let most = if was_limited { u64::MAX } else { self.window.max(2 * self.peak) };
            self.window = (self.window + packets).min(most).min(self.threshold);
        } else if was_limited {
            let curve = self.curve.get_or_insert_with(|| Curve::new(self.window, self.plateau, at));
            self.window += curve.growth(self.window, packets, at + trip);
        }
    }

    /// Later packets have shown that one is lost. Returns whether that begins a recovery.
    pub fn lost(&mut self, sent: u64) -> bool {
        let is_first = self.recovery.is_none();
        if is_first {
            // A flow that falls short of its last plateau is making room for another.
            let is_yielding = self.window < self.plateau;
            self.plateau = if is_yielding { self.window * 1741 / 2048 } else { self.window };
            self.threshold = (self.window * 717 / 1024).max(2);
            (self.window, self.curve) = (self.threshold, None);
            self.recovery = Some(Recovery { end: sent, after_timeout: false });
        }
        is_first
    }

    pub fn timed_out(&mut self, sent: u64) {
        self.lost(sent);
        (self.window, self.peak, self.plateau) = (1, 0, 0);
        self.recovery = Some(Recovery { end: sent, after_timeout: true });
    }

    /// Halves the window for each retransmission timeout that the sender sat idle.
    pub fn restart(&mut self, timeouts: u64) {
        self.threshold = self.threshold.max(self.window * 3 / 4);
        self.window = (self.window >> timeouts.min(63)).max(self.window.min(INITIAL_WINDOW));
        (self.peak, self.curve) = (0, None);
    }
}

impl Curve {
    /// The window is 0.4 packets from its plateau a second away from it, and that grows as the cube.
    const CUBED_MILLIS_A_PACKET: u64 = 2_500_000_000;

    fn new(window: u64, plateau: u64, now: Time) -> Self {
        let millis = cube_root(plateau.saturating_sub(window) * Self::CUBED_MILLIS_A_PACKET);
        Self {
            level_at: now + Delay::from_millis(millis),
            plateau: plateau.max(window),
            reno: window,
            reno_credit: 0,
            credit: 0,
        }
    }

    /// What `packets` more deliveries add to `window`, on its way to where the curve is at `then`.
    fn growth(&mut self, window: u64, packets: u64, then: Time) -> u64 {
        let millis = then.as_nanos().abs_diff(self.level_at.as_nanos()) / 1_000_000;
        let distance = millis.saturating_pow(3) / Self::CUBED_MILLIS_A_PACKET;
        let cubic = if then < self.level_at {
            self.plateau.saturating_sub(distance)
        } else {
            self.plateau + distance
        };
        self.reno += spend(&mut self.reno_credit, packets, window * 15 / 8);
        let price = match cubic.max(self.reno).saturating_sub(window) {
            0 => 100 * window,
            shortfall => (window / shortfall).max(2),
        };
        // What was saved at a high price buys one packet at a low one, not a burst.
        self.credit = self.credit.min(price);
        spend(&mut self.credit, packets, price)
    }
}

/// Adds `packets` to `credit`, and returns how often that pays `price`.
fn spend(credit: &mut u64, packets: u64, price: u64) -> u64 {
    let total = *credit + packets;
    *credit = total % price;
    total / price
}

/// In integers, since `f64::cbrt` differs from one C library to the next.
fn cube_root(number: u64) -> u64 {
    let with_bit = |root: u64, bit: u32| Some(root | 1 << bit).filter(|root| root.pow(3) <= number);
    (0..21).rev().fold(0, |root, bit| with_bit(root, bit).unwrap_or(root))
}
