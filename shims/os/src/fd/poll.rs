//! Waiting on several descriptors at once.

use std::future::poll_fn;
use std::os::fd::RawFd;
use std::task::Poll;

use sim_kernel::cpu;

use super::{Ready, Restart, Result, Wait, WatchKey, get};

/// One descriptor in a call to [`poll`].
#[derive(Clone, Copy, Debug)]
pub struct PollEntry {
    /// The descriptor.
    pub fd: RawFd,
    /// What the caller waits for.
    pub interest: Ready,
    /// What holds.
    pub ready: Ready,
}

/// Waits until some entry is ready, as `poll(2)` does, and returns how many are.
pub fn poll(entries: &mut [PollEntry], wait: Wait) -> Result<usize> {
    cpu::catch_up();
    let ready = scan(entries);
    if ready > 0 || wait == Wait::Never {
        return Ok(ready);
    }
    let files: Vec<_> =
        entries.iter().filter_map(|entry| Some((get(entry.fd).ok()?, entry.interest))).collect();
    // A descriptor may be listed twice, so each listing has a key of its own.
    let watched = || {
        files
            .iter()
            .filter_map(|listing| Some((listing.0.readiness()?, WatchKey::of(listing), listing.1)))
    };
    let some_ready = poll_fn(|context| match scan(entries) {
        0 => {
            watched()
                .for_each(|(of, key, interest)| of.watch_in_call(key, interest, context.waker()));
            Poll::Pending
        }
        ready => Poll::Ready(ready),
    });
    let ready = crate::block_on("poll", wait.deadline(), Restart::Never, some_ready);
    watched().for_each(|(of, key, _)| of.unwatch(key));
    watched().for_each(|(of, ..)| of.call_returned());
    Ok(ready?.unwrap_or(0))
}

fn scan(entries: &mut [PollEntry]) -> usize {
    let mut ready = 0;
    for entry in entries {
        let level = get(entry.fd).map_or(Ready::NVAL, |file| file.level());
        entry.ready = level.reported_to(entry.interest);
        ready += usize::from(!entry.ready.is_empty());
    }
    ready
}
