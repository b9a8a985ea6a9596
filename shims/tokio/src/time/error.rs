//! The errors of timers.

use std::io;

/// A timeout ran out.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("deadline has elapsed")]
pub struct Elapsed(pub(super) ());

impl From<Elapsed> for io::Error {
    fn from(_: Elapsed) -> Self {
        io::ErrorKind::TimedOut.into()
    }
}

/// A timer could not be set.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(Kind);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
enum Kind {
    #[error("the timer is shutdown")]
    Shutdown,
    #[error("timer is at capacity")]
    AtCapacity,
    #[error("timer duration exceeds maximum duration")]
    Invalid,
}

impl Error {
    /// The runtime has shut down.
    pub fn shutdown() -> Self {
        Self(Kind::Shutdown)
    }

    /// Whether this is [`Error::shutdown`].
    pub fn is_shutdown(&self) -> bool {
        self.0 == Kind::Shutdown
    }

    /// There are too many timers.
    pub fn at_capacity() -> Self {
        Self(Kind::AtCapacity)
    }

    /// Whether this is [`Error::at_capacity`].
    pub fn is_at_capacity(&self) -> bool {
        self.0 == Kind::AtCapacity
    }

    /// The delay is too long.
    pub fn invalid() -> Self {
        Self(Kind::Invalid)
    }

    /// Whether this is [`Error::invalid`].
    pub fn is_invalid(&self) -> bool {
        self.0 == Kind::Invalid
    }
}
