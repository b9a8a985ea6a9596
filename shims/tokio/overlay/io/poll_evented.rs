//! A socket or pipe with its registration. Tokio's own hides the descriptor behind mio.

use std::io::{self, IoSlice, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::task::{Context, Poll};

use sim_tokio::io::ShortRead;

use crate::io::ReadBuf;
use crate::io::interest::Interest;
use crate::runtime::io::Registration;

pub(crate) struct PollEvented<E> {
    // First, so that it is dropped while the descriptor is still open.
    registration: Registration,
    io: E,
}

impl<E: AsRawFd> PollEvented<E> {
    #[track_caller]
    pub(crate) fn new(io: E) -> io::Result<Self> {
        Self::new_with_interest(io, Interest::READABLE | Interest::WRITABLE)
    }

    #[track_caller]
    pub(crate) fn new_with_interest(io: E, interest: Interest) -> io::Result<Self> {
        Ok(Self { registration: Registration::new(io.as_raw_fd(), interest)?, io })
    }

    pub(crate) fn reregister(&mut self, interest: Interest) -> io::Result<()> {
        self.registration.0.deregister();
        self.registration = Registration::new(self.io.as_raw_fd(), interest)?;
        Ok(())
    }
}

impl<E> PollEvented<E> {
    pub(crate) fn registration(&self) -> &Registration {
        &self.registration
    }

    pub(crate) fn into_inner(self) -> io::Result<E> {
        Ok(self.io)
    }

    pub(crate) fn poll_read_ready(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.registration.poll_read_ready(cx).map_ok(drop)
    }

    /// Reads from a stream, where a short read means that the next one would block.
    ///
    /// # Safety
    ///
    /// `E` must not look at the buffer that it reads into.
    pub(crate) unsafe fn poll_read<'a>(
        &'a self,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>>
    where
        &'a E: Read,
    {
        // SAFETY: the caller's promise.
        unsafe { read_into(&self.registration, cx, &mut &self.io, buffer, ShortRead::Drains) }
    }

    /// # Safety
    ///
    /// As for `poll_read`.
    pub(crate) unsafe fn poll_read_pipe<'a>(
        &'a self,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>>
    where
        &'a E: Read,
    {
        // SAFETY: the caller's promise.
        unsafe { read_into(&self.registration, cx, &mut &self.io, buffer, ShortRead::SaysNothing) }
    }

    pub(crate) fn poll_write<'a>(
        &'a self,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>>
    where
        &'a E: Write,
    {
        self.registration.poll_write(cx, &mut &self.io, bytes)
    }

    pub(crate) fn poll_write_vectored<'a>(
        &'a self,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>>
    where
        &'a E: Write,
    {
        self.registration.poll_write_vectored(cx, &mut &self.io, slices)
    }
}

/// These take the place of mio's, to spare a loop its call on a socket that it has just emptied.
#[cfg(feature = "net")]
impl PollEvented<mio::net::UdpSocket> {
    pub(crate) fn recv(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.unless_drained()?.recv(buffer)
    }

    pub(crate) fn recv_from(&self, buffer: &mut [u8]) -> io::Result<(usize, std::net::SocketAddr)> {
        self.unless_drained()?.recv_from(buffer)
    }

    #[inline]
    fn unless_drained(&self) -> io::Result<&mio::net::UdpSocket> {
        match self.registration.is_drained() {
            true => Err(io::ErrorKind::WouldBlock.into()),
            false => Ok(&self.io),
        }
    }
}

/// # Safety
///
/// `source` must not look at the buffer that it reads into.
unsafe fn read_into(
    registration: &Registration,
    cx: &mut Context<'_>,
    source: &mut dyn Read,
    buffer: &mut ReadBuf<'_>,
    short_read: ShortRead,
) -> Poll<io::Result<()>> {
    // SAFETY: the bytes are only written, and only those that were are then taken as initialised.
    unsafe {
        let unfilled: *mut [MaybeUninit<u8>] = buffer.unfilled_mut();
        let unfilled = &mut *(unfilled as *mut [u8]);
        let read = std::task::ready!(registration.poll_read(cx, source, unfilled, short_read))?;
        buffer.assume_init(read);
        buffer.advance(read);
    }
    Poll::Ready(Ok(()))
}

impl<E> UnwindSafe for PollEvented<E> {}
impl<E> RefUnwindSafe for PollEvented<E> {}

impl<E> std::ops::Deref for PollEvented<E> {
    type Target = E;

    fn deref(&self) -> &E {
        &self.io
    }
}

impl<E: std::fmt::Debug> std::fmt::Debug for PollEvented<E> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("PollEvented").field("io", &Some(&self.io)).finish()
    }
}
