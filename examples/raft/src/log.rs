//! What a node must not forget.

use serde::{Deserialize, Serialize};

use crate::NodeId;
use crate::kv::Request;

pub type Term = u64;
/// Entries count from 1.
pub type Index = usize;

/// One step of the state machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// The term of the leader that made it.
    pub term: Term,
    /// `None` in the entry with which a leader opens its term.
    pub request: Option<Request>,
}

/// One change to a [`Log`].
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Change {
    Term(Term, Option<NodeId>),
    Append(Entry),
    /// Keeps this many entries.
    Truncate(Index),
}

#[derive(Default)]
pub struct Log {
    pub term: Term,
    pub voted_for: Option<NodeId>,
    pub entries: Vec<Entry>,
}

impl Log {
    pub fn change(&mut self, change: Change) {
        match change {
            Change::Term(term, voted_for) => (self.term, self.voted_for) = (term, voted_for),
            Change::Append(entry) => self.entries.push(entry),
            Change::Truncate(length) => self.entries.truncate(length),
        }
    }

    /// The changes that make an empty log into this one.
    pub fn changes(&self) -> Vec<Change> {
        let entries = self.entries.iter().copied().map(Change::Append);
        entries.chain([Change::Term(self.term, self.voted_for)]).collect()
    }

    pub fn last_index(&self) -> Index {
        self.entries.len()
    }

    /// `None` past the end.
    pub fn term_at(&self, index: Index) -> Option<Term> {
        if index == 0 { Some(0) } else { self.entries.get(index - 1).map(|entry| entry.term) }
    }

    pub fn last_term(&self) -> Term {
        self.entries.last().map_or(0, |entry| entry.term)
    }
}
