//! The sending half of a connection: what leaves when, and what an acknowledgement changes.

use std::collections::VecDeque;
use std::ops::Range;

use sim_kernel::{Time, clock};

use super::congestion::Congestion;
use super::earlier;
use super::inbox::{Offer, Report};
use super::losses::{Loss, Losses};
use super::outbox::Outbox;
use super::segment::{Ack, Data, Line};
use super::timer::{Patience, RoundTrip, TimedOut, Timer};
use crate::net::delay::Delay;
use crate::net::options::{self, Options};
use crate::net::wire::{Path, Wire};

pub struct Sender {
    pub outbox: Outbox,
    pub congestion: Congestion,
    pub round_trip: RoundTrip,
    /// The most that a packet can carry, and what it does: at most half the peer's window.
    pub largest_segment: u64,
    pub segment_size: u64,
    window_end: u64,
    /// Packets are numbered from 1. Those up to `settled` have arrived or been given up.
    packets: u64,
    settled: u64,
    /// Acknowledgements on their way here, in order.
    acks: VecDeque<Ack>,
    losses: Losses,
    reordering_due: Option<Time>,
    /// A probe of the tail, or the first packet of a recovery, does not wait for the congestion window.
    may_exceed_window: bool,
    timer: Timer,
    /// Something before this position was lost, or the answer to it. Without such a doubt the
    /// timer is hardly ever [needed](Self::is_timed), and costs no event.
    doubted: u64,
    is_window_closed: bool,
    has_user_timeout: bool,
    /// When the last burst had left. On a slow link the next waits for that, which is how flows
    /// share it.
    departed: Time,
    /// How long the last burst took to arrive.
    outbound: Delay,
    /// When a slow link or a cork lets more leave.
    resumes_at: Option<Time>,
}

impl Sender {
    pub fn new(offer: Offer, largest_segment: u64, handshake: Delay, options: &Options) -> Self {
        let largest_segment = largest_segment.min(offer.largest_segment);
        let mut sender = Self {
            outbox: Outbox::new(offer.inbox),
            congestion: Congestion::new(),
            round_trip: RoundTrip::new(handshake),
            largest_segment,
            segment_size: largest_segment.min(offer.window_end / 2),
            window_end: offer.window_end,
            packets: 0,
            settled: 0,
            acks: VecDeque::new(),
            losses: Losses::default(),
            reordering_due: None,
            may_exceed_window: false,
            timer: Timer::start(Time::ZERO),
            doubted: 0,
            is_window_closed: false,
            has_user_timeout: false,
            departed: Time::ZERO,
            outbound: Delay::ZERO,
            resumes_at: None,
        };
        sender.configure(options);
        sender.outbox.grow(sender.congestion.window(), largest_segment);
        sender
    }

    pub fn configure(&mut self, options: &Options) {
        self.outbox.configure(options);
        self.has_user_timeout = options.chosen(options::USER_TIMEOUT).is_some_and(|ms| ms > 0);
    }

    #[inline(always)]
    pub fn in_flight(&self) -> u64 {
        self.packets - self.settled
    }

    #[inline(always)]
    pub fn has_sent_all(&self) -> bool {
        self.outbox.sent == self.outbox.end() && self.losses.next().is_none()
    }

    /// Whether anything happens at the moment an acknowledgement arrives.
    #[inline]
    pub fn awaits_acks(&self) -> bool {
        let outbox = &self.outbox;
        outbox.sent < outbox.written
            || outbox.is_finished
            || self.doubted > outbox.acknowledged
            || !outbox.has_room()
    }

    /// Whether the timer matters. Without a loss it still does for a user timeout, and for a
    /// window full of packets so small that the peer delays its answer.
    #[inline]
    pub fn is_timed(&self) -> bool {
        let Outbox { written, sent, acknowledged, .. } = self.outbox;
        let is_waiting = self.has_user_timeout || self.congestion.is_full() && sent < written;
        self.doubted > acknowledged || self.is_window_closed || is_waiting && sent > acknowledged
    }

    /// Files `ack` until it arrives. It overtakes those that come later and say no more.
    #[inline]
    pub fn expect(&mut self, ack: Ack) {
        let is_overtaken = |old: &mut Ack| old.arrival >= ack.arrival && ack.covers(old);
        while self.acks.pop_back_if(is_overtaken).is_some() {}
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
            self.absorb(&ack);
            last = Some(ack.arrival);
        }
        last
    }

    /// Takes in the acknowledgement that came with data.
    #[inline]
    pub fn absorb_carried(&mut self, ack: &Ack) {
        while self.acks.pop_front_if(|old| ack.covers(old)).is_some() {}
        self.absorb(ack);
    }

    fn absorb(&mut self, ack: &Ack) {
        let Report { received, window_end, packet } = ack.report;
        let Outbox { sent, acknowledged: before, .. } = self.outbox;
        if received > before || self.is_window_closed && window_end > self.window_end {
            (self.timer, self.is_window_closed) = (Timer::start(ack.arrival), false);
        } else if self.is_window_closed {
            self.timer.heard_of_closed_window(ack.arrival);
        }
        self.window_end = self.window_end.max(window_end);
        let half_window = window_end.saturating_sub(received) / 2;
        self.segment_size = self.segment_size.max(half_window.min(self.largest_segment));
        if received <= before && packet <= self.settled {
            return;
        }

        let (was_cramped, after) = (!self.outbox.has_room(), before.max(received));
        let settled = if after == sent { self.packets } else { self.settled.max(packet) };
        let delivered = settled - std::mem::replace(&mut self.settled, settled);
        self.outbox.acknowledged = after;
        self.round_trip.sample(self.outbound + ack.trip);
        self.congestion.delivered(
            delivered,
            [before, after],
            ack.arrival,
            self.round_trip.smoothed,
        );
        if !self.losses.is_empty() {
            self.losses.forget_before(after);
            self.look_for_losses(ack.arrival);
        }
        if was_cramped {
            self.outbox.grow(self.congestion.window(), self.largest_segment);
        }
    }

    /// A packet is lost once three have overtaken it, or one has and a while has passed.
    fn look_for_losses(&mut self, now: Time) {
        let is_sure = self.congestion.is_recovering()
            || self.reordering_due.is_some_and(|due| due <= now)
            || self.losses.has_unnoticed_up_to(self.settled.saturating_sub(3));
        if is_sure && self.losses.notice_up_to(self.settled) {
            self.may_exceed_window |= self.congestion.lost(self.outbox.sent);
        }
        let due = self.reordering_due.unwrap_or(self.round_trip.reordering_due(now));
        self.reordering_due = self.losses.has_unnoticed_up_to(self.settled).then_some(due);
    }

    /// The wire has lost these positions, or with `None` an answer of the peer's.
    pub fn note_loss(&mut self, loss: Option<Loss>) {
        self.doubted = self.outbox.sent;
        if let Some(loss) = loss.filter(|loss| loss.range.end > self.outbox.acknowledged) {
            self.losses.add(loss);
        }
    }

    /// Sends what the windows and the link allow, with `report`. Returns whether there was any.
    pub fn transmit(
        &mut self,
        line: &mut Line,
        report: Report,
        now: Time,
        wire: &mut Wire,
    ) -> bool {
        let (path, before) = (line.path(wire), self.packets);
        let burst = self.burst_size(&path);
        self.resumes_at = self.outbox.time_cork(now);
        let timeout = self.round_trip.timeout();
        if self.outbox.acknowledged == self.outbox.sent && now > self.departed + timeout {
            self.congestion.restart(Delay::from(now - self.departed).0 / timeout.0);
            self.departed = now;
        }
        while let Some(range) = self.next_burst(burst) {
            if self.departed > now {
                self.resumes_at = Some(self.departed);
                break;
            }
            self.send(range, line, &path, report, now, wire);
        }

        let Outbox { sent, acknowledged, .. } = self.outbox;
        let is_held_back = self.resumes_at.is_none() && self.sendable_end() > sent;
        let wants_more = is_held_back && self.congestion_end() <= self.window_end;
        self.congestion.note_use(self.in_flight(), sent, wants_more);
        if is_held_back && acknowledged == sent && !self.is_window_closed {
            (self.timer, self.is_window_closed) = (Timer::start(now), true);
        }
        self.packets > before
    }

    #[inline]
    fn send(
        &mut self,
        range: Range<u64>,
        line: &mut Line,
        path: &Path,
        report: Report,
        now: Time,
        wire: &mut Wire,
    ) {
        let bytes = range.end.min(self.outbox.written) - range.start;
        let was_idle = self.outbox.acknowledged == self.outbox.sent;
        let packets =
            if bytes <= self.segment_size { 1 } else { bytes.div_ceil(self.segment_size) };
        if range.start < self.outbox.sent {
            self.losses.resent(range.end);
        } else {
            self.outbox.advance(range.end, bytes < packets * self.segment_size);
        }
        (self.packets, self.may_exceed_window) = (self.packets + packets, false);
        let (departure, trip) = line.send_data(path, self.data(range), report, now, wire);
        (self.departed, self.outbound) = (departure, trip);
        if was_idle {
            (self.timer, self.is_window_closed) = (Timer::start(departure), false);
        }
    }

    /// Asks the peer for an acknowledgement.
    pub fn probe(&self, line: &mut Line, report: Report, wire: &mut Wire) {
        line.send_data(&line.path(wire), self.data(0..0), report, clock::now(), wire);
    }

    #[inline]
    fn data(&self, range: Range<u64>) -> Data {
        let (closes, inbox) = (range.end > self.outbox.written, self.outbox.peer_inbox.clone());
        Data { range, packet: self.packets, closes, inbox }
    }

    /// When there is next something to do, acknowledgements aside.
    pub fn deadline(&self, patience: impl FnOnce() -> Patience) -> Option<Time> {
        let resumes_at = self.resumes_at.filter(|_| !self.has_sent_all());
        if !self.is_timed() {
            return resumes_at;
        }
        let others = [self.timer.gives_up_at(patience()), self.reordering_due, resumes_at];
        others.into_iter().fold(Some(self.timer_due()), earlier)
    }

    /// Acts on the timer if it has run out, and returns whether to [`probe`](Self::probe). Where
    /// nothing was lost, Linux finds that out and undoes its slowing down, so here it never slows.
    pub fn run_timer(&mut self, patience: Patience, now: Time) -> Result<bool, TimedOut> {
        if self.is_timed() && self.timer.gives_up_at(patience).is_some_and(|at| at <= now) {
            // A peer that is only slow to read would draw the reset by opening its window.
            return Err(if self.is_window_closed {
                TimedOut::WithReset
            } else {
                TimedOut::Quietly
            });
        }
        self.look_for_losses(now);
        if !self.is_timed() || self.timer_due() > now {
            return Ok(false);
        }
        let sent = self.outbox.sent;
        if self.may_probe_tail() {
            self.timer.probed_tail(now);
            self.may_exceed_window = self.sendable_end().min(self.window_end) > sent;
            if !self.may_exceed_window && self.losses.notice_tail(sent, self.segment_size) {
                self.congestion.lost(sent);
                self.may_exceed_window = true;
            }
            return Ok(!self.may_exceed_window);
        }
        self.timer.back_off(now, patience, &self.round_trip)?;
        if !self.losses.is_empty() {
            self.losses.notice_up_to(self.packets);
            self.congestion.timed_out(sent);
            (self.settled, self.reordering_due) = (self.packets, None);
        }
        Ok(self.losses.is_empty())
    }

    fn timer_due(&self) -> Time {
        let due = self.timer.due(&self.round_trip);
        let last_activity = self.departed.max(self.timer.since());
        let tail_due = self.round_trip.tail_due(last_activity, self.in_flight());
        if self.may_probe_tail() { due.min(tail_due) } else { due }
    }

    fn may_probe_tail(&self) -> bool {
        self.timer.may_probe_tail() && !self.is_window_closed && !self.congestion.is_recovering()
    }

    #[inline(always)]
    fn sendable_end(&self) -> u64 {
        self.outbox.sendable_end(self.segment_size)
    }

    /// The bytes that the congestion window has room for.
    #[inline]
    fn allowance(&self) -> u64 {
        let packets = self.congestion.window().saturating_sub(self.in_flight());
        packets.max(self.may_exceed_window.into()) * self.segment_size
    }

    #[inline(always)]
    fn congestion_end(&self) -> u64 {
        self.outbox.sent + self.allowance()
    }

    /// What to send next, of at most `size` bytes. A FIN takes no room in any window.
    #[inline]
    fn next_burst(&self, size: u64) -> Option<Range<u64>> {
        let Outbox { written, sent, acknowledged, .. } = self.outbox;
        if let Some(lost) = self.losses.next() {
            let limit = lost.start + self.allowance().min(size);
            let end = if lost.end.min(written) <= limit { lost.end } else { limit };
            return (end > lost.start).then_some(lost.start..end);
        }
        let (end, limit) = (self.sendable_end(), self.window_end.min(self.congestion_end()));
        if end <= sent {
            return None;
        }
        let room = limit - sent;
        if end.min(written) - sent <= room.min(size) {
            return Some(sent..end);
        }
        // While acknowledgements are coming, waiting for more room keeps bursts large and few.
        let unacknowledged = sent - acknowledged;
        let least = if unacknowledged == 0 || self.may_exceed_window {
            1
        } else if size == u64::MAX {
            (unacknowledged / 2).max(self.segment_size)
        } else {
            self.segment_size
        };
        let whole = if room < self.segment_size { room } else { room - room % self.segment_size };
        (room >= least).then(|| sent..sent + whole.min(size))
    }

    /// Loss strikes single packets. A slow link carries 10 ms' worth at a time, and a fast one all.
    #[inline]
    fn burst_size(&self, path: &Path) -> u64 {
        match path.rate {
            _ if path.link.partitioned => u64::MAX,
            _ if path.link.loss.is_possible() => self.segment_size,
            Some(rate) => {
                let segments = (rate.get() / 100).min(64 << 10) / self.segment_size;
                segments.max(1) * self.segment_size
            }
            None => u64::MAX,
        }
    }
}
