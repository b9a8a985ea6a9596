//! Signals sent to a simulated host.

pub use sim_tokio::signal::ctrl_c;

/// Unix signals.
pub mod unix {
    use std::task::{Context, Poll};

    pub use sim_tokio::signal::{Signal, SignalKind, signal};

    /// How `process` waits for `SIGCHLD`.
    pub(crate) trait InternalStream {
        fn poll_recv(&mut self, cx: &mut Context<'_>) -> Poll<Option<()>>;
    }

    impl InternalStream for Signal {
        fn poll_recv(&mut self, cx: &mut Context<'_>) -> Poll<Option<()>> {
            Signal::poll_recv(self, cx)
        }
    }
}
