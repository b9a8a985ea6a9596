//! Copying to and from the caller's scattered buffers.

use std::io::IoSlice;
use std::ops::Deref;

pub use crate::memory::Sink;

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
            for &word in words {
                hash = mix(hash, u64::from_le_bytes(word));
            }
            for &byte in rest {
                hash = mix(hash, byte.into());
            }
        });
        sim_kernel::fold(hash);
    }
}
