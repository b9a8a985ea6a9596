//! Changes to directories that have not been synced.
//!
//! Each operation reaches the disk whole or not at all, and in any order, except that it takes
//! along the earlier ones without which the tree would make no sense.

use std::collections::{BTreeSet, VecDeque};
use std::mem;

use super::inode::Ino;
use crate::fs::metadata::Name;

/// One directory entry, before and after.
pub(super) struct Change {
    pub directory: Ino,
    pub name: Name,
    pub before: Option<Ino>,
    pub after: Option<Ino>,
}

/// A creation, link, removal or rename.
pub(super) struct Operation {
    pub changes: Vec<Change>,
    /// What lost a name and got no other.
    pub removed: Option<Ino>,
    /// For a move between directories, the destination and those above it. Were they to lose
    /// their places while the move survived, a file that was safe would vanish with them.
    pub anchors: Vec<Ino>,
}

impl Operation {
    pub fn touches(&self, directory: Ino) -> bool {
        self.changes.iter().any(|change| change.directory == directory)
    }
}

#[derive(Default)]
pub(super) struct Journal {
    /// Oldest first, each with a serial number.
    pending: VecDeque<(u64, Operation)>,
    next_serial: u64,
}

impl Journal {
    pub fn len(&self) -> usize {
        self.pending.len()
    }

    /// Every operation so far has a lower serial number, and every later one this or a higher.
    pub fn next_serial(&self) -> u64 {
        self.next_serial
    }

    pub fn push(&mut self, operation: Operation) {
        self.pending.push_back((self.next_serial, operation));
        self.next_serial += 1;
    }

    /// Whether the making of the entry that `left` takes away is among them.
    pub fn has_made(&self, left: &Change) -> bool {
        let made = |it: &Change| {
            (it.after, it.directory, &it.name) == (left.before, left.directory, &left.name)
        };
        self.pending.iter().rev().any(|(_, it)| matches!(&it.changes[..], [only] if made(only)))
    }

    pub fn pop_oldest(&mut self) -> Option<Operation> {
        self.pending.pop_front().map(|(_, operation)| operation)
    }

    /// Empties the journal, oldest first.
    pub fn drain(&mut self) -> Vec<Operation> {
        self.pending.drain(..).map(|(_, operation)| operation).collect()
    }

    /// Takes out the operations that are `chosen`, and those they need. Asks newest first.
    pub fn take(&mut self, mut chosen: impl FnMut(u64, &Operation) -> bool) -> Vec<Operation> {
        let (mut needs, mut taken) = (Needs::default(), Vec::new());
        for (serial, operation) in mem::take(&mut self.pending).into_iter().rev() {
            if chosen(serial, &operation) || needs.includes(&operation) {
                needs.extend(&operation);
                taken.push(operation);
            } else {
                self.pending.push_front((serial, operation));
            }
        }
        taken
    }
}

/// What some operations require of those before them.
#[derive(Default)]
struct Needs {
    entries: BTreeSet<(Ino, Name)>,
    emptied: BTreeSet<Ino>,
    placed: BTreeSet<Ino>,
}

impl Needs {
    fn extend(&mut self, operation: &Operation) {
        let changes = operation.changes.iter();
        self.entries.extend(changes.map(|change| (change.directory, change.name.clone())));
        self.emptied.extend(operation.removed);
        self.placed.extend(&operation.anchors);
    }

    fn includes(&self, earlier: &Operation) -> bool {
        earlier.changes.iter().any(|change| {
            self.entries.contains(&(change.directory, change.name.clone()))
                || self.emptied.contains(&change.directory)
                || change.after.is_some_and(|ino| self.placed.contains(&ino))
        })
    }
}
