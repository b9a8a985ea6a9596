//! The descriptors that a process uses to talk to itself: what an event loop is built from.

mod epoll;
mod eventfd;
mod pipe;
mod timerfd;

pub use epoll::{Epoll, Interest};
pub use eventfd::EventFd;
pub use pipe::pipe;
pub use timerfd::{Setting, TimerFd};

use std::io::IoSliceMut;

use sim_kernel::{Subsystem, with};

use crate::fd::{Errno, Readiness, Ready, Result};

/// These descriptions keep their own state. This is only for `with`, which delivers their wakes.
#[derive(Default)]
struct Announcer;

impl Subsystem for Announcer {}

fn announce(readiness: &Readiness, level: Ready, renewed: Ready) {
    with(|_: &mut Announcer| readiness.set(level, renewed));
}

/// Reads a descriptor that yields one 64-bit count at a time.
fn read_count(buffers: &mut [IoSliceMut<'_>], take: impl FnOnce() -> Result<u64>) -> Result<usize> {
    let count = buffers.first_mut().and_then(|buffer| buffer.first_chunk_mut());
    let count: &mut [u8; 8] = count.ok_or(Errno::INVAL)?;
    *count = take()?.to_ne_bytes();
    Ok(count.len())
}
