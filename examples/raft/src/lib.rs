//! A key-value store replicated with Raft, written for plain tokio, and with eleven [`Bug`]s that
//! can be switched on. `tests/chaos` finds each of them without knowing of any.
//!
//! Nodes and clients talk over UDP. There are no snapshots and no changes of membership.

mod bug;
mod client;
pub mod kv;
mod log;
mod node;
mod server;
mod storage;
pub mod wire;

pub use bug::Bug;
pub use client::Client;
pub use log::Entry;
pub use node::{Config, Event};
pub use server::serve;

/// A node's place in the list of the cluster's addresses.
pub type NodeId = usize;
