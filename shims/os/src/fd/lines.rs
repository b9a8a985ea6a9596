//! Threads that wait for the same connection, datagram or bytes. As on Linux, only the first is woken.
//!
//! Each process has a line of its own, since one that is dead or paused would let nobody past.

use std::collections::VecDeque;
use std::task::Waker;

use libc::pid_t;

#[derive(Default)]
pub(super) struct Lines(Vec<Line>);

/// Whose threads are in a line. The two differ within `sim::shared`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Party {
    pub(super) process: pid_t,
    /// For whom their calls keep the file open.
    pub(super) owner: pid_t,
}

struct Line {
    party: Party,
    /// How many have joined and not left, asleep or not.
    members: usize,
    asleep: VecDeque<(u64, Waker)>,
    next_number: u64,
}

/// A place in a line.
#[derive(Clone, Copy)]
pub(super) struct Ticket {
    party: Party,
    number: u64,
}

impl Lines {
    pub(super) fn join(&mut self, party: Party, waker: Waker) -> Ticket {
        let line = match self.position(party) {
            Some(at) => &mut self.0[at],
            None => self.0.push_mut(Line { party, members: 0, asleep: [].into(), next_number: 0 }),
        };
        let number = line.next_number;
        line.asleep.push_back((number, waker));
        (line.members, line.next_number) = (line.members + 1, number + 1);
        Ticket { party, number }
    }

    pub(super) fn is_asleep(&self, Ticket { party, number }: Ticket) -> bool {
        self.position(party).and_then(|at| self.0[at].place_of(number)).is_some()
    }

    pub(super) fn leave(&mut self, Ticket { party, number }: Ticket) {
        let at = self.position(party).expect("a line lasts as long as it has members");
        let line = &mut self.0[at];
        line.place_of(number).and_then(|place| line.asleep.remove(place));
        line.members -= 1;
        if line.members == 0 {
            self.0.remove(at);
        }
    }

    pub(super) fn has(&self, owner: pid_t) -> bool {
        self.0.iter().any(|line| line.party.owner == owner)
    }

    /// Takes the first sleeper of each.
    pub(super) fn next(&mut self) -> impl Iterator<Item = Waker> {
        self.0.iter_mut().filter_map(|line| Some(line.asleep.pop_front()?.1))
    }

    /// The same, but for those in which somebody is awake already.
    pub(super) fn next_of_idle(&mut self) -> impl Iterator<Item = Waker> {
        let idle = self.0.iter_mut().filter(|line| line.asleep.len() == line.members);
        idle.filter_map(|line| Some(line.asleep.pop_front()?.1))
    }

    fn position(&self, party: Party) -> Option<usize> {
        self.0.iter().position(|line| line.party == party)
    }
}

impl Line {
    fn place_of(&self, number: u64) -> Option<usize> {
        self.asleep.binary_search_by_key(&number, |&(number, _)| number).ok()
    }
}
