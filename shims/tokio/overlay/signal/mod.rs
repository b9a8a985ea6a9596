//! Signals sent to a simulated host.

pub use sim_tokio::signal::ctrl_c;

/// Unix signals.
pub mod unix {
    use std::task::{Context, Poll};

    pub use sim_tokio::signal::{Signal, SignalKind, signal};

    // The rest is for `process`, which compiles but never gets a child to wait for.

    pub(crate) trait InternalStream {
        fn poll_recv(&mut self, cx: &mut Context<'_>) -> Poll<Option<()>>;
    }

    impl InternalStream for Signal {
        fn poll_recv(&mut self, cx: &mut Context<'_>) -> Poll<Option<()>> {
            Signal::poll_recv(self, cx)
        }
    }

    #[cfg(feature = "process")]
    pub(crate) fn signal_with_handle(
        _: SignalKind,
        handle: &crate::runtime::signal::Handle,
    ) -> std::io::Result<crate::sync::watch::Receiver<()>> {
        match *handle {}
    }
}
