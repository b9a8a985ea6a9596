//! An established connection, up to its end.

use std::net::Shutdown;
use std::ops::Range;
use std::time::Duration;

use sim_kernel::{Time, clock};

use super::segment::{Content, Line};
use super::sender::{Patience, Sender, TimedOut};
use super::{LINGERING, State, Tcp, earlier};
use crate::fd::{Errno, Ready};
use crate::net::options::{self, Options};
use crate::net::wire::Wire;

/// What Linux's 15 retries come to, and the 8 that it allows a socket that has been closed.
const PATIENCE: Duration = Duration::from_millis(924_600);
const ORPHAN_PATIENCE: Duration = Duration::from_millis(102_200);

pub struct Connection {
    pub line: Line,
    pub sender: Sender,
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
    #[inline]
    pub fn is_calm(&self, options: &Options) -> bool {
        !self.awaits_acks() && self.sender.has_sent_all() && !options.is_on(options::KEEP_ALIVE)
    }

    #[inline]
    pub fn awaits_acks(&self) -> bool {
        self.sender.awaits_acks() || self.probes > 0
    }

    fn heard(&mut self, at: Time) {
        self.last_heard = self.last_heard.max(at);
        self.probes = 0;
    }

    fn patience(&self, options: &Options) -> Patience {
        match user_timeout(options) {
            Some(limit) => Patience::Total(limit),
            None if self.orphaned_at.is_some() => Patience::Silence(ORPHAN_PATIENCE),
            None => Patience::Silence(PATIENCE),
        }
    }

    /// When an orphan in FIN_WAIT2 stops waiting for the peer's FIN.
    #[inline]
    fn abandoned_at(&self) -> Option<Time> {
        let since = self.orphaned_at.filter(|_| self.sender.is_idle())?;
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

    fn keep_alive(&mut self, options: &Options, wire: &mut Wire) -> Result<(), TimedOut> {
        let now = clock::now();
        if self.next_probe(options).is_none_or(|at| at > now) {
            return Ok(());
        }
        // While anything is unacknowledged, the retransmission timer decides.
        if !self.sender.is_idle() {
            self.heard(now);
            return Ok(());
        }
        let is_dead = match user_timeout(options) {
            Some(limit) => self.probes > 0 && now - self.last_heard >= limit,
            None => self.probes >= options.tcp(options::KEEP_COUNT),
        };
        if is_dead {
            return Err(TimedOut);
        }
        (self.probes, self.probed_at) = (self.probes + 1, now);
        self.line.send(Content::Data(0..0), wire);
        Ok(())
    }
}

fn user_timeout(options: &Options) -> Option<Duration> {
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
            self.renewed |= Ready::OUT.when(self.common.shut_write && connection.sender.is_idle());
        }
    }

    /// Sends what can be sent, and moves on once both directions are done.
    #[inline(always)]
    pub(super) fn advance(&mut self, wire: &mut Wire) {
        let State::Open(connection) = &mut self.state else { return };
        let Connection { line, sender, .. } = &mut **connection;
        sender.transmit(line, &self.common.options, wire);
        if sender.is_finished && sender.is_idle() && self.has_peers_fin() {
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
            && !connection.sender.is_finished
        {
            connection.sender.finish();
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
            Content::Data(range) => {
                connection.heard(clock::now());
                let is_unwanted = self.common.shut_read && connection.sender.is_finished;
                self.receive_data(range, is_unwanted, wire);
            }
            Content::Ack(ack) => {
                connection.sender.expect(ack);
                self.absorb_acknowledgements();
            }
            Content::Lost(range) => connection.sender.note_loss(range),
            Content::SynAck(_) => connection.line.send(Content::Established, wire),
            Content::Established => {}
            Content::Reset => {
                let in_close_wait = !connection.sender.is_finished && self.has_peers_fin();
                let errno = if in_close_wait { libc::EPIPE } else { libc::ECONNRESET };
                self.end(Some(Errno(errno)), wire);
            }
        }
    }

    pub(super) fn hear_in_time_wait(&mut self, content: Content, wire: &mut Wire) {
        match content {
            Content::Data(_) => self.acknowledge(wire),
            Content::Reset => self.end(None, wire),
            _ => {}
        }
    }

    fn receive_data(&mut self, range: Range<u64>, is_unwanted: bool, wire: &mut Wire) {
        let Some(inbox) = &self.inbox else { return };
        if is_unwanted && inbox.borrow().has_new_data(&range) {
            return self.abort(Some(Errno(libc::ECONNRESET)), wire);
        }
        if inbox.borrow_mut().arrive(range) {
            self.renewed |= Ready::IN;
            if self.has_peers_fin() {
                self.common.shut(Shutdown::Read);
            }
        }
        self.acknowledge(wire);
    }

    pub(super) fn acknowledge(&mut self, wire: &mut Wire) {
        let line = match &mut self.state {
            State::Open(connection) => &mut connection.line,
            State::TimeWait { line, .. } => line,
            _ => return,
        };
        let Some(inbox) = &self.inbox else { return };
        let (mut inbox, path) = (inbox.borrow_mut(), line.path(wire));
        let window_end = inbox.advertise(&path, &self.common.options);
        line.acknowledge(&path, inbox.received(), window_end, wire);
    }

    pub(super) fn run_timers(&mut self, wire: &mut Wire) {
        let State::Open(connection) = &mut self.state else { return };
        let options = &self.common.options;
        let patience = connection.patience(options);
        let timed_out = Some(Errno(libc::ETIMEDOUT));
        if connection.abandoned_at().is_some_and(|at| at <= clock::now()) {
            self.end(None, wire);
        } else if connection.sender.run_timer(patience, &mut connection.line, wire).is_err() {
            self.end(timed_out, wire);
        } else if connection.keep_alive(options, wire).is_err() {
            self.abort(timed_out, wire);
        }
    }
}
