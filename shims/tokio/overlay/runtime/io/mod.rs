//! `sim-tokio`'s registration, in terms of tokio's `Interest` and `Ready`.

use std::io;
use std::os::fd::RawFd;
use std::task::{Context, Poll};

use mio::unix::SourceFd;
use sim_tokio::io::{Bits, Event};

use super::scheduler::Handle;
use crate::io::interest::Interest;
use crate::io::ready::Ready;

#[derive(Debug)]
pub(crate) struct ReadyEvent {
    pub(crate) ready: Ready,
    event: Event,
}

impl ReadyEvent {
    fn new(event: Event) -> Self {
        Self { ready: Ready::from_usize(event.ready), event }
    }

    pub(crate) fn with_ready(&self, ready: Ready) -> Self {
        Self { ready, event: self.event }
    }
}

#[derive(Debug)]
pub(crate) struct Registration(pub(crate) sim_tokio::io::Registration);

/// `poll_read_io` and `poll_write_io` need no translation.
impl std::ops::Deref for Registration {
    type Target = sim_tokio::io::Registration;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

fn wanted(interest: Interest) -> Bits {
    Ready::from_interest(interest).as_usize()
}

impl Registration {
    #[track_caller]
    pub(crate) fn new(fd: RawFd, interest: Interest) -> io::Result<Self> {
        sim_tokio::io::Registration::new(fd, wanted(interest)).map(Self)
    }

    #[track_caller]
    pub(crate) fn new_with_interest_and_handle(
        source: &mut SourceFd<'_>,
        interest: Interest,
        _current: Handle,
    ) -> io::Result<Self> {
        Self::new(*source.0, interest)
    }

    pub(crate) fn deregister(&mut self, _: &mut SourceFd<'_>) -> io::Result<()> {
        self.0.deregister();
        Ok(())
    }

    pub(crate) fn assume_ready(&self, ready: Ready) {
        self.0.assume(ready.as_usize());
    }

    pub(crate) fn clear_readiness(&self, ReadyEvent { ready, mut event }: ReadyEvent) {
        event.ready = ready.as_usize();
        self.0.clear(event);
    }

    pub(crate) fn poll_read_ready(&self, cx: &mut Context<'_>) -> Poll<io::Result<ReadyEvent>> {
        self.0.poll_read_ready(cx).map_ok(ReadyEvent::new)
    }

    pub(crate) fn poll_write_ready(&self, cx: &mut Context<'_>) -> Poll<io::Result<ReadyEvent>> {
        self.0.poll_write_ready(cx).map_ok(ReadyEvent::new)
    }

    pub(crate) async fn readiness(&self, interest: Interest) -> io::Result<ReadyEvent> {
        self.0.ready(wanted(interest)).await.map(ReadyEvent::new)
    }

    pub(crate) fn try_io<R>(
        &self,
        interest: Interest,
        operation: impl FnOnce() -> io::Result<R>,
    ) -> io::Result<R> {
        self.0.try_io(wanted(interest), operation)
    }

    pub(crate) async fn async_io<R>(
        &self,
        interest: Interest,
        operation: impl FnMut() -> io::Result<R>,
    ) -> io::Result<R> {
        self.0.async_io(wanted(interest), operation).await
    }
}
