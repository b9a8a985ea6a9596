//! Whether the clients could have got their answers from a single copy of the store.
//!
//! Keys are independent, so each is checked alone. The search puts one call after another into an
//! order, and remembers where it has been. A client has one call under way at a time, so a place
//! in the search is just how many calls of each are in the order, and the value.

use std::collections::BTreeSet;

use sim_raft::kv::{Key, Op, Value};

/// An operation that was answered. The times only need to be in order.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub op: Op,
    pub answer: Value,
    pub began: u64,
    pub ended: u64,
}

impl Call {
    fn key(&self) -> Key {
        let (Op::Get(key) | Op::Put(key, _)) = self.op;
        key
    }

    /// The value after it, if it can come when the key holds `value`.
    fn after(&self, value: Value) -> Option<Value> {
        let value = if let Op::Put(_, written) = self.op { written } else { value };
        (value == self.answer).then_some(value)
    }
}

/// Takes each client's calls in order. The error says where the search got furthest.
pub fn check(clients: &[Vec<Call>]) -> Result<(), String> {
    let keys: BTreeSet<Key> = clients.iter().flatten().map(Call::key).collect();
    keys.into_iter().try_for_each(|key| {
        let on_key = |calls: &Vec<Call>| calls.iter().filter(|c| c.key() == key).copied().collect();
        check_key(&clients.iter().map(on_key).collect::<Vec<_>>())
    })
}

fn check_key(clients: &[Vec<Call>]) -> Result<(), String> {
    let next_calls = |done: &[usize]| -> Vec<(usize, Call)> {
        (0..clients.len()).filter_map(|c| Some((c, *clients[c].get(done[c])?))).collect()
    };
    let mut to_visit = vec![(vec![0; clients.len()], 0)];
    let mut seen = BTreeSet::from_iter(to_visit.clone());
    while let Some((done, value)) = to_visit.pop() {
        let next = next_calls(&done);
        let Some(first_end) = next.iter().map(|(_, call)| call.ended).min() else { return Ok(()) };
        for (client, call) in next.into_iter().filter(|(_, call)| call.began < first_end) {
            let Some(value) = call.after(value) else { continue };
            let mut done = done.clone();
            done[client] += 1;
            if seen.insert((done.clone(), value)) {
                to_visit.push((done, value));
            }
        }
    }
    let furthest = seen.into_iter().max_by_key(|(done, _)| done.iter().sum::<usize>());
    let (done, value) = furthest.expect("the search has a start");
    let stuck = next_calls(&done).into_iter().map(|(c, call)| format!("\n  client {c}: {call:?}"));
    Err(format!(
        "with the value at {value}, none of these can be next:{}",
        String::from_iter(stuck)
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn put(value: Value, began: u64, ended: u64) -> Call {
        Call { op: Op::Put(0, value), answer: value, began, ended }
    }

    fn get(answer: Value, began: u64, ended: u64) -> Call {
        Call { op: Op::Get(0), answer, began, ended }
    }

    #[test]
    fn calls_that_overlap_may_come_in_either_order() {
        for last in [1, 2] {
            check(&[vec![put(1, 0, 3)], vec![put(2, 1, 2), get(last, 4, 5)]]).unwrap();
        }
        check(&[vec![put(1, 0, 9)], vec![get(0, 1, 2), get(1, 3, 4)]]).unwrap();
    }

    #[test]
    fn a_read_sees_every_write_that_has_ended() {
        check(&[vec![put(1, 0, 1)], vec![get(0, 2, 3)]]).unwrap_err();
    }

    #[test]
    fn a_value_that_was_seen_is_not_unseen() {
        check(&[vec![put(1, 0, 9)], vec![get(1, 1, 2)], vec![get(0, 3, 4)]]).unwrap_err();
    }

    #[test]
    fn a_write_takes_effect_once() {
        let other = vec![get(1, 1, 2), put(2, 3, 4), get(1, 5, 6)];
        check(&[vec![put(1, 0, 9)], other]).unwrap_err();
    }

    #[test]
    fn keys_are_independent() {
        check(&[vec![put(1, 0, 1), Call { op: Op::Get(1), ..get(0, 2, 3) }]]).unwrap();
    }
}
