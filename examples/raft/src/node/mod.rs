//! Raft itself, without any input or output.

mod election;
mod replication;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sim_probes::sometimes;
use tokio::time::Instant;

use crate::kv::{Op, Reply, Request, Store};
use crate::log::{Change, Entry, Index, Log, Term};
use crate::{Bug, NodeId};
use replication::{Append, Progress};

const HEARTBEAT: Duration = Duration::from_millis(40);

/// What a node is told.
#[derive(Clone, Debug)]
pub struct Config {
    /// Which of `nodes` it is.
    pub id: NodeId,
    /// The whole cluster.
    pub nodes: Vec<IpAddr>,
    /// Where it keeps its log.
    pub folder: PathBuf,
    /// The most entries in one message, from 1 to 64.
    pub batch: usize,
    /// The mistake to make.
    pub bug: Option<Bug>,
}

/// What a node tells whoever watches it.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// This is now its log, safe on disk.
    Saved(&'a [Entry]),
    /// It leads this term.
    Elected(Term),
    /// It has carried out the entry at this index.
    Applied(Index, Entry),
}

#[derive(Serialize, Deserialize)]
pub struct Message {
    from: NodeId,
    term: Term,
    body: Body,
}

#[derive(Serialize, Deserialize)]
enum Body {
    AskForVote { last_term: Term, last_index: Index },
    Vote,
    Append(Append),
    Accepted { up_to: Index },
    Rejected { after: Index, last_index: Index },
}

enum Role {
    Follower { leader: Option<NodeId> },
    Candidate { votes: BTreeSet<NodeId> },
    Leader { peers: BTreeMap<NodeId, Progress> },
}

/// What is to be done on the node's behalf, in this order.
#[derive(Default)]
pub struct Output {
    pub changes: Vec<Change>,
    pub events: Vec<Event<'static>>,
    pub messages: Vec<(NodeId, Message)>,
    pub replies: Vec<(SocketAddr, Reply)>,
}

pub struct Node {
    config: Config,
    log: Log,
    role: Role,
    /// Of the next heartbeat, or else of the next election.
    deadline: Instant,
    applied: Index,
    store: Store,
    /// The clients that wait for an answer from this node.
    waiting: BTreeMap<u64, SocketAddr>,
    output: Output,
}

impl Node {
    pub fn new(config: Config, log: Log) -> Node {
        Node {
            config,
            log,
            role: Role::Follower { leader: None },
            deadline: election::deadline(),
            applied: 0,
            store: Store::default(),
            waiting: BTreeMap::new(),
            output: Output::default(),
        }
    }

    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    pub fn entries(&self) -> &[Entry] {
        &self.log.entries
    }

    pub fn take_output(&mut self) -> Output {
        mem::take(&mut self.output)
    }

    pub fn on_deadline(&mut self) {
        match self.role {
            Role::Leader { .. } => self.replicate(),
            _ => self.stand_for_election(),
        }
    }

    pub fn on_message(&mut self, Message { from, term, body }: Message) {
        if term > self.log.term {
            self.follow_term(term);
        }
        match body {
            // The answer carries the newer term, which deposes the sender.
            Body::Append(append) if term < self.log.term => self.reject(from, &append),
            Body::Vote if term < self.log.term => {
                sometimes!(matches!(self.role, Role::Candidate { .. }), "a vote comes a term late");
                if self.has(Bug::LateVote) {
                    self.count_vote(from);
                }
            }
            _ if term < self.log.term => {}
            Body::AskForVote { last_term, last_index } => self.vote(from, last_term, last_index),
            Body::Vote => self.count_vote(from),
            Body::Append(append) => self.on_append(from, append),
            Body::Accepted { up_to } => self.on_accepted(from, up_to),
            Body::Rejected { after, last_index } => self.on_rejected(from, after, last_index),
        }
    }

    pub fn on_request(&mut self, request: Request, from: SocketAddr) {
        let reply = match (&self.role, request.op) {
            (Role::Follower { leader }, _) => Reply::NotLeader(request.number, *leader),
            (Role::Candidate { .. }, _) => Reply::NotLeader(request.number, None),
            (Role::Leader { .. }, Op::Get(key))
                if self.has(Bug::StaleRead) && self.is_settled() =>
            {
                Reply::Done(request.number, self.store.get(key))
            }
            (Role::Leader { .. }, _) => {
                self.waiting.insert(request.client, from);
                return self.propose(Some(request));
            }
        };
        self.output.replies.push((from, reply));
    }

    /// Whether it has applied an entry of its own term, and so all that came before.
    fn is_settled(&self) -> bool {
        self.log.term_at(self.applied) == Some(self.log.term)
    }

    fn apply_up_to(&mut self, commit: Index) {
        while self.applied < commit.min(self.log.last_index()) {
            let entry = self.log.entries[self.applied];
            self.applied += 1;
            self.output.events.push(Event::Applied(self.applied, entry));
            if let Some(request) = entry.request
                && let Some(value) = self.store.apply(request, self.config.bug)
                && let Some(client) = self.waiting.remove(&request.client)
            {
                self.output.replies.push((client, Reply::Done(request.number, value)));
            }
        }
    }

    fn change(&mut self, change: Change) {
        self.log.change(change);
        self.output.changes.push(match change {
            Change::Term(term, _) if self.has(Bug::ForgottenVote) => Change::Term(term, None),
            Change::Truncate(_) if self.has(Bug::UnsavedTruncation) => return,
            _ => change,
        });
    }

    fn send(&mut self, to: NodeId, body: Body) {
        let message = Message { from: self.config.id, term: self.log.term, body };
        self.output.messages.push((to, message));
    }

    fn peers(&self) -> impl Iterator<Item = NodeId> + use<> {
        let id = self.config.id;
        (0..self.config.nodes.len()).filter(move |&peer| peer != id)
    }

    fn majority(&self) -> usize {
        self.config.nodes.len() / 2 + 1
    }

    fn has(&self, bug: Bug) -> bool {
        self.config.bug == Some(bug)
    }
}
