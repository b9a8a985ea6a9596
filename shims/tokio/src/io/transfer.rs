//! Reading and writing a socket or a pipe. A simulated one is reached without going through libc.

use std::io::{self, IoSlice, Read, Write};
use std::task::{Context, Poll};

use sim_kernel::cpu;

use super::Registration;

/// What a read that does not fill its buffer says about the next one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShortRead {
    /// It would block, as on a stream socket.
    Drains,
    /// Nothing.
    SaysNothing,
}

impl Registration {
    /// Reads into `buffer`. `source` is the registered descriptor.
    pub fn poll_read(
        &self,
        cx: &mut Context<'_>,
        source: &mut dyn Read,
        buffer: &mut [u8],
        short_read: ShortRead,
    ) -> Poll<io::Result<usize>> {
        if buffer.is_empty() {
            return self.poll_io(cx, Self::poll_read_ready, |_| source.read(buffer));
        }
        self.forget_if_drained();
        self.poll_io(cx, Self::poll_read_ready, |event| {
            let count = match self.file() {
                Some(file) => cpu::uncharged(|| file.read(&mut (&mut *buffer).into()))?,
                None => source.read(buffer)?,
            };
            if short_read == ShortRead::Drains && (1..buffer.len()).contains(&count) {
                self.clear(event);
            }
            Ok(count)
        })
    }

    /// Writes `bytes`. `sink` is the registered descriptor.
    pub fn poll_write(
        &self,
        cx: &mut Context<'_>,
        sink: &mut dyn Write,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_io(cx, Self::poll_write_ready, |event| {
            let count = match self.file() {
                Some(file) => cpu::uncharged(|| file.write(&[IoSlice::new(bytes)]))?,
                None => sink.write(bytes)?,
            };
            if (1..bytes.len()).contains(&count) {
                self.clear(event);
            }
            Ok(count)
        })
    }

    /// Writes `slices`. `sink` is the registered descriptor.
    pub fn poll_write_vectored(
        &self,
        cx: &mut Context<'_>,
        sink: &mut dyn Write,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let slices = &slices[..slices.len().min(libc::UIO_MAXIOV as usize)];
        self.poll_write_io(cx, || match self.file() {
            Some(file) => Ok(cpu::uncharged(|| file.write(slices))?),
            None => sink.write_vectored(slices),
        })
    }
}
