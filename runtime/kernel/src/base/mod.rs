//! The core: time, names, storage, the event queue, random streams and the digest.

#![forbid(unsafe_code)]

pub(crate) mod branch;
pub(crate) mod digest;
pub(crate) mod ids;
mod pace;
pub(crate) mod queue;
pub(crate) mod rng;
pub(crate) mod site;
pub mod slab;
pub(crate) mod time;

pub(crate) use branch::{Variation, Variations};
pub(crate) use digest::Digest;
pub(crate) use ids::{
    OfPool, OfTask, OfThread, PoolKey, SimId, TaskId, TaskKey, ThreadId, ThreadKey,
};
pub use pace::Pace;
pub(crate) use queue::Queue;
pub(crate) use slab::{Key, PACKED_BITS, Slab};
pub(crate) use time::nanos;
