//! The random bytes that programs ask the system for.

use std::collections::BTreeMap;

use sim_kernel::{HostId, Rng, Subsystem, host, with};

/// Fills `bytes` from the current host's own stream of the seed. Never suspends.
pub fn fill(bytes: &mut [u8]) {
    // Libraries probe for `getrandom` with an empty buffer, once in the life of a real process.
    // That must leave no trace, or the first run in a process would differ from the others.
    if bytes.is_empty() {
        return;
    }
    let host = host::current();
    with(|Streams(streams): &mut Streams| {
        let stream = || Box::new(Rng::stream("entropy", host.index() as u64));
        streams.entry(host).or_insert_with(stream).fill(bytes);
    });
}

#[derive(Default)]
struct Streams(BTreeMap<HostId, Box<Rng>>);

impl Subsystem for Streams {}
