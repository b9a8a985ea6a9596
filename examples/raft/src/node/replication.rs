//! Copying the leader's log, and deciding what is committed.

use serde::{Deserialize, Serialize};
use sim_probes::sometimes;
use tokio::time::Instant;

use super::{Body, HEARTBEAT, Node, Role, election};
use crate::kv::Request;
use crate::log::{Change, Entry, Index, Term};
use crate::{Bug, NodeId};

#[derive(Serialize, Deserialize)]
pub(super) struct Append {
    /// The index and term of the entry before these.
    after: (Index, Term),
    entries: Vec<Entry>,
    commit: Index,
}

/// What a leader knows of a follower's log.
#[derive(Clone, Copy)]
pub(super) struct Progress {
    /// It is thought to agree up to here.
    guessed: Index,
    /// It is known to.
    matched: Index,
}

impl Progress {
    pub(super) fn guess(guessed: Index) -> Progress {
        Progress { guessed, matched: 0 }
    }
}

impl Node {
    pub(super) fn propose(&mut self, request: Option<Request>) {
        self.change(Change::Append(Entry { term: self.log.term, request }));
        self.replicate();
        self.commit();
    }

    pub(super) fn replicate(&mut self) {
        self.deadline = Instant::now() + HEARTBEAT;
        self.peers().for_each(|peer| self.send_entries(peer));
    }

    fn send_entries(&mut self, peer: NodeId) {
        let Some(&mut Progress { guessed, .. }) = self.progress(peer) else { return };
        let after = (guessed, self.log.term_at(guessed).expect("a leader's log only grows"));
        let entries = self.log.entries[guessed..].iter().take(self.config.batch).copied().collect();
        self.send(peer, Body::Append(Append { after, entries, commit: self.applied }));
    }

    pub(super) fn on_append(&mut self, leader: NodeId, append: Append) {
        self.role = Role::Follower { leader: Some(leader) };
        self.deadline = election::deadline();
        let (after, term) = append.after;
        let fits = |own: Term| own == term || self.has(Bug::UncheckedPrefix);
        if !self.log.term_at(after).is_some_and(fits) {
            return self.reject(leader, &append);
        }
        let up_to = after + append.entries.len();
        for (index, entry) in (after + 1..).zip(append.entries) {
            let own = self.log.term_at(index);
            if own != Some(entry.term) {
                sometimes!(own.is_some(), "a follower's entry is overwritten");
                self.truncate(index - 1);
                self.change(Change::Append(entry));
            }
        }
        if self.has(Bug::EagerTruncation) {
            self.truncate(up_to);
        }
        self.apply_up_to(append.commit.min(up_to));
        self.send(leader, Body::Accepted { up_to });
    }

    fn truncate(&mut self, length: Index) {
        if length < self.log.last_index() {
            self.change(Change::Truncate(length));
        }
    }

    pub(super) fn reject(&mut self, leader: NodeId, append: &Append) {
        self.send(
            leader,
            Body::Rejected { after: append.after.0, last_index: self.log.last_index() },
        );
    }

    pub(super) fn on_accepted(&mut self, peer: NodeId, up_to: Index) {
        let Some(progress) = self.progress(peer) else { return };
        progress.matched = progress.matched.max(up_to);
        let has_advanced = up_to > progress.guessed;
        progress.guessed = progress.guessed.max(up_to);
        self.commit();
        if has_advanced && up_to < self.log.last_index() {
            self.send_entries(peer);
        }
    }

    pub(super) fn on_rejected(&mut self, peer: NodeId, after: Index, last_index: Index) {
        if let Some(progress) = self.progress(peer).filter(|progress| progress.guessed == after) {
            progress.guessed = last_index.min(after.saturating_sub(1));
            self.send_entries(peer);
        }
    }

    fn commit(&mut self) {
        let Role::Leader { peers } = &self.role else { return };
        let own = self.log.last_index();
        let mut copies: Vec<_> = peers.values().map(|peer| peer.matched).chain([own]).collect();
        copies.sort_unstable();
        let index = copies[copies.len() - self.majority()];
        let is_own = self.log.term_at(index) == Some(self.log.term);
        sometimes!(!is_own && index > self.applied, "an earlier term's entry has a majority");
        if is_own || self.has(Bug::EarlierTermCommit) {
            self.apply_up_to(index);
        }
    }

    fn progress(&mut self, peer: NodeId) -> Option<&mut Progress> {
        let Role::Leader { peers } = &mut self.role else { return None };
        peers.get_mut(&peer)
    }
}
