//! What has to be sent again.
//!
//! The wire reports each loss at once, but the sender acts on it only when Linux would know: when
//! a later packet is acknowledged, or the timer runs out. That stands in for selective
//! acknowledgements, and needs no record of the packets that arrive.

use std::collections::VecDeque;
use std::ops::Range;

/// Positions that did not arrive.
pub struct Loss {
    pub range: Range<u64>,
    /// The number of the last packet that carried them.
    pub packet: u64,
}

#[derive(Default)]
pub struct Losses {
    unnoticed: Vec<Loss>,
    /// In order, with neighbours joined.
    noticed: VecDeque<Range<u64>>,
}

impl Losses {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.unnoticed.is_empty() && self.noticed.is_empty()
    }

    pub fn add(&mut self, loss: Loss) {
        self.unnoticed.push(loss);
    }

    /// Forgets what has arrived after all, as a packet that was held does.
    pub fn forget_before(&mut self, position: u64) {
        self.unnoticed.retain(|loss| loss.range.end > position);
        while self.noticed.pop_front_if(|range| range.end <= position).is_some() {}
    }

    pub fn has_unnoticed_up_to(&self, packet: u64) -> bool {
        self.unnoticed.iter().any(|loss| loss.packet <= packet)
    }

    /// Notices the losses among the packets up to `packet`, and returns whether there were any.
    pub fn notice_up_to(&mut self, packet: u64) -> bool {
        let lost: Vec<Loss> = self.unnoticed.extract_if(.., |loss| loss.packet <= packet).collect();
        lost.iter().for_each(|loss| self.notice(loss.range.clone()));
        !lost.is_empty()
    }

    /// Notices the loss of the last `size` positions before `end`, if they are lost.
    pub fn notice_tail(&mut self, end: u64, size: u64) -> bool {
        let Some(at) = self.unnoticed.iter().position(|loss| loss.range.end == end) else {
            return false;
        };
        let rest = &mut self.unnoticed[at].range;
        rest.end = end.saturating_sub(size).max(rest.start);
        let tail = rest.end..end;
        self.unnoticed.retain(|loss| !loss.range.is_empty());
        self.notice(tail);
        true
    }

    #[inline(always)]
    pub fn next(&self) -> Option<Range<u64>> {
        self.noticed.front().cloned()
    }

    /// The part of [`next`](Self::next) before `end` has been sent again.
    pub fn resent(&mut self, end: u64) {
        if self.noticed.pop_front_if(|range| range.end == end).is_none() {
            self.noticed[0].start = end;
        }
    }

    fn notice(&mut self, range: Range<u64>) {
        let first = self.noticed.partition_point(|known| known.end < range.start);
        let last = self.noticed.partition_point(|known| known.start <= range.end);
        let join = |a: Range<u64>, b: Range<u64>| a.start.min(b.start)..a.end.max(b.end);
        let joined = self.noticed.drain(first..last).fold(range, join);
        self.noticed.insert(first, joined);
    }
}
