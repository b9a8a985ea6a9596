//! The readiness of descriptors, which tokio's own sockets and `AsyncFd` are built on.

mod real;
mod registration;
mod simulated;
mod transfer;

pub use registration::{Event, Registration};
pub use transfer::ShortRead;

use sim_os::fd::Ready;

/// A set of the bits below, which are those of tokio's `Ready`.
pub type Bits = usize;

/// A read would not block.
pub const READABLE: Bits = 1 << 0;
/// A write would not block.
pub const WRITABLE: Bits = 1 << 1;
/// There will be nothing more to read.
pub const READ_CLOSED: Bits = 1 << 2;
/// Nothing more can be written.
pub const WRITE_CLOSED: Bits = 1 << 3;
/// There is urgent data.
pub const PRIORITY: Bits = 1 << 4;
/// An error is pending.
pub const ERROR: Bits = 1 << 5;

/// What a reader waits for.
pub const READING: Bits = READABLE | READ_CLOSED;
/// What a writer waits for.
pub const WRITING: Bits = WRITABLE | WRITE_CLOSED;

/// The events to ask `poll` for, to learn about `wanted`.
#[inline]
fn interest_in(wanted: Bits) -> Ready {
    (Ready::IN | Ready::RDHUP).when(wanted & READABLE != 0)
        | Ready::OUT.when(wanted & WRITABLE != 0)
        | Ready::PRI.when(wanted & PRIORITY != 0)
}

/// Reads `poll` events as mio does.
fn bits_of(events: Ready) -> Bits {
    let has = |event| events.intersects(event);
    let bit = |bit, holds| if holds { bit } else { 0 };
    let cannot_write = has(Ready::OUT) && has(Ready::ERR) || events == Ready::ERR;
    bit(READABLE, has(Ready::IN | Ready::PRI))
        | bit(WRITABLE, has(Ready::OUT))
        | bit(READ_CLOSED, has(Ready::HUP) || has(Ready::IN) && has(Ready::RDHUP))
        | bit(WRITE_CLOSED, has(Ready::HUP) || cannot_write)
        | bit(PRIORITY, has(Ready::PRI))
        | bit(ERROR, has(Ready::ERR))
}
