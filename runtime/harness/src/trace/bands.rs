//! Turns changes of faults into bands that have a start and an end.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::timeline::{Lane, WORLD};

/// A band names this many of the hosts at the far end of its links.
const MAX_NAMED: usize = 4;

/// A band that bears on more hosts counts as bearing on all.
const MAX_CONCERNED: usize = 32;

/// A fault, for as long as it stayed the same.
pub(super) struct Band {
    pub(super) lane: usize,
    /// The other hosts that it bears on. The world stands for all.
    pub(super) hosts: Rc<[usize]>,
    pub(super) start: u64,
    pub(super) end: u64,
    /// Bands of one kind have one colour.
    pub(super) kind: String,
    pub(super) text: String,
}

struct Open {
    start: u64,
    state: String,
    peers: Peers,
}

#[derive(Clone, PartialEq)]
enum Peers {
    /// The fault is of the host itself.
    None,
    All,
    These(Rc<[usize]>),
}

#[derive(Default)]
pub(super) struct Bands {
    open: BTreeMap<(String, usize), Vec<Open>>,
    closed: Vec<Band>,
}

/// One change: when, of which kind of fault, and to which state. An empty state ends the fault.
#[derive(Clone, Copy)]
pub(super) struct Change<'a> {
    pub(super) time: u64,
    pub(super) kind: &'a str,
    pub(super) state: &'a str,
}

impl Bands {
    pub(super) fn change_host(&mut self, lane: usize, change: Change, lanes: &[Lane]) {
        self.change(lane, &Peers::None, change, lanes);
    }

    /// A link's fault is shown at the host that it leads from, and that of all links on the
    /// world's lane. `None` is all hosts.
    pub(super) fn change_links(
        &mut self,
        (from, to): (Option<Vec<usize>>, Option<Vec<usize>>),
        change: Change,
        lanes: &[Lane],
    ) {
        let peers = to.map_or(Peers::All, |hosts| Peers::These(hosts.into()));
        if from.is_none() && peers == Peers::All {
            let of_kind = (change.kind.to_owned(), WORLD + 1)..(change.kind.to_owned(), usize::MAX);
            for lane in self.open.range(of_kind).map(|(key, _)| key.1).collect::<Vec<_>>() {
                self.change(lane, &peers, Change { state: "", ..change }, lanes);
            }
            return self.change(WORLD, &peers, change, lanes);
        }
        for lane in from.unwrap_or_else(|| (WORLD + 1..lanes.len()).collect()) {
            self.change(lane, &peers, change, lanes);
        }
    }

    /// All the bands, with those still open ending at `time`.
    pub(super) fn finish(mut self, time: u64, lanes: &[Lane]) -> Vec<Band> {
        for ((kind, lane), open) in std::mem::take(&mut self.open) {
            open.iter().for_each(|open| self.close(lane, open, (time, &kind), lanes));
        }
        self.closed.sort_by_key(|band| band.start);
        self.closed
    }

    fn change(&mut self, lane: usize, peers: &Peers, change: Change, lanes: &[Lane]) {
        let Change { time, kind, state } = change;
        let key = (kind.to_owned(), lane);
        let mut open = self.open.remove(&key).unwrap_or_default();
        let is_known = open.iter().any(|old| old.peers == *peers && old.state == state);
        if !is_known {
            open.retain_mut(|old| {
                let left = old.peers.without(peers, lane, lanes.len());
                if left.as_ref() != Some(&old.peers) {
                    self.close(lane, old, (time, kind), lanes);
                    old.start = time;
                }
                left.map(|left| old.peers = left).is_some()
            });
            if !state.is_empty() && !matches!(peers, Peers::These(hosts) if hosts[..] == [lane]) {
                open.push(Open { start: time, state: state.to_owned(), peers: peers.clone() });
            }
        }
        if !open.is_empty() {
            self.open.insert(key, open);
        }
    }

    fn close(&mut self, lane: usize, open: &Open, (end, kind): (u64, &str), lanes: &[Lane]) {
        let state = &open.state;
        let text = match &open.peers {
            Peers::None => state.clone(),
            Peers::All if lane == WORLD => format!("{state}: all links"),
            Peers::All => format!("{state} → all"),
            Peers::These(hosts) => format!("{state} → {}", names(hosts, lane, lanes)),
        };
        // Changing many links one by one passes through states that last no time.
        if end > open.start || open.peers == Peers::None {
            let (start, kind) = (open.start, kind.to_owned());
            let hosts = match &open.peers {
                Peers::None => [].into(),
                Peers::These(hosts) if hosts.len() <= MAX_CONCERNED => hosts.clone(),
                _ => [WORLD].into(),
            };
            self.closed.push(Band { lane, hosts, start, end: end.max(start), kind, text });
        }
    }
}

impl Peers {
    /// What is left of the peers of `lane` once `other` are taken away, if anything is.
    fn without(&self, other: &Self, lane: usize, count: usize) -> Option<Self> {
        let Self::These(taken) = other else { return None };
        let stays = |host: &usize| *host != lane && taken.binary_search(host).is_err();
        let left: Rc<[usize]> = match self {
            Self::None => return None,
            Self::All => (WORLD + 1..count).filter(stays).collect(),
            Self::These(hosts) if hosts.iter().all(stays) => hosts.clone(),
            Self::These(hosts) => hosts.iter().copied().filter(stays).collect(),
        };
        (!left.is_empty()).then_some(Self::These(left))
    }
}

fn names(hosts: &[usize], own: usize, lanes: &[Lane]) -> String {
    let others = hosts.iter().filter(|&&host| host != own).take(MAX_NAMED);
    let named: Vec<_> = others.map(|&host| lanes[host].name.as_str()).collect();
    match hosts.len() - usize::from(hosts.binary_search(&own).is_ok()) - named.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}
