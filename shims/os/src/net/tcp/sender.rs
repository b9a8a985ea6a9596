//! The sending half of a connection: flow control, pacing and retransmission.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Weak;
use std::time::Duration;

use sim_kernel::{Time, clock};

use super::earlier;
use super::inbox::{Inbox, Offer};
use super::segment::{Ack, Content, Line, tuned_window};
use crate::net::buffers::Source;
use crate::net::delay::Delay;
use crate::net::options::{self, Options};
use crate::net::wire::{Path, Wire};

/// The payload of one packet on Ethernet, with TCP timestamps.
pub const SEGMENT_SIZE: u64 = 1448;

const SHORTEST_TIMEOUT: Duration = Duration::from_millis(200);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(120);

/// `acknowledged <= sent <= end()`.
pub struct Sender {
    peer_inbox: Weak<RefCell<Inbox>>,
    capacity: u64,
    written: u64,
    /// Whether a FIN follows what was written.
    pub is_finished: bool,
    sent: u64,
    acknowledged: u64,
    window_end: u64,
    /// Acknowledgements on their way here, in order.
    acks: VecDeque<Ack>,
    /// What the wire has lost since the timer last ran out.
    lost: VecDeque<Range<u64>>,
    /// What goes out again before anything new.
    resend: VecDeque<Range<u64>>,
    /// On a slow link, one burst waits for the last to leave. That is how flows share it.
    paced_until: Time,
    /// The longest that a packet travels.
    one_way: Delay,
    retry: Option<Retry>,
}

/// The retransmission timer, which also probes a closed window.
#[derive(Clone, Copy)]
struct Retry {
    at: Time,
    tries: u32,
    stalled_since: Time,
    /// When the peer last answered that its window is closed.
    answered: Time,
}

/// How long a sender goes on without progress.
pub enum Patience {
    /// As long as the peer answers, and this long after.
    Silence(Duration),
    /// This long, whatever the peer says: `TCP_USER_TIMEOUT`.
    Total(Duration),
}

pub struct TimedOut;

impl Sender {
    pub fn new(offer: Offer, path: &Path, options: &Options) -> Self {
        let mut sender = Self {
            peer_inbox: offer.inbox,
            capacity: 0,
            written: 0,
            is_finished: false,
            sent: 0,
            acknowledged: 0,
            window_end: offer.window_end,
            acks: VecDeque::new(),
            lost: VecDeque::new(),
            resend: VecDeque::new(),
            paced_until: Time::ZERO,
            one_way: Delay::ZERO,
            retry: None,
        };
        sender.tune(path, options);
        sender
    }

    /// Fits the buffer and the timeout to `path`.
    #[inline(always)]
    pub fn tune(&mut self, path: &Path, options: &Options) {
        self.one_way = path.link.latency + path.link.jitter;
        self.capacity = match options.chosen(options::SEND_BUFFER) {
            Some(size) => size.into(),
            None if path.is_loopback() => 2560 << 10,
            None if path.rate.is_none() => tuned_window(path).clamp(512 << 10, 4 << 20),
            None => tuned_window(path).min(4 << 20),
        };
    }

    /// Takes as much of `data` as the buffer has room for.
    pub fn write(&mut self, data: Source<'_>) -> usize {
        let data = data.take(self.capacity.saturating_sub(self.buffered()) as usize);
        if let Some(inbox) = self.peer_inbox.upgrade() {
            inbox.borrow_mut().append(data);
        }
        self.written += data.len() as u64;
        data.len()
    }

    pub fn finish(&mut self) {
        self.is_finished = true;
        if let Some(inbox) = self.peer_inbox.upgrade() {
            inbox.borrow_mut().seal(self.written);
        }
    }

    pub fn buffered(&self) -> u64 {
        self.written.saturating_sub(self.acknowledged)
    }

    /// Like Linux, calls itself writable only once a third of the buffer is free.
    pub fn has_room(&self) -> bool {
        3 * self.buffered() <= 2 * self.capacity
    }

    /// Whether the peer has acknowledged everything, the FIN too if there is one.
    pub fn is_idle(&self) -> bool {
        self.acknowledged == self.end()
    }

    /// Whether anything happens at the moment an acknowledgement arrives.
    pub fn awaits_acks(&self) -> bool {
        self.sent < self.end() || self.is_finished || self.retry.is_some() || !self.has_room()
    }

    pub fn expect(&mut self, ack: Ack) {
        self.acks.push_back(ack);
    }

    pub fn next_ack(&self) -> Option<Time> {
        self.acks.front().map(|ack| ack.arrival)
    }

    /// Takes in the acknowledgements that have arrived, and returns when the last one did.
    #[inline(always)]
    pub fn absorb_acks(&mut self) -> Option<Time> {
        let (next, now) = (self.next_ack()?, clock::now());
        if next > now { None } else { self.absorb_arrived(now) }
    }

    #[inline(never)]
    fn absorb_arrived(&mut self, now: Time) -> Option<Time> {
        let mut last = None;
        while let Some(ack) = self.acks.pop_front_if(|ack| ack.arrival <= now) {
            self.absorb(ack);
            last = Some(ack.arrival);
        }
        last
    }

    fn absorb(&mut self, ack: Ack) {
        let was_only_probing = self.acknowledged == self.sent;
        let progress = ack.received > self.acknowledged
            || was_only_probing && ack.window_end > self.window_end;
        self.acknowledged = self.acknowledged.max(ack.received);
        self.window_end = self.window_end.max(ack.window_end);
        let Some(retry) = &mut self.retry else { return };
        if progress && self.acknowledged == self.sent {
            self.retry = None;
            self.lost.clear();
            self.resend.clear();
        } else if progress {
            self.retry = Some(self.first_retry(ack.arrival));
        } else if was_only_probing {
            retry.answered = ack.arrival;
        }
    }

    pub fn note_loss(&mut self, range: Range<u64>) {
        if self.is_idle() {
            return;
        }
        match self.lost.back_mut() {
            _ if range.is_empty() => {}
            Some(last) if last.end == range.start => last.end = range.end,
            _ => self.lost.push_back(range),
        }
        self.start_timer();
    }

    /// Sends what the window and the link allow.
    #[inline]
    pub fn transmit(&mut self, line: &mut Line, options: &Options, wire: &mut Wire) {
        if !self.has_sent_all() {
            self.transmit_backlog(line, options, wire);
        }
    }

    #[inline]
    pub fn has_sent_all(&self) -> bool {
        self.sent == self.end() && self.resend.is_empty()
    }

    #[inline(never)]
    fn transmit_backlog(&mut self, line: &mut Line, options: &Options, wire: &mut Wire) {
        let now = clock::now();
        if self.has_sendable() && self.paced_until <= now {
            let path = line.path(wire);
            self.tune(&path, options);
            while self.has_sendable() && self.paced_until <= now {
                let burst = self.next_burst(burst_size(&path));
                self.paced_until = line.send_along(&path, Content::Data(burst), wire);
            }
        }
        if self.acknowledged == self.sent && self.sent < self.end() && !self.has_sendable() {
            self.start_timer();
        }
    }

    /// When there is next something to do, acknowledgements aside.
    #[inline]
    pub fn deadline(&self, patience: impl FnOnce() -> Patience) -> Option<Time> {
        let timer = self.retry.map(|retry| match patience() {
            Patience::Total(limit) => retry.at.min(retry.stalled_since + limit),
            Patience::Silence(_) => retry.at,
        });
        earlier(timer, self.has_sendable().then_some(self.paced_until))
    }

    /// Retransmits or probes if the timer has run out.
    pub fn run_timer(
        &mut self,
        patience: Patience,
        line: &mut Line,
        wire: &mut Wire,
    ) -> Result<(), TimedOut> {
        let (now, timeout) = (clock::now(), self.timeout());
        let Some(retry) = &mut self.retry else { return Ok(()) };
        match patience {
            Patience::Total(limit) if now >= retry.stalled_since + limit => return Err(TimedOut),
            _ if now < retry.at => return Ok(()),
            Patience::Silence(limit) if now >= retry.answered + limit => return Err(TimedOut),
            _ => {}
        }
        retry.tries += 1;
        let backoff = timeout.saturating_mul(1 << retry.tries.min(10));
        retry.at = now + backoff.min(LONGEST_TIMEOUT);
        if self.lost.is_empty() {
            line.send(Content::Data(0..0), wire);
        }
        self.resend.extend(self.lost.drain(..).filter(|range| range.end > self.acknowledged));
        Ok(())
    }

    fn timeout(&self) -> Duration {
        SHORTEST_TIMEOUT.saturating_add((self.one_way + self.one_way).into()).min(LONGEST_TIMEOUT)
    }

    fn start_timer(&mut self) {
        if self.retry.is_none() {
            self.retry = Some(self.first_retry(clock::now()));
        }
    }

    fn first_retry(&self, from: Time) -> Retry {
        let at = from.max(self.paced_until) + self.timeout();
        Retry { at, tries: 0, stalled_since: from, answered: from }
    }

    fn end(&self) -> u64 {
        self.written + u64::from(self.is_finished)
    }

    /// A FIN needs no room in the window.
    fn limit(&self) -> u64 {
        if self.written <= self.window_end { self.end() } else { self.window_end }
    }

    fn has_sendable(&self) -> bool {
        self.sent < self.limit() || !self.resend.is_empty()
    }

    fn next_burst(&mut self, size: u64) -> Range<u64> {
        let whole = self.resend.pop_front().unwrap_or(self.sent..self.limit());
        let burst = whole.start..whole.end.min(whole.start.saturating_add(size));
        if burst.end < whole.end && whole.end <= self.sent {
            self.resend.push_front(burst.end..whole.end);
        }
        self.sent = self.sent.max(burst.end);
        burst
    }
}

/// Loss strikes single packets. A slow link carries 10 ms' worth at a time, and a fast one all.
fn burst_size(path: &Path) -> u64 {
    match path.rate {
        _ if path.link.partitioned => u64::MAX,
        _ if path.link.loss.is_possible() => SEGMENT_SIZE,
        Some(rate) => (rate.get() / 100).clamp(SEGMENT_SIZE, 64 << 10),
        None => u64::MAX,
    }
}
