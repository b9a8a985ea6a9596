//! An established connection, up to its end.

use std::net::Shutdown;
use std::time::Duration;

use sim_kernel::{Time, clock};

use super::delayed_ack::{Burst, DelayedAck};
use super::inbox::SharedInbox;
use super::segment::{Ack, Content, Data, Line};
use super::sender::Sender;
use super::timer::{Patience, TimedOut};
use super::{LINGERING, State, Tcp, earlier};
use crate::fd::{Errno, Ready};
use crate::net::options::{self, Options};
use crate::net::wire::Wire;

pub struct Connection {
    pub line: Line,
    pub sender: Sender,
    pub delayed_ack: DelayedAck,
    /// The end that sends its FIN before it sees the other's goes through TIME_WAIT.
    closed_first: bool,
    pub orphaned_at: Option<Time>,
    last_heard: Time,
    /// Keep-alive probes since then, and when the last was sent.
    probes: u32,
    probed_at: Time,
}

impl Connection {
    pub fn new(line: Line, sender: Sender) -> Box<Self> {
        Box::new(Self {
            line,
            sender,
            delayed_ack: DelayedAck::new(),
            closed_first: false,
            orphaned_at: None,
            last_heard: clock::now(),
            probes: 0,
            probed_at: Time::ZERO,
        })
    }

    #[inline]
    pub fn deadline(&self, options: &Options) -> Option<Time> {
        let next_ack = self.sender.next_ack().filter(|_| self.awaits_acks());
        let sending = earlier(self.sender.deadline(|| self.patience(options)), next_ack);
        earlier(sending, earlier(self.next_probe(options), self.abandoned_at()))
    }

    /// Whether there is plainly no [`deadline`](Self::deadline), as on most healthy connections.
    #[inline(always)]
    pub fn is_calm(&self, options: &Options) -> bool {
        !self.awaits_acks() && !self.sender.is_timed() && !options.is_on(options::KEEP_ALIVE)
    }

    #[inline(always)]
    pub fn awaits_acks(&self) -> bool {
        self.sender.awaits_acks() || self.probes > 0
    }

    fn heard(&mut self, at: Time) {
        self.last_heard = self.last_heard.max(at);
        self.probes = 0;
    }

    fn patience(&self, options: &Options) -> Patience {
        match user_timeout(options) {
            Some(limit) => Patience::Chosen(limit.into()),
            None if self.orphaned_at.is_some() => Patience::Orphan,
            None => Patience::Usual,
        }
    }

    /// When an orphan in FIN_WAIT2 stops waiting for the peer's FIN.
    #[inline]
    fn abandoned_at(&self) -> Option<Time> {
        let since = self.orphaned_at.filter(|_| self.sender.outbox.is_idle())?;
        Some(since.max(self.last_heard) + LINGERING)
    }

    #[inline]
    fn next_probe(&self, options: &Options) -> Option<Time> {
        if !options.is_on(options::KEEP_ALIVE) || self.orphaned_at.is_some() {
            return None;
        }
        let seconds = |name| Duration::from_secs(options.tcp(name).into());
        Some(match self.probes {
            0 => self.last_heard + seconds(options::KEEP_IDLE),
            _ => self.probed_at + seconds(options::KEEP_INTERVAL),
        })
    }

    /// Returns whether to send a probe.
    fn keep_alive(&mut self, options: &Options, now: Time) -> Result<bool, TimedOut> {
        if self.next_probe(options).is_none_or(|at| at > now) {
            return Ok(false);
        }
        // While anything is unacknowledged, the retransmission timer decides.
        if !self.sender.outbox.is_idle() {
            self.heard(now);
            return Ok(false);
        }
        let is_dead = match user_timeout(options) {
            Some(limit) => self.probes > 0 && now - self.last_heard >= limit,
            None => self.probes >= options.tcp(options::KEEP_COUNT),
        };
        if is_dead {
            return Err(TimedOut::WithReset);
        }
        (self.probes, self.probed_at) = (self.probes + 1, now);
        Ok(true)
    }

    #[inline(never)]
    fn transmit(&mut self, inbox: &SharedInbox, wire: &mut Wire) {
        let (report, now) = (inbox.borrow().report(), clock::now());
        if self.sender.transmit(&mut self.line, report, now, wire) {
            inbox.borrow_mut().advertise();
            self.delayed_ack.replied(now);
        }
    }
}

pub fn user_timeout(options: &Options) -> Option<Duration> {
    let millis = options.chosen(options::USER_TIMEOUT).filter(|&millis| millis > 0)?;
    Some(Duration::from_millis(millis.into()))
}

impl Tcp {
    #[inline(always)]
    pub(super) fn absorb_acknowledgements(&mut self) {
        let State::Open(connection) = &mut self.state else { return };
        if let Some(at) = connection.sender.absorb_acks() {
            connection.heard(at);
            // A lingering `close` waits for this.
            self.renewed |=
                Ready::OUT.when(self.common.shut_write && connection.sender.outbox.is_idle());
        }
    }

    /// Sends what can be sent, and moves on once both directions are done.
    #[inline(always)]
    pub(super) fn advance(&mut self, wire: &mut Wire) {
        let State::Open(connection) = &mut self.state else { return };
        if !connection.sender.has_sent_all()
            && let Some(inbox) = &self.inbox
        {
            connection.transmit(inbox, wire);
        }
        let outbox = &connection.sender.outbox;
        if outbox.is_finished && outbox.is_idle() && self.has_peers_fin() {
            self.leave_open(wire);
        }
    }

    #[cold]
    fn leave_open(&mut self, wire: &mut Wire) {
        let State::Open(connection) = &self.state else { return };
        if connection.closed_first {
            self.state = State::TimeWait { line: connection.line, since: clock::now() };
        } else {
            self.end(None, wire);
        }
    }

    /// Queues the FIN.
    pub(super) fn finish(&mut self) {
        let has_all = self.has_peers_fin();
        if let State::Open(connection) = &mut self.state
            && !connection.sender.outbox.is_finished
        {
            connection.sender.outbox.finish();
            connection.closed_first = !has_all;
        }
    }

    pub(super) fn has_peers_fin(&self) -> bool {
        self.inbox.as_ref().is_some_and(|inbox| inbox.borrow().is_complete())
    }

    pub(super) fn hear(&mut self, content: Content, wire: &mut Wire) {
        let State::Open(connection) = &mut self.state else {
            return self.hear_in_time_wait(content, wire);
        };
        match content {
            Content::Data(data, ack) => self.receive_data(data, ack, wire),
            Content::Ack(ack) => {
                connection.sender.expect(Ack { arrival: ack.arrival.max(clock::now()), ..ack });
                self.absorb_acknowledgements();
            }
            Content::Lost(loss) => connection.sender.note_loss(loss),
            Content::SynAck(_) => connection.line.send(Content::Established, wire),
            Content::Established => {}
            Content::Reset => {
                let in_close_wait = !connection.sender.outbox.is_finished && self.has_peers_fin();
                let errno = if in_close_wait { libc::EPIPE } else { libc::ECONNRESET };
                self.end(Some(Errno(errno)), wire);
            }
        }
    }

    pub(super) fn hear_in_time_wait(&mut self, content: Content, wire: &mut Wire) {
        match content {
            Content::Data(..) => self.acknowledge(wire),
            Content::Reset => self.end(None, wire),
            _ => {}
        }
    }

    fn receive_data(&mut self, Data { range, packet, .. }: Data, ack: Ack, wire: &mut Wire) {
        let (State::Open(connection), Some(inbox)) = (&mut self.state, &self.inbox) else { return };
        let (mut inbox, now) = (inbox.borrow_mut(), clock::now());
        // The peer's probes do not keep an orphan waiting.
        if !range.is_empty() || connection.orphaned_at.is_none() {
            connection.heard(now);
        }
        let Connection { line, sender, delayed_ack, .. } = &mut **connection;
        sender.absorb_carried(&Ack { arrival: now, ..ack });
        if self.common.shut_read && sender.outbox.is_finished && inbox.has_new_data(&range) {
            drop(inbox);
            return self.abort(Some(Errno(libc::ECONNRESET)), wire);
        }
        let burst = Burst {
            bytes: range.end - range.start,
            segment_size: sender.largest_segment,
            is_in_order: !range.is_empty() && inbox.is_next(&range),
        };
        if inbox.arrive(range, packet) {
            self.renewed |= Ready::IN;
            if inbox.is_complete() {
                self.common.shut(Shutdown::Read);
            }
        }
        // A lingering `close` waits for the acknowledgement that this may have carried.
        self.renewed |= Ready::OUT.when(self.common.shut_write && sender.outbox.is_idle());
        let departure = delayed_ack.received(burst, now, sender.round_trip.timeout());
        line.acknowledge(inbox.advertise(), departure, wire);
    }

    /// Acknowledges at once.
    pub(super) fn acknowledge(&mut self, wire: &mut Wire) {
        let now = clock::now();
        let line = match &mut self.state {
            State::Open(connection) => {
                connection.delayed_ack.sent(now);
                &mut connection.line
            }
            State::TimeWait { line, .. } => line,
            _ => return,
        };
        if let Some(inbox) = &self.inbox {
            line.acknowledge(inbox.borrow_mut().advertise(), now, wire);
        }
    }

    pub(super) fn run_timers(&mut self, wire: &mut Wire) {
        let (State::Open(connection), Some(inbox)) = (&mut self.state, &self.inbox) else { return };
        let (options, now) = (&self.common.options, clock::now());
        if connection.abandoned_at().is_some_and(|at| at <= now) {
            return self.end(None, wire);
        }
        let probes = connection.sender.run_timer(connection.patience(options), now);
        let timed_out = Some(Errno(libc::ETIMEDOUT));
        match probes.and_then(|probes| Ok(probes | connection.keep_alive(options, now)?)) {
            Ok(false) => {}
            Ok(true) => {
                let report = inbox.borrow_mut().advertise();
                connection.sender.probe(&mut connection.line, report, wire);
            }
            Err(TimedOut::Quietly) => self.end(timed_out, wire),
            Err(TimedOut::WithReset) => self.abort(timed_out, wire),
        }
    }
}
