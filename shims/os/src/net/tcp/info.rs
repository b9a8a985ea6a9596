//! The options that show the state of a TCP socket.

use libc::{IPPROTO_TCP, SOL_SOCKET, c_int};

use super::sender::Sender;
use super::{State, Tcp};
use crate::net::delay::Delay;
use crate::net::options::{self, Name, Value};

impl Tcp {
    pub(super) fn state_option(&self, name: Name) -> Option<Value> {
        let is_tuned = self.common.options.chosen(name).is_none();
        let number = match (name, &self.state) {
            ((IPPROTO_TCP, libc::TCP_INFO), _) => return Some(Value::Bytes(self.info())),
            ((SOL_SOCKET, libc::SO_ACCEPTCONN), State::Listening(_)) => 1,
            (options::MAX_SEGMENT, State::Open(open)) => open.sender.segment_size,
            (options::SEND_BUFFER, State::Open(open)) => open.sender.outbox.capacity(),
            (options::RECEIVE_BUFFER, _) if is_tuned => self.inbox.as_ref()?.borrow().window.size(),
            _ => return None,
        };
        Some(Value::Int(number as c_int))
    }

    /// A `struct tcp_info`, up to `tcpi_total_retrans`.
    fn info(&self) -> Vec<u8> {
        const SIZE: usize = 104;
        let mut info = vec![0; SIZE];
        info[0] = self.linux_state();
        let fields = match &self.state {
            State::Open(connection) => sender_fields(&connection.sender).to_vec(),
            // A listener shows its queue in `tcpi_unacked` and `tcpi_sacked`.
            State::Listening(own) => vec![(24, own.queue.len() as u64), (28, own.backlog as u64)],
            _ => Vec::new(),
        };
        for (offset, value) in fields {
            let value = u32::try_from(value).unwrap_or(u32::MAX);
            info[offset..][..4].copy_from_slice(&value.to_ne_bytes());
        }
        info
    }

    /// The number of the state in `<netinet/tcp.h>`.
    fn linux_state(&self) -> u8 {
        match &self.state {
            State::Open(connection) => {
                let outbox = &connection.sender.outbox;
                match (outbox.is_finished, self.has_peers_fin()) {
                    (false, false) => 1,
                    (true, false) if outbox.is_idle() => 5,
                    (true, false) => 4,
                    (false, true) => 8,
                    (true, true) => 9,
                }
            }
            State::Opening(_) => 2,
            State::Closed | State::TimeWait { .. } => 7,
            State::Listening(_) => 10,
        }
    }
}

/// The offsets and values of `tcpi_rto`, `snd_mss`, `rcv_mss`, `unacked`, `rtt`, `rttvar` and
/// `snd_cwnd`.
fn sender_fields(sender: &Sender) -> [(usize, u64); 7] {
    let micros = |delay: Delay| delay.0 / 1000;
    [
        (8, micros(sender.round_trip.timeout())),
        (16, sender.segment_size),
        (20, sender.largest_segment),
        (24, sender.in_flight()),
        (68, micros(sender.round_trip.smoothed)),
        (72, micros(sender.round_trip.variation)),
        (80, sender.congestion.window()),
    ]
}
