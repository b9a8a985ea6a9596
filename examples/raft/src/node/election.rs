//! Choosing a leader.

use std::collections::BTreeSet;
use std::time::Duration;

use sim_probes::{buggify, sometimes};
use tokio::time::Instant;

use super::{Body, Event, Node, Progress, Role};
use crate::log::{Change, Index, Term};
use crate::{Bug, NodeId};

/// When to give up on hearing from a leader.
pub(super) fn deadline() -> Instant {
    // The spread is only there to make split votes rare.
    let millis = if buggify!(0.5) { 100 } else { rand::random_range(100..200) };
    Instant::now() + Duration::from_millis(millis)
}

impl Node {
    pub(super) fn follow_term(&mut self, term: Term) {
        self.change(Change::Term(term, None));
        if matches!(self.role, Role::Leader { .. }) {
            self.deadline = deadline();
        }
        self.role = Role::Follower { leader: None };
    }

    pub(super) fn stand_for_election(&mut self) {
        self.change(Change::Term(self.log.term + 1, Some(self.config.id)));
        let mut votes = BTreeSet::new();
        if let Role::Candidate { votes: earlier } = &self.role {
            sometimes!(earlier.len() > 1, "a candidate with some support stands again");
            votes.extend(earlier.iter().filter(|_| self.has(Bug::KeptVotes)));
        }
        self.role = Role::Candidate { votes };
        self.deadline = deadline();
        let (last_term, last_index) = (self.log.last_term(), self.log.last_index());
        for peer in self.peers() {
            self.send(peer, Body::AskForVote { last_term, last_index });
        }
        self.count_vote(self.config.id);
    }

    pub(super) fn vote(&mut self, candidate: NodeId, last_term: Term, last_index: Index) {
        let is_up_to_date = if self.has(Bug::LongestLogWins) {
            last_index >= self.log.last_index()
        } else {
            (last_term, last_index) >= (self.log.last_term(), self.log.last_index())
        };
        if is_up_to_date && self.log.voted_for.is_none_or(|chosen| chosen == candidate) {
            self.change(Change::Term(self.log.term, Some(candidate)));
            self.deadline = deadline();
            self.send(candidate, Body::Vote);
        }
    }

    pub(super) fn count_vote(&mut self, voter: NodeId) {
        let Role::Candidate { votes } = &mut self.role else { return };
        votes.insert(voter);
        if votes.len() >= self.majority() {
            let progress = Progress::guess(self.log.last_index());
            self.role = Role::Leader { peers: self.peers().map(|peer| (peer, progress)).collect() };
            self.output.events.push(Event::Elected(self.log.term));
            self.propose(None);
        }
    }
}
