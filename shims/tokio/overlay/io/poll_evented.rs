//! A socket or pipe with its registration. Tokio's own hides the descriptor behind mio.

use std::io::{self, IoSlice, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::task::{Context, Poll};

use sim_tokio::io::Registration as Watch;

use crate::io::interest::Interest;
use crate::io::ReadBuf;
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
        let room = buffer.remaining();
        self.registration.poll_io(cx, Watch::poll_read_ready, |event| {
            // SAFETY: the caller's promise.
            if (1..room).contains(&unsafe { read_into(&self.io, buffer) }?) {
                self.registration.clear(event);
            }
            Ok(())
        })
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
        self.registration.poll_read_io(cx, || unsafe { read_into(&self.io, buffer) }.map(drop))
    }

    pub(crate) fn poll_write<'a>(
        &'a self,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>>
    where
        &'a E: Write,
    {
        self.registration.poll_io(cx, Watch::poll_write_ready, |event| {
            let written = (&self.io).write(bytes)?;
            if (1..bytes.len()).contains(&written) {
                self.registration.clear(event);
            }
            Ok(written)
        })
    }

    pub(crate) fn poll_write_vectored<'a>(
        &'a self,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>>
    where
        &'a E: Write,
    {
        self.registration.poll_write_io(cx, || (&self.io).write_vectored(slices))
    }
}

/// # Safety
///
/// `source` must not look at the buffer that it reads into.
unsafe fn read_into(mut source: impl Read, buffer: &mut ReadBuf<'_>) -> io::Result<usize> {
    // SAFETY: the bytes are only written, and only those that were are then taken as initialised.
    unsafe {
        let unfilled: *mut [MaybeUninit<u8>] = buffer.unfilled_mut();
        let read = source.read(&mut *(unfilled as *mut [u8]))?;
        buffer.assume_init(read);
        buffer.advance(read);
        Ok(read)
    }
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
