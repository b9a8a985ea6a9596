//! The state machine, and what clients ask of it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Bug, NodeId};

/// Names a value.
pub type Key = u8;
/// What is stored. A key that was never written holds 0.
pub type Value = u64;

/// What a client wants. The answer to either is the key's value afterwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Op {
    /// Reads a key.
    Get(Key),
    /// Writes a key.
    Put(Key, Value),
}

/// An operation, named so that it takes effect once however often it is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    /// Who asks.
    pub client: u64,
    /// Counts the client's operations from 1.
    pub number: u64,
    /// What it asks.
    pub op: Op,
}

/// The answer to the request with this number.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Reply {
    /// It has taken effect.
    Done(u64, Value),
    /// Ask another node, perhaps this one.
    NotLeader(u64, Option<NodeId>),
}

/// The values, and each client's latest request.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Store {
    values: BTreeMap<Key, Value>,
    /// The request's number, and its answer.
    latest: BTreeMap<u64, (u64, Value)>,
}

impl Store {
    /// The value of `key` in this copy.
    pub fn get(&self, key: Key) -> Value {
        self.values.get(&key).copied().unwrap_or(0)
    }

    /// Carries out a committed request. There is no answer if its client has moved on.
    pub fn apply(&mut self, request: Request, bug: Option<Bug>) -> Option<Value> {
        if let Some(&(number, answer)) = self.latest.get(&request.client)
            && request.number <= number
            && bug != Some(Bug::RepeatedRetry)
        {
            return (request.number == number).then_some(answer);
        }
        let answer = match request.op {
            Op::Get(key) => self.get(key),
            Op::Put(key, value) => {
                self.values.insert(key, value);
                value
            }
        };
        self.latest.insert(request.client, (request.number, answer));
        Some(answer)
    }
}
