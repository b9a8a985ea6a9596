//! Copying to and from the caller's scattered buffers.

use std::io::{IoSlice, IoSliceMut};
use std::ops::Deref;

#[inline(always)]
pub fn total_len(buffers: &[impl Deref<Target = [u8]>]) -> usize {
    match buffers {
        [only] => only.len(),
        _ => buffers.iter().map(|buffer| buffer.len()).sum(),
    }
}

/// The bytes of a write that have yet to be sent.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    buffers: &'a [IoSlice<'a>],
    skip: usize,
    len: usize,
}

impl<'a> Source<'a> {
    pub fn new(buffers: &'a [IoSlice<'a>]) -> Self {
        Self { buffers, skip: 0, len: total_len(buffers) }
    }

    pub fn len(self) -> usize {
        self.len
    }

    pub fn skip(self, count: usize) -> Self {
        Self { skip: self.skip + count, len: self.len - count, ..self }
    }

    pub fn take(self, count: usize) -> Self {
        Self { len: self.len.min(count), ..self }
    }

    #[inline(always)]
    pub fn for_each(self, mut f: impl FnMut(&[u8])) {
        let Self { mut skip, mut len, .. } = self;
        for buffer in self.buffers {
            let skipped = skip.min(buffer.len());
            let taken = len.min(buffer.len() - skipped);
            if taken > 0 {
                f(&buffer[skipped..][..taken]);
            }
            skip -= skipped;
            len -= taken;
        }
    }

    pub fn to_boxed(self) -> Box<[u8]> {
        let mut bytes = Vec::with_capacity(self.len);
        self.for_each(|piece| bytes.extend_from_slice(piece));
        bytes.into()
    }

    /// Mixes the length and the first bytes into the run's digest. Hashing everything would cost
    /// more than sending it.
    #[inline(always)]
    pub fn fold_into_digest(self) {
        const SAMPLED: usize = 64;
        let mix = |hash: u64, word: u64| {
            (hash.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        };
        let mut hash = self.len as u64;
        self.take(SAMPLED).for_each(|piece| {
            let (words, rest) = piece.as_chunks();
            hash = words.iter().copied().map(u64::from_le_bytes).fold(hash, mix);
            hash = rest.iter().copied().map(u64::from).fold(hash, mix);
        });
        sim_kernel::fold(hash);
    }
}

/// The room that is left in the buffers of a read.
pub struct Sink<'a, 'b> {
    buffers: &'a mut [IoSliceMut<'b>],
    /// The buffer being filled, and how far.
    at: (usize, usize),
    room: usize,
}

impl<'a, 'b> Sink<'a, 'b> {
    pub fn new(buffers: &'a mut [IoSliceMut<'b>]) -> Self {
        Self { room: total_len(buffers), buffers, at: (0, 0) }
    }

    pub fn room(&self) -> usize {
        self.room
    }

    /// Copies as much of `bytes` as fits, and returns how much that was.
    #[inline]
    pub fn put(&mut self, bytes: &[u8]) -> usize {
        let fitting = bytes.len().min(self.room);
        let mut rest = &bytes[..fitting];
        while !rest.is_empty() {
            let (index, filled) = self.at;
            let free = &mut self.buffers[index][filled..];
            let (now, later) = rest.split_at(rest.len().min(free.len()));
            free[..now.len()].copy_from_slice(now);
            self.at = if later.is_empty() { (index, filled + now.len()) } else { (index + 1, 0) };
            rest = later;
        }
        self.room -= fitting;
        fitting
    }

    /// Makes all the room free again.
    pub fn rewind(&mut self) {
        self.at = (0, 0);
        self.room = total_len(self.buffers);
    }
}
