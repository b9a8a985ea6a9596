//! The core: time, names, storage, the event queue, random streams and the digest.

#![forbid(unsafe_code)]

pub(crate) mod digest;
pub(crate) mod ids;
pub(crate) mod queue;
pub(crate) mod rng;
pub(crate) mod site;
pub mod slab;
pub(crate) mod time;
