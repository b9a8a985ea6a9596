//! Raft's promises, checked across the nodes as they run.

use std::collections::BTreeMap;

use sim_raft::{Entry, Event, NodeId};

#[derive(Default)]
pub struct Referee {
    leaders: BTreeMap<u64, NodeId>,
    /// The first node to apply each index, and what it applied.
    applied: BTreeMap<usize, (NodeId, Entry)>,
    /// The terms of each node's entries.
    logs: BTreeMap<NodeId, Vec<u64>>,
}

impl Referee {
    pub fn check(&mut self, node: NodeId, cluster_size: usize, event: Event) {
        match event {
            Event::Saved(log) => {
                self.logs.insert(node, log.iter().map(|entry| entry.term).collect());
            }
            Event::Elected(term) => {
                let first = *self.leaders.entry(term).or_insert(node);
                assert!(first == node, "n{first} and n{node} both lead term {term}");
            }
            Event::Applied(index, entry) => match self.applied.get(&index) {
                Some((first, agreed)) => assert!(
                    entry == *agreed,
                    "n{first} and n{node} applied different entries at index {index}\n  \
                     {agreed:?}\n  {entry:?}"
                ),
                None => {
                    self.applied.insert(index, (node, entry));
                    self.check_is_final(index, entry, cluster_size);
                }
            },
        }
    }

    /// Every future leader has a committed entry, so no node without it may be able to win.
    fn check_is_final(&self, index: usize, entry: Entry, cluster_size: usize) {
        let log = |node| self.logs.get(&node).map_or(&[][..], Vec::as_slice);
        let recency = |node| (log(node).last(), log(node).len());
        for node in (0..cluster_size).filter(|&node| log(node).get(index - 1) != Some(&entry.term))
        {
            let voters = (0..cluster_size).filter(|&voter| recency(voter) <= recency(node)).count();
            assert!(
                voters <= cluster_size / 2,
                "entry {index} is committed, but n{node} lacks it and could still be elected"
            );
        }
    }
}
