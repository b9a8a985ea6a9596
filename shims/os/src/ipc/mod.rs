//! The descriptors that a process uses to talk to itself: what an event loop is built from.

mod cpu_clock;
mod epoll;
mod eventfd;
mod pipe;
mod timer;

pub use cpu_clock::CpuClock;
pub use epoll::{Epoll, Interest};
pub use eventfd::EventFd;
pub use pipe::{Pipe, PipeEnd, pipe};
pub use timer::{Base, Timer, TimerFd};

use crate::fd::{Errno, Readiness, Ready, Result};
use crate::memory::Sink;

fn announce(readiness: &Readiness, level: Ready, renewed: Ready) {
    if level != readiness.level() || !renewed.is_empty() {
        crate::with(|_| readiness.set(level, renewed));
    }
}

/// Reads a descriptor that yields one 64-bit count at a time.
fn read_count(into: &mut Sink<'_, '_>, take: impl FnOnce() -> Result<u64>) -> Result<usize> {
    if into.room() < size_of::<u64>() {
        return Err(Errno::INVAL);
    }
    Ok(into.put(&take()?.to_ne_bytes()))
}
